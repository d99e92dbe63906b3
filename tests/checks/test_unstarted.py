import pytest

from treadle.checks.unstarted import why_unstarted
from treadle.core.results import CheckResult
from treadle.protocol.events import TestCounts


@pytest.mark.parametrize(
    ("code", "output", "why"),
    [
        (127, "bash: line 1: pytest: command not found\n", "bash: line 1: pytest: command not found"),
        (126, "", "exit code 126"),
        (1, " ERROR  Unknown option: 'run'\nFor help, run: pnpm help test", "ERROR Unknown option: 'run'"),
        (1, "/usr/bin/python: No module named pytest", "/usr/bin/python: No module named pytest"),
        (1, "ModuleNotFoundError: No module named 'tags'", ""),
        (1, "ok\n" * 30 + "expected: unknown option --tag", ""),
    ],
)
def test_a_check_that_never_started_is_told_from_one_that_failed(code, output, why):
    result = CheckResult(name="tests", passed=False, exit_code=code, output=output)
    assert why_unstarted(result) == why
    assert why_unstarted(result.but(tests=TestCounts(failed=1))) == ""
