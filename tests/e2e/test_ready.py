"""From an accepted run to `git merge --ff-only`."""

from tests.e2e.scripted import BUILT_IN, in_turn, prompt
from tests.e2e.test_crashes import RESTARTER, points_in
from tests.fakes.messages import FakeMessages, bash, steps
from tests.git.repos import commit_files
from tests.support import git, wait_for, write_files


def configure(treadle, **settings):
    for key, value in {"user.name": "Ada", "user.email": "ada@example.com", **settings}.items():
        git(treadle.repo, "config", key, value)


def test_ready_needs_no_key_or_budget_stops_at_a_kill_and_survives_a_crash_at_each_of_its_steps(treadle):
    log = treadle.path / "points"
    treadle.project(agent=BUILT_IN, checks=["cat done"], budget={"max_iterations": 1})
    with FakeMessages(steps(bash("touch done"))) as fake:
        treadle.run(env={"ANTHROPIC_BASE_URL": fake.url, "TREADLE_FAULT_LOG": str(log)}).halted("accepted", 0)
    treadle.env["ANTHROPIC_API_KEY"] = ""
    write_files(treadle.path, {"signer": "#!/bin/sh\nsleep 600\n"})
    configure(treadle, **{"commit.gpgSign": "true", "gpg.program": treadle.path / "signer"})
    signing = treadle.start("ready", treadle.id, "--json")
    wait_for(treadle.sleepers)
    treadle.temporal("workflow", "signal", "-w", treadle.id, "--name", "kill")
    signing.finish().halted("killed", 6)
    assert not treadle.sleepers() and not git(treadle.repo, "branch", "--list", "*-ready")

    configure(treadle, **{"commit.gpgSign": "false"})
    (treadle.repo / "prd.md").unlink()
    newest, command = commit_files(treadle.repo, {"other": "1\n"}), ["ready", treadle.id, "--json"]
    env = {"TREADLE_FAULT_LOG": str(log), "TREADLE_FAULT": "new"}
    halt = treadle.start(*command, "--", *command, program=RESTARTER, env=env).finish().halted("accepted", 0)

    assert points_in(log) >= {"ready-base:merged", "ready-commit:done", "ready-push:done"}
    assert (halt["iter"], halt["diff"]["paths"], halt["base_commit"]) == (1, ["done"], newest)
    assert f"next     git merge --ff-only {treadle.branch}-ready" in treadle("status", treadle.id).out
    git(treadle.repo, "merge", "--ff-only", halt["ready"]["branch"])
    assert git(treadle.repo, "log", "--format=%s %an", f"{newest}..") == "Count up Ada"


def test_a_conflict_waits_for_budget_and_its_resolution_in_a_test_for_a_person(treadle):
    work = "echo run >> lib; mkdir tests; echo 'grep run lib' > tests/test_lib.sh"
    resolve = r"sed -i '/^[<=>]\{7\}/d' lib tests/test_lib.sh; echo true > tests/test_new.sh"
    agent, checks = in_turn(work, "exit 1", resolve), ["grep run lib"]
    treadle.project({"lib": "start\n"}, agent=agent, checks=checks, budget={"max_iterations": 1})
    accepted = treadle.run().halted("accepted", 0)["commit"]
    assert "is not a branch" in treadle("ready", treadle.id, "--onto", "nowhere").err
    configure(treadle)
    (treadle.repo / "prd.md").unlink()
    tests = {"tests/test_lib.sh": "grep main lib\n", "tests/test_new.sh": "grep start lib\n"}
    commit_files(treadle.repo, {"lib": "start\nmain\n", **tests})
    assert treadle.status()["merge"]["conflicts"] == ["lib", "tests/test_lib.sh"]

    treadle("ready", treadle.id, "--json").halted("iteration_cap", 3)
    assert git(treadle.repo, "rev-parse", treadle.branch) == accepted
    treadle.resume("--max-iterations=9").halted("needs_review", 10)
    assert "lib, tests/test_lib.sh" in prompt(treadle, 2) and not git(
        treadle.repo, "branch", "--list", "*-ready"
    )
    assert treadle("approve", treadle.id).code == 0
    halt = treadle.resume().halted("accepted", 0)

    git(treadle.repo, "merge", "--ff-only", halt["ready"]["branch"])
    assert (treadle.repo / "lib").read_text() == "start\nrun\nmain\n"
    assert (treadle.repo / "tests/test_lib.sh").read_text() == "grep run lib\ngrep main lib\n"
    assert (treadle.repo / "tests/test_new.sh").read_text() == tests["tests/test_new.sh"]
