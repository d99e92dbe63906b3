"""A small green project, and the pieces of an agent that plays every role on it."""

import shlex
from functools import partial

from tests.checking import PYTHON_M_PYTEST
from tests.e2e.scripted import cases, hand_off
from tests.fakes.messages import bash, steps, tool

CALC = "def add(a, b):\n    return a + b\n"
OLD_TEST = "import calc\n\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
FILES = {"calc.py": CALC, "tests/test_calc.py": OLD_TEST, "README.md": "A calculator.\n"}
SUITE = PYTHON_M_PYTEST


def by_role(scripts):
    """A command agent. Each key is a pattern for `role:task:iteration`."""
    return cases("TREADLE_ROLE:$TREADLE_TASK_ID:$TREADLE_ITERATION", scripts)


def append(path, text):
    return f"printf %s {shlex.quote(text)} >> {path}"


def a_test(name, claim):
    return f"\n\ndef test_{name}():\n    assert {claim}\n"


def writes(name, claim, path="tests/test_calc.py", checks=None):
    start = "" if path == "tests/test_calc.py" else "import calc\n"
    checks = checks or [f"{SUITE} {path} -k {name}"]
    return f"{append(path, start + a_test(name, claim))}; {hand_off(summary=f'Tests {name}.', checks=checks)}"


def plans(*tasks, **more):
    tasks = [{"id": task, "title": f"Add {task}"} if isinstance(task, str) else task for task in tasks]
    return hand_off(summary="Planned.", tasks=tasks, **more)


def implements(name, body, path="calc.py"):
    code = f"\n\ndef {name}(n):\n    return {body}\n"
    return f"{append(path, code)}; {hand_off(summary=f'Add {name}.')}"


def in_every_role(request):
    """A script for the fake model, which adds `twice`."""
    done = partial(tool, "handoff", status="done", summary="Add twice.")
    if request.system.startswith("You plan"):
        return steps(done(tasks=[{"id": "twice", "title": "Add twice"}]))(request)
    if request.system.startswith("You write the tests"):
        write = bash(append("tests/test_calc.py", a_test("twice", "calc.twice(2) == 4")))
        return steps(write, done(checks=[f"{SUITE} -k twice"]))(request)
    return steps(bash(append("calc.py", "\ndef twice(n): return 2 * n\n")), done())(request)


def roles(treadle):
    return [(event["role"], event["task_id"]) for event in treadle.events("iter_started")]


def task_statuses(treadle):
    return {
        event["task_id"]: (event["status"], event["checks_by"]) for event in treadle.events("task_changed")
    }
