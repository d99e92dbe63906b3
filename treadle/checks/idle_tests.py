"""Catches a written check that runs no test, and a written test that only looks for a file or a word."""

import posixpath
import re
from collections.abc import Collection, Mapping

from treadle.checks.shell.commands import INTERPRETERS, SimpleCommand
from treadle.checks.shell.parser import commands_in
from treadle.protocol.text import one_line

CODE = re.compile(r"\.(?:py|sh|go|rs|[cm]?[jt]sx?)$")
_RUNNER = re.compile(
    r"(?:(?:npm|pnpm|yarn|bun) )?(?:pytest|unittest|vitest|jest|mocha|ava|gotestsum|rspec|phpunit|bats)\b"
    r"|(?:go|cargo|bun|deno|dotnet|mix|swift|mvn|gradlew?) (?:\+\S+ )?(?:next)?test\b|(?:node|tsx) .*--test\b"
)
_TEST_SCRIPT = re.compile(r"(?:npm|pnpm|yarn|bun|make|just|tox|nox)\b.*\btests?\b|npm t\b")
_BUILD = re.compile(r"(?:(?:npm|pnpm|yarn|bun)(?: run)?|make|just|cargo|go) (?:build|compile)\b|tsc\b|make$")
_SCENERY = {"cd", "export", "set"}
_LOOKS = {"grep", "egrep", "fgrep", "rg", "test", "[", "[[", "ls", "stat", "find", "cat", "diff", "cmp"}
_IDLE = {*_LOOKS, *_SCENERY, "echo", "printf", "exit", "true", "false", "dirname", "wc", "head", "tail"}

_CALL = re.compile(r"(?<!def )(?<!fn )(?<!func )\b([A-Za-z_]\w*)!?\(")
_READS = re.compile(
    r"open|exists|is_?(?:file|dir)|read_(?:text|bytes|to_string)|(?:exists|readFile|stat)Sync|Stat|ReadFile"
)
_PLUMBING = re.compile(
    r"(?:assert|to|Fatal|Error)\w*|Path|new|read|join|dirname|abspath|resolve|search|match|lower|strip|len"
    r"|splitlines|str|string|it|test|describe|expect|require|ok|includes|[cC]ontains|unwrap|main"
)
_IMPORT = re.compile(
    r"""^\s*(?:from|import|use)\s+([\w.]+)(?!.*['"])|(?:from|import|require\()\s*['"](?:node:)?([^'"]+)""",
    re.MULTILINE,
)
_STANDARD = re.compile(r"(?:os|re|sys|pathlib|pytest|unittest|fs|path|test|assert|vitest|std|@jest)\b.*")
_TEST = re.compile(r"""(?:def|func) ([tT]est\w*)|#\[test\]\s*fn (\w+)|\b(?:it|test)\(\s*["'`]([^"'`\n]+)""")
_TAKES_FIXTURES = re.compile(r"def test\w*\((?!(?:self)?\))")


def names_its_failures(call: SimpleCommand) -> bool:
    """Whether it is a runner whose words `printed` can read."""
    return bool(re.match(r"(?:\w+ )?(?:pytest|unittest|vitest|jest)\b|(?:go|cargo) test\b", call.line))


def fault_in_the_command(command: str, files: Collection[str], own_commands: Collection[str]) -> str:
    """Empty where tests alone decide it. `files` are the written ones, and `own_commands` the run's."""
    calls = commands_in(command)
    trusted = {call.words[:2] for own in own_commands for call in commands_in(own) if not _is_idle(call)}

    def runs_tests(call: SimpleCommand) -> bool:
        known = _RUNNER.match(call.line) or _TEST_SCRIPT.match(call.line)
        return bool(known) or call.words[:2] in trusted or _runs_one_of(files, call)

    if not any(map(runs_tests, calls)):
        return "runs no test. Give the test runner's command: no other shows how the code behaves"
    if other := next(
        (c for c in calls if not (runs_tests(c) or c.program in _SCENERY or _BUILD.match(c.line))), None
    ):
        return f"also runs {one_line(other.program, 40)}. Give the command that runs the tests, and no more"
    if any(call.handled for call in calls):
        return "goes on after its tests fail. Give the command that runs them, and no more"
    return ""


def names_of_tests(text: str) -> list[str]:
    return ["".join(groups) for groups in _TEST.findall(text)]


def only_look(added: Mapping[str, str]) -> bool:
    """Whether these added lines, by path, read files and run nothing of the project's."""
    code = {path: text for path, text in added.items() if CODE.search(path)}
    code = {path: text for path, text in code.items() if text.strip()}
    return bool(code) and all(_only_looks(path, text) for path, text in code.items())


def _only_looks(path: str, text: str) -> bool:
    if path.endswith(".sh"):
        calls = commands_in(text)
        return all(map(_is_idle, calls)) and any(call.program in _LOOKS for call in calls)
    names = set(_CALL.findall(text))
    reads = set(filter(_READS.fullmatch, names))
    imports = ("".join(groups) for groups in _IMPORT.findall(text))
    return (
        bool(reads)
        and all(map(_PLUMBING.fullmatch, names - reads))
        and all(map(_STANDARD.fullmatch, imports))
        and not _TAKES_FIXTURES.search(text)
    )


def _runs_one_of(files: Collection[str], call: SimpleCommand) -> bool:
    word = call.words[0].replace(".", "/") + ".py" if call.as_module else call.words[0]
    if call.program in INTERPRETERS and not call.as_module:
        word = next(iter(call.operands), "")
    path = posixpath.normpath(posixpath.join(call.folder, word))
    return any(file == path or file.endswith(f"/{path}") for file in files)


def _is_idle(call: SimpleCommand) -> bool:
    return call.program in _IDLE
