"""What `setup` did to a copy, and when it has to run again."""

import os
import re
import stat
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from treadle.git.copies import cleanup
from treadle.git.submodules import StoredPath
from treadle.git.trees import Change, Entry
from treadle.prd.schema import Prd
from treadle.protocol.value import Value
from treadle.storage.deep_folders import names_in

_MANIFESTS = GitIgnoreSpec.from_lines(
    """
    *.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json pylock*.toml
    pyproject.toml setup.py setup.cfg Pipfile uv.toml pixi.toml environment.y*ml .python-version
    *requirements*.txt *requirements*.in constraints*.txt **/requirements/*.txt **/requirements/*.in
    package.json npm-shrinkwrap.json pnpm-workspace.yaml .npmrc .yarnrc* .nvmrc deno.json*
    Cargo.toml rust-toolchain* go.mod go.sum go.work go.work.sum Gemfile *.gemspec composer.json mix.exs
    pom.xml *.gradle *.gradle.kts *.versions.toml build.sbt *.csproj *.fsproj pubspec.yaml
    Package.swift Package.resolved CMakeLists.txt conanfile.* vcpkg.json .tool-versions mise.toml
    """.split()  # noqa: SIM905
)
_LOCK = re.compile(
    r"[.-]lock(?:b|file|\.json|\.yaml)?$|pylock.*\.toml$|shrinkwrap\.json$|\.(?:sum|resolved)$|\bgo\.mod$"
)

_DEEPEST_LISTED = 32
_MOST_EDITABLE = 100
_LARGEST_EDITABLE = 1 << 20


class Rewrite(Value):
    """A file that setup made or changed. While it stays as setup left it, `committed` is delivered."""

    path: StoredPath
    committed: Entry | None
    generated: Entry | None


class SetupOutput(Value):
    command: str | None = None
    """The last setup that succeeded, if the last one did."""
    workdir: str = "."
    tree: str = ""
    """The tree that it still holds for."""
    paths: frozenset[StoredPath] = frozenset()
    """What it made. A path that ends in a slash stands for all within it."""
    rewrites: tuple[Rewrite, ...] = ()
    home: frozenset[StoredPath] = frozenset()

    def is_of(self, prd: Prd) -> bool:
        return (self.command, self.workdir) == (prd.setup, prd.workdir)

    def is_intact(self, root: Path) -> bool:
        # An overlay leaves a device in the place of a shared folder that was deleted.
        modes = (cleanup.mode_of(root, path.rstrip("/")) for path in self.paths)
        return all(mode and not stat.S_ISCHR(mode) for mode in modes)

    def carried_to(self, tree: str, changes: Iterable[Change]) -> "SetupOutput | None":
        """For a tree that has these changes, unless they call for another setup.

        A file that was committed just as setup rewrote it calls for none.
        """
        now = {change.path: change.new for change in changes}
        taken_up = {one.path for one in self.rewrites if one.path in now and now[one.path] == one.generated}
        if self.is_outdated_by(now.keys() - taken_up):
            return None
        return self.but(tree=tree, rewrites=tuple(one for one in self.rewrites if one.path not in taken_up))

    def rewritten_locks(self) -> list[str]:
        return [rewrite.path for rewrite in self.rewrites if rewrite.committed and _LOCK.search(rewrite.path)]

    def is_outdated_by(self, changed: Iterable[str]) -> bool:
        """Manifests count, and so do files that the command names or rewrote."""
        words = {str(PurePosixPath(word)) for word in re.split(r"""[\s;&|<>()='"]+""", self.command or "")}
        if "make" in words:
            words.add("Makefile")
        inputs = words | {os.path.normpath(f"{self.workdir}/{word}") for word in words}
        inputs |= {rewrite.path for rewrite in self.rewrites if rewrite.committed}
        return any(path in inputs or is_manifest(path) for path in changed)


def is_manifest(path: str) -> bool:
    return _MANIFESTS.match_file(path)


def may_be_run(path: str, command: str) -> bool:
    """By a setup that does not name it."""
    return is_manifest(path) or ("make" in command and path.endswith(("Makefile", ".mk")))


def editable(root: Path, paths: Iterable[str]) -> set[str]:
    """Those of setup's files that become the agent's by being changed: manifests, locks and a few texts."""
    files = [path for path in paths if stat.S_ISREG(cleanup.mode_of(root, path.rstrip("/")))]
    manifests = set(filter(_MANIFESTS.match_file, files))
    if len(files) > _MOST_EDITABLE:
        return manifests
    return manifests | {path for path in files if not path.endswith(".log") and _is_text(root / path)}


def _is_text(path: Path) -> bool:
    return (
        os.access(path, os.R_OK)
        and path.stat().st_size <= _LARGEST_EDITABLE
        and b"\0" not in path.read_bytes()
    )


def list_generated(root: Path, untracked: Iterable[str], ignored: Collection[str]) -> set[str]:
    """File by file, so that what an agent later adds to a folder of setup's is still delivered.

    Only ignored folders, caches, repositories and folders that lie very deep count as a whole.
    """
    found = set()
    pending = list(untracked)
    while pending:
        path = pending.pop()
        if path.rpartition("/")[2] in cleanup.VOLATILE:
            continue
        if not cleanup.is_folder(root / path):
            found.add(path)
        elif (
            path.count("/") >= _DEEPEST_LISTED
            or path in ignored
            or cleanup.is_cache(root, path)
            or cleanup.mode_of(root, f"{path}/.git")
        ):
            found.add(f"{path}/")
        else:
            found.add(path)
            pending += [f"{path}/{name}" for name in names_in(root / path)]
    return found
