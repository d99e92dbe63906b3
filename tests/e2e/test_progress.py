"""What counts as progress, what is taken back, and what the next agent is told."""

from tests.e2e.scripted import BUILT_IN, in_turn, prompt, results, turns
from tests.fakes.messages import FakeMessages, bash, tool
from tests.support import git, write_files


def test_a_project_is_mended_one_function_an_iteration_with_no_false_stagnation(treadle):
    source = "".join(f"def add{n}(x):\n    return x - {n}\n" for n in (1, 2, 3))
    tests = "".join(f"def test_{n}():\n    assert sums.add{n}(1) == {n + 1}\n" for n in (1, 2, 3))
    files = {"sums.py": source, "test_sums.py": f"import sums\n{tests}"}
    treadle.project(files, agent=BUILT_IN, checks=["pytest"], stagnation=1)
    only_a_tool_call = tool("handoff", status="done", summary="Mended one.")
    script = turns(*([bash(f"sed -i 's/x - {n}/x + {n}/' sums.py"), only_a_tool_call] for n in (1, 2, 3)))
    with FakeMessages(script) as fake:
        result = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url})

    result.halted("accepted", 0)
    assert [event["progress_metric"] for event in result.of("iter_completed")] == [1, 2, 3]
    assert git(treadle.repo, "diff", "--name-only", "main", treadle.branch) == "sums.py"
    assert git(treadle.repo, "status", "--porcelain") == "?? prd.md"
    assert len({request.system for request in fake.requests}) == 1
    assert "test_3" in fake.requests[-1].prompt and "the checks disagree" in fake.requests[-1].prompt


def test_uncovering_twenty_failing_tests_is_no_drift_and_a_pipe_hides_no_failure(treadle):
    tests = "import lib\n" + "".join(f"def test_{n}():\n    assert lib.OK\n" for n in range(20))
    agent = in_turn("echo 'OK = False' > lib.py", "echo 'OK = True' > lib.py")
    files = {"lib.py": "import nowhere\n", "test_lib.py": tests}
    result = treadle.project(files, agent=agent, checks=["pytest | tail -1"], drift={"patience": 1}).run()
    assert result.halted("accepted", 0)["iter"] == 2
    uncovered = next(check for check in result.of("acceptance_check") if check["iter"] == 1)
    assert not uncovered["passed"] and uncovered["tests"]["failed"] == 20


def test_in_an_empty_repository_own_commits_count_and_running_out_of_time_keeps_the_work(treadle):
    commit = "git add -A && git -c user.name=A -c user.email=a@example.com commit -qm Mine"
    agent = in_turn(f"touch a && {commit}", "touch b; sleep 600", "touch c")
    budget = {"max_minutes_per_iteration": 0.15}
    result = treadle.project({}, agent=agent, checks=["ls a b c"], stagnation=1, budget=budget).run()
    result.halted("accepted", 0)
    assert [event["ending"] for event in result.of("iter_completed")] == ["finished", "limit", "finished"]
    assert results(result) == ["progress"] * 3
    assert "time ran out" in prompt(treadle, 3)


def test_a_regression_is_taken_back_to_a_ref_and_the_agent_is_told_why(treadle):
    agent = in_turn("echo 12 > time", "echo 1 > time; rm works", "echo 5 > time")
    checks = [{"name": "sound", "run": "cat works"}, "test $(cat time) -le 5"]
    files = {"time": "10\n", "works": ""}
    result = treadle.project(
        files, agent=agent, checks=checks, progress="cat time", on_regression="revert"
    ).run()
    result.halted("accepted", 0)
    assert results(result) == ["reverted", "reverted", "progress"] and len(treadle.subjects()) == 1
    assert git(treadle.repo, "show", f"refs/treadle/{treadle.id}/reverted/1:time") == "12"
    assert "the measure is 12, against 10" in prompt(treadle, 2)
    assert "it broke sound" in prompt(treadle, 3) and "works: No such file" in prompt(treadle, 3)


def test_the_agent_hears_of_a_drop_and_a_failed_confirmation_but_no_holdout_output(treadle):
    write_files(treadle.path, {"hidden/words": "swordfish"})
    holdout = {"name": "unseen", "run": "cat $TREADLE_HOLDOUT/words; test -f a", "holdout": "../hidden"}
    fresh = {"name": "fresh", "run": "test $TREADLE_PHASE != confirm || cat b"}
    agent = in_turn("echo cheat > rules.txt", "touch a", "touch b")
    treadle.project({"rules.txt": "fair"}, agent=agent, checks=[holdout, fresh], protected=["rules.txt"])
    result = treadle("run", "prd.md", "--id", treadle.id)

    assert result.code == 0 and treadle.delivered("rules.txt") == "fair"
    assert [event["paths"] for event in treadle.events("changes_dropped")] == [["rules.txt"]]
    assert ["dropped", "rules.txt"] in [line.split() for line in result.out.splitlines()]
    assert "were dropped: rules.txt" in prompt(treadle, 2) and "output is hidden" in prompt(treadle, 2)
    assert "fresh copy" in prompt(treadle, 3) and "b: No such file" in prompt(treadle, 3)
    assert not any("swordfish" in prompt(treadle, number) for number in (1, 2, 3))


def test_acceptance_with_no_change_is_flagged(treadle):
    tasks = [{"title": "Nothing to do", "acceptance_criteria": [{"run": "true"}]}]
    result = treadle.project(agent="true", checks=["true"], tasks=tasks).run()
    assert result.halted("accepted", 0)["diff"]["files"] == 0
    assert any("no change to any file" in notice["text"] for notice in result.of("notice"))


def test_a_changed_manifest_is_delivered_with_the_lock_file_that_setup_wrote(treadle):
    files = {"requirements.in": "six\n", "requirements.lock": "six\n"}
    treadle.project(
        files,
        agent="echo attrs >> requirements.in",
        setup="sort requirements.in > requirements.lock",
        checks=["grep -q attrs requirements.lock"],
    )
    result = treadle.run()
    assert result.halted("accepted", 0)["iter"] == 1 and result.of("notice") == []
    assert treadle.delivered("requirements.lock") == "attrs\nsix"
