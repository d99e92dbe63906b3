"""What real runners print for a missing feature, and for each accident that must not pass for one."""

import subprocess

import pytest

from tests.support import need, write_files
from treadle.checks.printed import failures_in
from treadle.checks.red import fault_in_the_failure
from treadle.protocol.text import plain

SOUND, SYNTAX, LIBRARY = "", "syntax error", "is missing"
NOTHING = "selects no test|passes already"


def python(body):
    return {"calc.py": "def add(a, b): return a + b\n", "tests/test_new.py": body}


def vitest(body):
    return {
        "calc.js": "export const add = (a, b) => a + b\n",
        "new.test.js": f"import {{ it, expect }} from 'vitest'\n{body}",
    }


def jest(body):
    return {"package.json": "{}", "calc.js": "exports.add = (a, b) => a + b\n", "new.test.js": body}


def go(body, imports='"testing"'):
    return {
        "go.mod": "module calc\n\ngo 1.19\n",
        "calc.go": "package calc\n\nfunc Add(a, b int) int { return a + b }\n",
        "new_test.go": f"package calc\n\nimport {imports}\n\n{body}\n",
    }


def rust(body):
    return {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a + b }\n",
        "tests/new.rs": body,
    }


PYTEST, VITEST, JEST = "python -m pytest -q tests/test_new.py", "vitest run", "jest"
GO, CARGO = "go test -vet=off -run TestNew .", "cargo test --offline --test new"
CASES = {
    "pytest fails": (PYTEST, python("import calc\ndef test_new(): assert calc.add(1, 1) == 3"), SOUND),
    "pytest lacks a name": (PYTEST, python("from calc import double"), SOUND),
    "pytest lacks the module": (PYTEST, python("import doubling"), SOUND),
    "pytest lacks a library": (PYTEST, python("def test_new():\n    import leftpad"), LIBRARY),
    "pytest lacks a program": (
        PYTEST,
        python("import subprocess\ndef test_new(): subprocess.run(['nonesuch'])"),
        LIBRARY,
    ),
    "pytest syntax": (PYTEST, python("def test_new(:"), SYNTAX),
    "pytest selects none": (f"{PYTEST} -k other", python("def test_new(): assert 0"), NOTHING),
    "pytest cannot load": (PYTEST, python("raise ValueError"), "cannot load"),
    "no such program": ("nonesuch tests/test_new.py", python(""), LIBRARY),
    "vitest lacks a name": (
        VITEST,
        vitest("import { double } from './calc.js'\nit('doubles', () => expect(double(2)).toBe(4))"),
        SOUND,
    ),
    "vitest lacks a file": (VITEST, vitest("import './twice.js'"), SOUND),
    "vitest lacks a library": (VITEST, vitest("import 'leftpad'"), LIBRARY),
    "vitest syntax": (VITEST, vitest("it('doubles', () => {"), SYNTAX),
    "vitest selects none": (f"{VITEST} other", vitest(""), NOTHING),
    "jest lacks a name": (JEST, jest("it('doubles', () => require('./calc').double(2))"), SOUND),
    "jest lacks a file": (JEST, jest("require('./twice')"), SOUND),
    "jest syntax": (JEST, jest("it('doubles', () => {"), SYNTAX),
    "jest selects none": (f"{JEST} other", jest(""), NOTHING),
    "go fails": (GO, go("func TestNew(t *testing.T) { if Add(1, 1) != 3 { t.Fail() } }"), SOUND),
    "go lacks a name": (GO, go("func TestNew(t *testing.T) { Twice(2) }"), SOUND),
    "go lacks an import": (GO, go("func TestNew(t *testing.T) { fmt.Print(2) }"), LIBRARY),
    "go syntax": (GO, go("func TestNew(t *testing.T) {"), SYNTAX),
    "go selects none": (GO, go("func TestOther(t *testing.T) { t.Fail() }"), NOTHING),
    "rust fails": (CARGO, rust("#[test] fn new() { assert_eq!(calc::add(1, 1), 3) }"), SOUND),
    "rust lacks a name": (CARGO, rust("use calc::twice;\n#[test] fn new() { twice(2); }"), SOUND),
    "rust lacks a crate": (CARGO, rust("use leftpad::pad;\n#[test] fn new() { pad(2); }"), LIBRARY),
    "rust syntax": (CARGO, rust("#[test] fn new() {"), SYNTAX),
    "rust selects none": (f"{CARGO}er", rust(""), NOTHING),
}
NAMED = {
    "pytest fails": "tests/test_new.py::test_new",
    "vitest lacks a name": "new.test.js > doubles",
    "jest lacks a name": "doubles",
    "go fails": "TestNew",
    "rust fails": "new",
}


@pytest.mark.parametrize("case", CASES)
def test_a_failure_counts_only_for_want_of_the_feature(case, tmp_path, tmp_path_factory, environment):
    command, files, expected = CASES[case]
    if "nonesuch" not in command:
        need(command.split()[0])
    write_files(tmp_path / "project", files)
    env = environment | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "GOCACHE": str(tmp_path_factory.getbasetemp() / "go-cache"),
    }
    script = ["bash", "-c", f"{command} 2>&1"]
    done = subprocess.run(script, cwd=tmp_path / "project", env=env, capture_output=True, text=True)
    output = plain(done.stdout)

    failures = failures_in(output)
    task = "Add doubling to the calculator"
    fault = fault_in_the_failure(done.returncode, output, failures, by_a_runner=True, task=task, summary="")
    assert any(words in fault for words in expected.split("|")) and bool(fault) == bool(expected), output
    assert case not in NAMED or failures.tests == {NAMED[case]}


@pytest.mark.parametrize(
    ("exit_code", "output", "by_a_runner", "expected"),
    [
        (None, "", True, "runs out of time"),
        (1, "src/a.ts: error  Missing semicolon", True, "fails before any test does"),
        (1, "AssertionError", False, ""),
        (127, "tests/a.sh: line 2: ./doubling.sh: No such file or directory", False, ""),
        (1, "FAILED t.py::test_a - SyntaxError: the parser under test says so", True, ""),
        (1, "--- FAIL: TestA\n    a_test.go:5: unexpected error: not found", True, ""),
        (1, "FAILED t.py::test_a - NameError: name 'total' is not defined", True, ""),
        (1, "FAILED t.py::test_a - NameError: name 'calc' is not defined", True, "without importing it"),
        (2, "ModuleNotFoundError: No module named 'mock'", True, "mock is missing"),
        (2, "ModuleNotFoundError: No module named 'do'", True, "do is missing"),
        (2, "ModuleNotFoundError: No module named 'twice'", True, ""),
        (1, 'npm error Missing script: "test:new"', False, "test:new is missing"),
    ],
)
def test_a_failure_is_judged_by_what_is_missing_and_who_was_to_supply_it(
    exit_code, output, by_a_runner, expected
):
    said = {
        "task": "Add doubling.sh to calc",
        "summary": "Uses a mock, and `twice`.",
        "tests": "calc.twice(2)",
    }
    fault = fault_in_the_failure(exit_code, output, failures_in(output), by_a_runner=by_a_runner, **said)
    assert expected in fault and bool(fault) == bool(expected)
