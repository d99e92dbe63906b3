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


class Failures(Value):
    tests: frozenset[str] = frozenset()
    """Those that ran and failed."""
    unloaded: bool = False
    """Some tests could not be loaded or compiled."""


def failures_in(output: str) -> Failures:
    named = frozenset("".join(groups).strip() for groups in _FAILED.findall(output))
    return Failures(tests=named, unloaded=bool(_UNLOADED.search(output)))
