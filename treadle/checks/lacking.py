"""Tells when a command seems to fail for want of a file that only the user's checkout has."""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from treadle.core.results import CheckResult
from treadle.git.copies.ignored_files import ignored_in
from treadle.protocol.events import Notice
from treadle.protocol.text import one_line
from treadle.protocol.value import Value
from treadle.storage.copied import copied_of, settings_in
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import journal_of

_ABSENT = re.compile(
    r"No such file|ENOENT|not ?found|not exist|missing|needs?\b|required|\bno\b"
    r"|(?:can.?t|cannot|could ?n.t|could not|unable to|failed to) (?:open|find|read|load|stat|access)",
    re.IGNORECASE,
)
_DOTENV = re.compile(r"\.env(?:\..+)?|.+\.env|\.envrc|\.dev\.vars")
_MOST_IGNORED = 500


class _Ignored(Value):
    variables: dict[str, tuple[str, ...]] = {}
    """For each ignored file, the names that it sets."""


async def with_hint(
    folder: RunFolder, result: CheckResult, words: Iterable[str], root: Path | None = None
) -> CheckResult:
    """`words` are those of the commands that it is known to run, and `root` is the copy where it ran."""
    run = frozen_run(folder)
    if result.passed or not run.origin.local:
        return result
    ignored = await journal_of(folder, 0).once(
        "ignored", _Ignored, lambda: _survey(Path(run.origin.checkout))
    )
    complaints = "\n".join(filter(_ABSENT.search, result.output.splitlines()))
    command = " ".join(words)
    for path, variables in ignored.variables.items():
        name = posixpath.basename(path)
        near = posixpath.dirname(path) in run.prd.workdirs or "/" not in path
        named = _mentions(complaints, name if near else path) or (
            bool(variables) and _mentions(command, name)
        )
        wanted = named or (near and any(_mentions(result.output, variable) for variable in variables))
        is_there = path in copied_of(folder).paths or (root and os.path.lexists(root / path))
        if wanted and not is_there:
            hint = (
                f"It may need {one_line(path)}, which git ignores, so the checkout has it and no copy does. "
                f"If so, add `copy: [{one_line(path)}]` to the PRD."
            )
            failed = f"The check {one_line(result.name, 80)!r} failed."
            emit(folder, f"lacking/{path}", Notice(text=f"{failed} {hint}"))
            return result.but(problem=f"{result.problem} {hint}".strip())
    return result


async def _survey(checkout: Path) -> _Ignored:
    def variables_in(path: str) -> tuple[str, ...]:
        if not _DOTENV.fullmatch(posixpath.basename(path)) or not os.access(checkout / path, os.R_OK):
            return ()
        return tuple({name: None for name, _ in settings_in(checkout / path) if len(name) > 2})

    listed = await ignored_in(checkout) if checkout.is_dir() else []
    # An ignored folder is nearly always what a build left, which `setup` or the check should make.
    files = [path for path in listed if path.isprintable() and (checkout / path).is_file()]
    files.sort(key=lambda path: path.count("/"))
    return _Ignored(variables={path: variables_in(path) for path in files[:_MOST_IGNORED]})


def _mentions(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w-]|\.\w)", text))
