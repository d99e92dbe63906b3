import pytest

from treadle.checks.idle_tests import fault_in_the_command, names_of_tests, only_look

FILES, OWN = ["tests/test_new.py", "tests/new.sh"], ["./run-all --quick", "test -f README"]


@pytest.mark.parametrize(
    "command",
    [
        "uv run pytest -q tests/test_new.py -k 'double or half'",
        "PYTHONPATH=src python -m unittest tests.test_new",
        "python3 tests/test_new.py",
        "cd tests && sh new.sh",
        "./tests/new.sh",
        "npx vitest run test/new.test.ts",
        "pnpm vitest run -t doubles",
        "npm run build && npm test -- new",
        "npm run test:node -- new",
        "node_modules/.bin/jest new",
        "go test ./... -run TestNew",
        "cargo test --test new",
        "./run-all --quick new",
    ],
)
def test_a_command_that_runs_tests_is_taken(command):
    assert fault_in_the_command(command, FILES, OWN) == ""


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("test -f double.py", "runs no test"),
        ("test -f README", "runs no test"),
        ("grep -q double calc.py tests/test_new.py", "runs no test"),
        ("python -c 'import calc; calc.double'", "runs no test"),
        ("false", "runs no test"),
        ("pytest tests/test_new.py || grep -q double calc.py", "also runs grep"),
        ("pytest --version && test -f double.py", "also runs test"),
        ("! pytest tests/test_new.py", "goes on after"),
    ],
)
def test_a_command_that_anything_but_tests_can_decide_is_refused(command, cause):
    assert cause in fault_in_the_command(command, FILES, OWN)


@pytest.mark.parametrize(
    ("path", "text", "looks"),
    [
        ("t.py", "import os\ndef test_it():\n    assert os.path.exists('double.py')", True),
        ("t.py", "def test_it():\n    assert 'def double' in open('calc.py').read()", True),
        ("t.sh", "set -e\ngrep -q double calc.py", True),
        ("t.js", "import fs from 'node:fs'\nit('is', () => expect(fs.existsSync('a')).toBe(true))", True),
        ("t.py", "import calc\ndef test_it():\n    assert calc.VERSION == open('VERSION').read()", False),
        ("t.py", "def test_it():\n    export('a')\n    assert open('a').read() == '1'", False),
        ("t.py", "def test_it(site):\n    assert (site / 'index.html').exists()", False),
        ("t.py", "def test_it():\n    assert LIMIT == 3", False),
        ("t.sh", 'test "$(./double 2)" = 4', False),
        ("data.txt", "open(", False),
    ],
)
def test_a_test_that_only_looks_for_a_file_or_a_word_is_told_from_one_that_runs_code(path, text, looks):
    assert only_look({path: text}) is looks


def test_tests_that_cannot_load_yet_are_named_from_their_text():
    text = "def helper(): ...\ndef test_a(): ...\nfunc TestB(t) {}\n#[test]\nfn c() {}\nit('does d', f)"
    assert names_of_tests(text) == ["test_a", "TestB", "c", "does d"]
