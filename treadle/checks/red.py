"""Whether a test writer's check fails for want of the feature, and not by some accident of its own."""

import posixpath
import re
from collections.abc import Iterator

from treadle.checks.printed import Failures
from treadle.protocol.text import one_line

_NAME = r"""['"`]?([\w@./:-]*\w)"""
_SYNTAX_ERROR = re.compile(
    r"""(?:Syntax|Indentation|Tab)Error:(?!.*(?:provide[ ]an[ ]export|Named[ ]export))
      | Transform[ ]failed | Parse[ ]failure | Failed[ ]to[ ]parse[ ]source | TS1\d{3}\b
      | :[ ]syntax[ ]error | :[ ]Syntax[ ]error | \.go:\d+:\d+:[ ](?:expected|missing)[ ]
      | ^error:[ ](?:expected[ ]|unexpected[ ]closing|mismatched[ ]closing|this[ ]file[ ]contains)""",
    re.MULTILINE | re.VERBOSE,
)
_NONE_SELECTED = re.compile(
    r"no tests ran|ERROR: (?:file or directory )?not found|^\d+ deselected|No tests? (?:files? )?found"
    r"|Ran 0 tests|no test target named|^Could not find '|can't open file",
    re.MULTILINE,
)
_NO_PROGRAM = re.compile(
    rf"""{_NAME}:[ ]command[ ]not[ ]found$ | sh:[ ]\d+:[ ]{_NAME}:[ ]not[ ]found$
      | (?:Missing[ ]script:|No[ ]rule[ ]to[ ]make[ ]target)[ ]{_NAME}
      | ^\S*sh:[ ].*?{_NAME}:[ ]No[ ]such[ ]file[ ]or[ ]directory$
      | spawn(?:Sync)?[ ]{_NAME}[ ]ENOENT
      | exec:[ ]{_NAME}":[ ]executable[ ]file[ ]not[ ]found
      | raise[ ]child_exception_type.*\n.*FileNotFoundError.*:[ ]{_NAME}
      | fixture[ ]{_NAME}'[ ]not[ ]found""",
    re.MULTILINE | re.VERBOSE,
)
# These are missing from something that was found, so they are the project's to add.
_NO_MEMBER = re.compile(
    r"""cannot[ ]import[ ]name | has[ ]no[ ]attribute | unexpected[ ]keyword[ ]argument
      | provide[ ]an[ ]export | Named[ ]export | is[ ]not[ ]a[ ](?:function|constructor)
      | TS2(?:305|322|339|345|353|551|554|614|724|769)\b
      | undefined:[ ](?:\w+\.|[A-Z]) | has[ ]no[ ]field[ ]or[ ]method | unknown[ ]field
      | arguments[ ]in[ ]call[ ]to | assignment[ ]mismatch
      | error\[E0(?:026|061|277|308|412|422|425|432|559|560|599|603|609)\]
      | could[ ]not[ ]find[ ]`\w+`[ ]in""",
    re.VERBOSE,
)
# These may as well be a library that is not installed, or a slip in the test.
_NO_SUCH_THING = re.compile(
    rf"""(?:ModuleNotFoundError:|python[\d.]*:)[ ]No[ ]module[ ]named[ ]{_NAME}
      | Cannot[ ]find[ ](?:module|package)[ ]{_NAME} | Failed[ ]to[ ](?:load[ ]url|resolve[ ]import)[ ]{_NAME}
      | \.go:\d+:\d+:[ ]undefined:[ ]([a-z_]\w*)$ | no[ ]required[ ]module[ ]provides[ ]package[ ]{_NAME}
      | (?:undeclared|unlinked)[ ](?:crate|type)(?:[ ]or[ ]module)?[ ]{_NAME}""",
    re.MULTILINE | re.VERBOSE,
)
_NOT_IN_SCOPE = re.compile(rf"NameError: name {_NAME}|ReferenceError: {_NAME} is not defined")
_RUNNERS = {"pytest", "unittest", "vitest", "jest", "mocha", "go", "cargo", "node", "python", "npm"}


def fault_in_the_failure(
    exit_code: int | None,
    output: str,
    failures: Failures,
    *,
    by_a_runner: bool,
    task: str,
    summary: str = "",
    tests: str = "",
) -> str:
    """Empty for a sound failure. Only what the `task` names, or the `summary` quotes, may be missing."""
    if exit_code is None:
        return "runs out of time"
    if exit_code == 0:
        return "passes already, so it cannot tell whether the task is done"
    ran = bool(failures.tests) and not failures.unloaded
    if not ran and _SYNTAX_ERROR.search(output):
        return "fails on a syntax error"
    unbound = (name for name in _names(_NOT_IN_SCOPE, output) if re.search(rf"\b{re.escape(name)}\b", tests))
    if "import *" not in tests and (name := next(unbound, None)):
        return f"fails because the tests use {one_line(name, 80)} without importing it"
    quoted = " ".join(re.findall(r"`[^`]+`|\bmodule \S+|\S+\.\w{1,3}\b", summary))
    programs, things = list(_names(_NO_PROGRAM, output)), list(_names(_NO_SUCH_THING, output))
    if foreign := [name for name in programs if not _is_named(name, task)]:
        return f"fails because {one_line(foreign[0], 80)} is missing, which the task does not add"
    if foreign := [name for name in things if not (_is_inside(name) or _is_named(name, f"{task} {quoted}"))]:
        return (
            f"fails because {one_line(foreign[0], 80)} is missing. Use only what is installed; "
            "if the task is to add it, name it in your summary, in backticks"
        )
    if ran or programs or things or _NO_MEMBER.search(output) or _NOT_IN_SCOPE.search(output):
        return ""
    if failures.unloaded:
        return "cannot load its tests, and the error names nothing that the task is to add"
    if _NONE_SELECTED.search(output):
        return "selects no test"
    if exit_code in (126, 127):
        return "cannot start its program"
    return "fails before any test does" if by_a_runner else ""


def _names(pattern: re.Pattern[str], output: str) -> Iterator[str]:
    return ("".join(groups) for groups in pattern.findall(output))


def _is_inside(name: str) -> bool:
    """A file of the project's, or a module in a package that was found."""
    return name.startswith((".", "/")) or bool(re.fullmatch(r"\w+(?:\.\w+)+", name))


def _is_named(name: str, text: str) -> bool:
    """As whole words, in any case, and however they are joined. A longer name may have an ending."""
    stem = posixpath.splitext(posixpath.basename(name))[0]
    words = re.findall(r"[A-Z]?[a-z\d]+|[A-Z]+(?![a-z])", stem)
    pattern = r"(?<![^\W_])" + r"[\W_]*".join(words) + (r"(?![^\W_])" if len(stem) < 5 else "")
    return bool(words) and stem not in _RUNNERS and bool(re.search(pattern, text, re.IGNORECASE))
