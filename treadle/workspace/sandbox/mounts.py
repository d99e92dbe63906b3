"""The file system that a sandboxed command sees."""

import sys
from pathlib import Path

from treadle.workspace.sandbox.box import Box
from treadle.workspace.sandbox.environment import search_path
from treadle.workspace.sandbox.toolchains import SYSTEM, interpreter, toolchains


def mount_arguments(box: Box) -> list[str]:
    read = {*SYSTEM, *toolchains(search_path(box)), *interpreter(), Path(sys.prefix), *box.read, *map(Path, box.settings.read)}
    write = {box.scratch, box.home, *box.write, *map(Path, box.settings.write)}
    (read if box.read_only else write).add(box.root)
    arguments = ["--proc", "/proc", "--dev", "/dev", "--bind", str(box.scratch), "/tmp"]
    for path in sorted(read | write):
        if path in write or path in box.read or path == box.root or (read - {Path("/")}).isdisjoint(path.parents):
            arguments += ["--bind-try" if path in write else "--ro-bind-try", str(path), str(path)]
    return arguments
