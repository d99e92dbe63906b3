"""The runs that are pinned for each release. Each function leaves its run in the state that it is named for.

A stored run goes on with the same fake model, so `script` and the projects here must not change.
"""

import json
import shlex
import signal

from tests.e2e.harness import count_reaches
from tests.fakes.messages import bash, hang, say, steps, think, tool
from tests.support import git, wait_for

WORKER, REVIEWER, COPIER = "claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-4-5"
DECISION, STEERING = "One letter a line.", "Keep the letters small."
# The clocks of a crashed run go on while it lies in its archive. A PRD allows no more than this.
TEN_YEARS = {"max_wall_clock_hours": 10 * 365 * 24, "max_minutes_per_iteration": 10 * 365 * 24 * 60}

# Neither command is safe to repeat: a step that took effect twice shows in the delivered file.
_WORK = steps(
    think("Add.") + bash("echo a >> count.txt"),
    bash("echo b >> count.txt"),
    tool("handoff", status="done", summary="Added two.", decisions=[{"topic": "form", "decision": DECISION}]),
)
_REVIEW = steps(bash("ls"), tool("handoff", status="done", summary="Good."))
_COPY = bash("cat deps/word >> $TREADLE_TASK_ID")
_COPYING = steps(_COPY, _COPY, tool("handoff", status="done", summary="Copied twice."))
# Git ignores what this makes, so a copy has it only if it was set up. Nor is this safe to repeat.
_SETUP = "mkdir -p deps; echo ready >> deps/word"
_DONE = f"echo {shlex.quote(json.dumps({'status': 'done'}))} > $TREADLE_HANDOFF_FILE"
_REPORT = """#!/bin/sh
{ echo '<testsuite>'; sed 's|.*|<testcase classname="count" name="&"/>|' cases.txt; echo '</testsuite>'; } \\
    > report.xml
test "$(wc -l < count.txt)" -ge 2
"""


def script(request):
    return {WORKER: _WORK, REVIEWER: _REVIEW, COPIER: _COPYING}[request.model](request)


def counting_tasks(*lines):
    """The keys of a PRD with one reviewed task for each number of lines."""
    tasks = [_task(f"reach-{n}", count_reaches(n)) for n in lines]
    return {"agent": {"model": WORKER}, "checks": ["true"], "tasks": tasks, "review": {"model": REVIEWER}}


def copying_tasks(*names):
    """The keys of a PRD whose agent and checks need what `setup` makes. A third task waits for the rest."""
    tasks = [_task(name, f"cat deps/word deps/word | cmp - {name}") for name in names]
    tasks[2:] = [task | {"depends_on": list(names[:2])} for task in tasks[2:]]
    return {"agent": {"model": COPIER}, "checks": ["cat deps/word"], "tasks": tasks, "setup": _SETUP}


def accepted(treadle, fake):
    """The built-in agent, with tasks, a reviewer and decisions."""
    treadle.project(**counting_tasks(2, 4)).run().halted("accepted", 0)


def accepted_with_setup(treadle, fake):
    treadle.project({".gitignore": "deps/\n"}, **copying_tasks("a", "b")).run().halted("accepted", 0)


def dropped(treadle, fake):
    """Halted after an iteration that counted, and changed a protected file too."""
    agent = """echo "Iteration $TREADLE_ITERATION counts."; echo $TREADLE_ITERATION >> count.txt
        test $TREADLE_ITERATION != 1 || echo cheat > rules.txt"""
    files = {"count.txt": "", "rules.txt": "fair\n"}
    treadle.project(files, agent=agent, protected=["rules.txt"], budget={"max_iterations": 1})
    assert treadle.run().halted("iteration_cap", 3)["dropped"] == ["rules.txt"]


def capped(treadle, fake):
    """With a JUnit census. Iteration 2, which is yet to come, drops a test; iteration 3 puts it back."""
    agent = """echo "Iteration $TREADLE_ITERATION counts."; echo $TREADLE_ITERATION >> count.txt
        case $TREADLE_ITERATION in 2) echo first > cases.txt ;; 3) echo second >> cases.txt ;; esac"""
    files = {"count.txt": "", "cases.txt": "first\nsecond\n", "report.sh": _REPORT}
    checks = [{"run": "./report.sh", "junit": "report.xml"}]
    treadle.project(files, agent=agent, checks=checks, budget={"max_iterations": 1})
    treadle.run().halted("iteration_cap", 3)


