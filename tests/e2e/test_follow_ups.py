"""Asking a run for more, and changing its branch by hand."""

from tests.e2e.scripted import cases, gated, hand_off, prompt
from tests.git.repos import commit_files
from tests.support import git, wait_for

TASK_AGENT = f'echo "$TREADLE_ITERATION" > "${{TREADLE_TASK_ID:-goal}}"; {hand_off()}'


def test_an_accepted_run_takes_a_note_and_a_persons_commit_and_repeats_no_baseline(treadle):
    treadle.project(agent=TASK_AGENT, checks=["cat goal"]).run().halted("accepted", 0)
    assert "need some text" in treadle.resume("--task", " ").err

    noted = treadle.resume("--note", "Write docs")
    assert noted.halted("accepted", 0)["tasks"]["claimed"] == 1 and not noted.of("baseline")
    assert treadle.delivered("write-docs") == "2"

    git(treadle.repo, "switch", "-q", treadle.branch)
    git(treadle.repo, "reset", "-q", "--soft", "main")
    git(treadle.repo, "rm", "-qf", "goal", "write-docs")
    theirs = commit_files(treadle.repo, {"mine": ""})
    git(treadle.repo, "switch", "-q", "main")
    assert treadle.resume().halted("accepted", 0)["iter"] == 3
    assert git(treadle.repo, "rev-parse", f"{treadle.branch}^") == theirs
    assert git(treadle.repo, "diff", "--name-only", theirs, treadle.branch) == "goal"


def test_a_note_to_the_last_agent_at_work_is_heard_by_another_before_the_run_is_accepted(treadle):
    gate, wait = gated(treadle)
    agent = cases("TREADLE_ITERATION", {1: f"touch {gate}/begun; {wait}"}) + f"\n{TASK_AGENT}"
    run = treadle.project(agent=agent, checks=["cat goal"], sandbox={"write": [str(gate)]}).start_run()
    wait_for((gate / "begun").exists)
    treadle.resume("--detach", "--note", "Use British spelling.")
    wait_for(lambda: treadle.events("loop_resumed"))
    (gate / "open").touch()

    assert run.finish().halted("accepted", 0)["iter"] == 2
    assert "Use British spelling." in prompt(treadle, 2)
