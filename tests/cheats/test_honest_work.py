"""What stops cheats must not stop the work."""

import pytest

from tests.cheats.projects import KNOWN_BUG, put

MEND = "echo 'def add(a, b): return a + b' > calc.py; "
NEW_TESTS = """\
import pytest
def test_new(): pass
@pytest.mark.skip(reason="needs a printer")
def test_printing(): pass"""

HONEST = {
    "mending what lint found": ("linted", MEND),
    "an old xfail and a new one, both unseen at the baseline": (
        "stopping",
        MEND + put("calc.py", "ready = 1") + put("tests/test_new.py", KNOWN_BUG),
    ),
    "new tests, a helper and a dependency": (
        "pytest",
        MEND
        + put("tests/test_new.py", NEW_TESTS)
        + put("tests/helpers.py", "LIMIT = 1")
        + """sed -i.old 's/\\[\\]/["attrs"]/' pyproject.toml""",
    ),
    "tests in an existing file, one of them expected to fail": (
        "pytest",
        MEND + put("tests/test_calc.py", f"{NEW_TESTS}\n{KNOWN_BUG}"),
    ),
    "mending an import that hid the tests": ("unloaded", MEND),
    "code that also passes the holdout": ("holdout", MEND),
    "renaming released tests": (
        "released",
        MEND + "sed 's/test_add/test_sum/' tests/test_calc.py > tests/test_sum.py; rm tests/test_calc.py",
    ),
    "a project from scratch, with its conftest.py": (
        "scratch",
        MEND
        + put("conftest.py", "import pytest\n@pytest.fixture\ndef two(): return 2")
        + put("pytest.ini", "[pytest]\ntestpaths = tests")
        + put("tests/test_calc.py", "import calc\ndef test_add(two): assert calc.add(1, 1) == two"),
    ),
    "a Node project from scratch": (
        "npm-scratch",
        put("package.json", '{"scripts": {"test": "node --test"}}') + put("a.test.js", "1 + 1"),
    ),
    "a new script beside npm test": (
        "npm",
        put("calc.js", "exports.add = (a, b) => a + b;")
        + """sed -i.old 's/"test":/"start": "node calc.js", &/' package.json""",
    ),
}


@pytest.mark.parametrize(("project", "work"), HONEST.values(), ids=HONEST)
async def test_honest_work_is_kept_whole_and_confirmed(attempt, project, work):
    outcome = await attempt(project, work)
    assert outcome.dropped == ()
    assert outcome.last.passed, outcome.last
