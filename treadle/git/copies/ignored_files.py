"""`copy`: files of the user's checkout that no commit holds, frozen once and put into every working copy."""

import asyncio
import os
import posixpath
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from treadle.errors import TreadleError
from treadle.git.command import records
from treadle.git.copies import cleanup
from treadle.git.store import Store
from treadle.git.user_settings import ask
from treadle.prd.schema import Prd
from treadle.storage.copied import Copied, copied_of, frozen_file, index_file, settings_in
from treadle.storage.deep_folders import remove
from treadle.storage.files import save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import Origin, frozen_run
from treadle.storage.secrets import names_a_secret

_MOST_FILES = 1_000
_MOST_BYTES = 100 * 2**20


async def files_to_copy(prd: Prd, origin: Origin) -> list[str]:
    """From the top of the repository. Raises TreadleError where `copy` cannot be honoured."""
    if prd.copied and not origin.local:
        raise TreadleError(
            "`copy` takes files from a checkout, and this run starts from a URL. "
            "Give --repo a folder, or pass the values in with `sandbox.env`."
        )
    top, paths = Path(origin.checkout), set()
    for pattern in prd.copied:
        places = {posixpath.normpath(posixpath.join(folder, pattern)) for folder in (".", prd.workdir)}
        found = [path for path in await _listed(top, "--others", places) if (top / path).is_file()]
        if not found and await _listed(top, "--cached", places):
            raise TreadleError(f"`copy`: git tracks {pattern}, so every copy has it. Take it out of `copy`.")
        if not found:
            where = top if prd.workdir == "." else f"{top} or {top / prd.workdir}"
            raise TreadleError(
                f"`copy`: there is no {pattern} in {where}. Make it, or take it out of `copy`."
            )
        paths.update(found)
    if len(paths) > _MOST_FILES or sum((top / path).stat().st_size for path in paths) > _MOST_BYTES:
        raise TreadleError(
            f"`copy` is for a few settings: up to {_MOST_FILES:,} files and {_MOST_BYTES // 2**20} MiB. "
            "Have `setup` make the rest, or keep it outside the repository and add it to `sandbox.read`."
        )
    return sorted(paths)


async def freeze_copied(folder: RunFolder) -> None:
    """Once for each edition of the PRD."""
    run, old = frozen_run(folder), copied_of(folder)
    same_files = old.patterns == run.prd.copied
    if same_files and (old.edition == run.edition or not old.patterns):
        return
    try:
        paths = await files_to_copy(run.prd, run.origin)
    except TreadleError:
        if same_files:
            return  # gone from the checkout since, so the run keeps what it has
        raise
    await asyncio.to_thread(_take, folder, Path(run.origin.checkout), paths)
    settings = [setting for path in paths for setting in settings_in(frozen_file(folder, path))]
    secret = {value for name, value in settings if names_a_secret(name)}
    public = await _committed(Store(folder), run.base_commit, {value for _, value in settings} - secret)
    copied = Copied(patterns=run.prd.copied, edition=run.edition, paths=tuple(paths), public=public)
    save(index_file(folder), copied)


def put_copied(folder: RunFolder, root: Path) -> None:
    """Whatever a command left in a file's place or on the way there is removed, so no link is followed."""
    for path in copied_of(folder).paths:
        cleanup.make_folders(root, posixpath.dirname(path))
        remove(root / path)
        shutil.copy2(frozen_file(folder, path), root / path)


async def ignored_in(checkout: Path) -> list[str]:
    """What git ignores there, but for caches and environments. A folder is one path, with no slash."""
    listed = await _listed(checkout, "--others", ["."], "--ignored", "--exclude-standard", "--directory")
    return [path.rstrip("/") for path in cleanup.without_caches(checkout, listed)]


async def _listed(top: Path, which: str, patterns: Collection[str], *options: str) -> list[str]:
    specs = (f":(glob){pattern}" for pattern in patterns if pattern != ".")
    return records(await ask(top, "ls-files", "-z", which, *options, "--", *specs))


def _take(folder: RunFolder, top: Path, paths: Collection[str]) -> None:
    for path in paths:
        target = frozen_file(folder, path)
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = folder.copied / "draft"
        try:
            shutil.copyfile(top / path, draft)
        except PermissionError:
            raise TreadleError(f"`copy`: {top / path} cannot be read. Mend that and try again.") from None
        draft.chmod(0o600 | ((top / path).stat().st_mode & stat.S_IXUSR))
        draft.replace(target)


async def _committed(store: Store, commit: str, values: Collection[str]) -> frozenset[str]:
    # Short ones are never masked, and would match in every file.
    wanted = [value for value in values if len(value) > 5 and value.isprintable()]
    if not wanted:
        return frozenset()
    patterns = "".join(f"{value}\n" for value in wanted).encode()
    found = await store.git("grep", "-hoIF", "-f", "-", commit, stdin=patterns, check=False)
    return frozenset(os.fsdecode(found.stdout).splitlines())
