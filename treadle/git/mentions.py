"""Whether a command may read something, judged by the words in it and in the files that it leads to."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath

from treadle.git.command import records
from treadle.git.trees import Trees
from treadle.process.untrusted_files import read_untrusted
from treadle.storage.frozen import frozen_run

_PROSE = (".md", ".markdown", ".rst")
_MOST_FILES = 200
_LARGEST_SCRIPT = 1 << 20


async def files_mentioning(trees: Trees, tree: str, words: Collection[str]) -> set[str]:
    """Without prose and the PRD, which no command runs."""
    patterns = [option for word in words for option in ("-e", word)]
    found = await trees.git("grep", "-lzIF", *patterns, tree, check=False)
    paths = {record.partition(":")[2] for record in records(found)}
    run = frozen_run(trees.folder)
    return {path for path in paths if not path.endswith(_PROSE)} - {
        run.task_file,
        run.in_repo(run.loaded.path),
    }


async def may_read(
    trees: Trees, tree: str, command: str, word: str, runs: Callable[[str], bool] = lambda _: True
) -> bool:
    """`runs` tells the files that the command may run without naming them. In doubt, it may."""
    command = "\n".join([command, *map(_script_at, re.findall(r"""(?<![\w.}])/[^\s;&|<>()'"]+""", command))])
    words, reached = {word}, set[str]()
    while not any(one in command for one in words):
        if not (found := await files_mentioning(trees, tree, words) - reached):
            return False
        reached |= found
        if len(reached) > _MOST_FILES or any(map(runs, found)):
            break
        words = {name for path in found for name in _names_of(PurePosixPath(path))}
    return True


def _names_of(path: PurePosixPath) -> list[str]:
    """How a command or another file may call it."""
    if path.suffix == ".py":
        module = path.parent.name if path.stem in ("__init__", "__main__") else path.stem
        return [path.name, *(f"{before}{module}" for before in ("import ", "from ", "-m ", "."))]
    return [path.name, f"/{path.stem}'", f'/{path.stem}"']


def _script_at(path: str) -> str:
    return os.fsdecode(read_untrusted(Path(path), Path("/"), _LARGEST_SCRIPT) or b"")
