"""Reads what test runners print: all there is to go by where a check writes no report."""

import re

from treadle.protocol.value import Value

_FAILED = re.compile(
    r"""---[ ]FAIL:[ ](\S+)                                                   # Go
      | ^test[ ](.+)[ ]\.\.\.[ ]FAILED$ | ^----[ ](.+)[ ]stdout[ ]----$       # Rust
      | ^[ ]{2}●[ ](?!Test[ ]suite[ ]failed|Console$)(.+)                     # jest
      | ^[ ]*FAIL[ ]+(\S+[ ]>[ ].+)                                           # vitest
      | ^FAILED[ ](\S+::\S+)                                                  # pytest
      | ^(?:FAIL|ERROR):[ ](\w+)[ ]\((?!unittest\.loader)                     # unittest
      | ^[ ]*not[ ]ok[ ]\d+[ ](?:-[ ])?(?!\S*\.[cm]?[jt]s$)(.+)               # TAP
      | ^[ ]*✖[ ](?!\S*\.[cm]?[jt]s[ ])(.+)[ ]\([\d.]+ms\)$                   # Node""",
    re.MULTILINE | re.VERBOSE,
)
_UNLOADED = re.compile(
    r"""^FAIL\s.*\[(?:build|setup)[ ]failed\]
      | ^error:[ ]could[ ]not[ ]compile
      | ●[ ]Test[ ]suite[ ]failed[ ]to[ ]run
      | ^[ ]*FAIL[ ]+\S+[ ]\[[ ]\S+[ ]\]
      | ^_+[ ]ERROR[ ]collecting
      | \(unittest\.loader\._FailedTest
      | ^[ ]*(?:not[ ]ok[ ]\d+[ ]-|✖)[ ]\S*\.[cm]?[jt]s(?:[ ]|$)""",
    re.MULTILINE | re.VERBOSE,
)
_PASSED = re.compile(
    r"""^ok[ ]+\S+\s+(?:[\d.]+s|\(cached\))(?!.*no[ ]tests)                    # Go, a package
      | ^test[ ]\w+[ ]\.\.\.[ ]ok$                                            # Rust, of those in tests/
      | ^[ ]*ok[ ]\d+\b(?!.*\#[ ](?:SKIP|TODO))                               # TAP""",
    re.MULTILINE | re.VERBOSE,
)
_PASSED_IN_ALL = re.compile(
    r"""^Ran[ ](\d+)[ ]tests?[ ]in[ ]                                         # unittest, with its skips
      | ^[ ]*Tests:?[ ].*?\b(\d+)[ ]passed                                    # jest, vitest
      | ^[ ]+(\d+)[ ]passing\b | ^\u2139[ ]pass[ ](\d+)$                      # mocha, Node""",
    re.MULTILINE | re.VERBOSE,
)
_SKIPPED_BY_UNITTEST = re.compile(r"^(?:OK|FAILED) \(.*\bskipped=(\d+)", re.MULTILINE)


class Failures(Value):
    tests: frozenset[str] = frozenset()
    """Those that ran and failed."""
    unloaded: bool = False
    """Some tests could not be loaded or compiled."""


def failures_in(output: str) -> Failures:
    named = frozenset("".join(groups).strip() for groups in _FAILED.findall(output))
    return Failures(tests=named, unloaded=bool(_UNLOADED.search(output)))


def passes_in(output: str) -> int:
    """To compare between runs of the same tests: it falls when some are skipped, or the runner ends early."""
    totals = sum(int("".join(groups)[:9]) for groups in _PASSED_IN_ALL.findall(output))
    skipped = sum(int(count[:9]) for count in _SKIPPED_BY_UNITTEST.findall(output))
    return len(_PASSED.findall(output)) + totals - skipped