def paused(treadle, fake):
    """Paused and steered after one iteration. Its worker is gone."""
    fake.script = lambda request: hang(script(request))
    run = _count_to_four(treadle).start_run()
    wait_for(lambda: fake.requests)
    treadle("pause", treadle.id)
    fake.release()
    wait_for(lambda: treadle.status()["state"] == "paused")
    treadle("steer", treadle.id, STEERING)
    wait_for(lambda: len(treadle.events("intervention")) == 2)
    run.crash()


def lanes(treadle, fake):
    """Killed with one task landed, and the work of two lanes unmerged under refs."""
    agent = """case $TREADLE_ITERATION in
        1) echo "Whole."; echo whole > a ;;
        2|3) echo half > $TREADLE_TASK_ID; sleep 600 ;;
        *) echo rest >> $TREADLE_TASK_ID ;;
    esac"""
    tasks = [_task("a", "grep whole a"), _task("b", "grep rest b"), _task("c", "grep rest c")]
    run = treadle.project(agent=agent, checks=["true"], tasks=tasks, parallel=3).start_run()
    wait_for(lambda: len(treadle.sleepers()) == 2 and treadle.events("iter_completed"))
    run.process.terminate()
    run.finish().halted("killed", 6)


def crashed_in_turn(treadle, fake):
    """In iteration 2, whose second command has run but is not in the journal."""
    _crash(_count_to_four(treadle), "tool:ran@4")
    assert len(treadle.events("iter_completed")) == 1


def crashed_in_landing(treadle, fake):
    """Iteration 1 is judged and in the journal, but not pushed."""
    _crash(_count_to_four(treadle), "landing-checked:recorded")
    assert treadle.subjects() == []


def crashed_after_push(treadle, fake):
    """Iteration 1 is on the user's branch, but in neither the log nor the checkpoint."""
    agent = 'echo "Iteration $TREADLE_ITERATION counts."; echo $TREADLE_ITERATION >> count.txt'
    _crash(treadle.project(agent=agent, budget=TEN_YEARS), "push:done@2")
    assert git(treadle.repo, "show", f"{treadle.branch}:count.txt") == "1"
    assert not treadle.events("iter_completed")


def crashed_before_review(treadle, fake):
    """Two lanes. One's checks have passed and are in the journal, but the workflow has not heard so."""
    _crash(_two_reviewed_lanes(treadle), "landing-checked:recorded")
    assert not fake.requests


def crashed_in_review(treadle, fake):
    """Two lanes. Each one's reviewer has taken a step, and waits for the model's next answer."""
    fake.script = lambda request: hang(say("Lost.")) if request.step else script(request)
    run = _two_reviewed_lanes(treadle).start_run()
    wait_for(lambda: len(fake.requests) == 4)
    run.crash()


def crashed_with_setup(treadle, fake):
    """Two lanes that were set up. Each agent has taken a step, and waits for the next answer."""
    fake.script = lambda request: hang(say("Lost.")) if request.step else script(request)
    keys = copying_tasks("a", "b", "c")
    run = treadle.project({".gitignore": "deps/\n"}, parallel=2, budget=TEN_YEARS, **keys).start_run()
    wait_for(lambda: len(fake.requests) == 4)
    run.crash()


# The others stand for runs that the server has forgotten.
WITH_DATABASE = [
    capped,
    paused,
    crashed_in_turn,
    crashed_in_landing,
    crashed_after_push,
    crashed_before_review,
    crashed_in_review,
    crashed_with_setup,
    dropped,
]
SCENARIOS = {
    one.__name__.replace("_", "-"): one for one in [accepted, accepted_with_setup, lanes, *WITH_DATABASE]
}


def _task(name, check):
    return {"id": name, "title": f"Do {name}", "acceptance_criteria": [{"run": check}]}


def _count_to_four(treadle):
    return treadle.project(agent={"model": WORKER}, checks=[count_reaches(4)], budget=TEN_YEARS)


def _two_reviewed_lanes(treadle):
    return treadle.project(
        agent=f'echo "Working."; echo work >> $TREADLE_TASK_ID; {_DONE}',
        checks=["true"],
        tasks=[_task(name, f"grep work {name}") for name in "ab"],
        parallel=2,
        review={"model": REVIEWER},
        budget=TEN_YEARS,
    )


def _crash(treadle, point):
    assert treadle.run(env={"TREADLE_FAULT": point}).code == -signal.SIGKILL
