"""A merge for git before 2.38, which cannot make one without an index and a working tree."""

import asyncio
import tempfile
from collections.abc import Mapping
from pathlib import Path

from treadle.git.command import GitFailed, line, nul_ended, records
from treadle.git.trees import Trees
from treadle.storage.deep_folders import remove


async def merge_in_a_scratch_tree(store: Trees, head: str, commit: str) -> tuple[str, list[str], bool]:
    """The tree, the paths in conflict, and whether it was clean. The working tree starts empty, so git
    writes only the files that the merge touches."""
    bases = line(await store.git("merge-base", "--all", head, commit)).split()
    scratch = Path(tempfile.mkdtemp(prefix="merge-", dir=store.folder.store))
    try:
        (scratch / "files").mkdir()
        env = {"GIT_INDEX_FILE": str(scratch / "index"), "GIT_WORK_TREE": str(scratch / "files")}
        await store.git("read-tree", head, env=env)
        merged = await store.git("merge-recursive", *bases, "--", head, commit, env=env, check=False)
        if merged.returncode not in (0, 1):
            raise GitFailed("merge-recursive", merged)
        conflicts = await _stage_conflicts(store, scratch / "files", env)
        return line(await store.git("write-tree", env=env)), conflicts, not merged.returncode
    finally:
        await asyncio.to_thread(remove, scratch)


async def _stage_conflicts(store: Trees, root: Path, env: Mapping[str, str]) -> list[str]:
    """Put each conflict into the index as git left it in the working tree, and give their paths."""
    rows = [row.split("\t", 1) for row in records(await store.git("ls-files", "-z", "--unmerged", env=env))]
    ours = {path: about.removesuffix(" 2") for about, path in rows if about.endswith(" 2")}
    unmerged = {path for _, path in rows}
    # A file that is in a folder's way is written under another name.
    moved = set(records(await store.git("ls-files", "-z", "--others", env=env)))
    conflicts = sorted(moved | (unmerged - {path.rpartition("~")[0] for path in moved}))
    written = [path for path in conflicts if (root / path).is_symlink() or (root / path).is_file()]
    # git writes no submodule, nor a file that stays as we had it.
    kept = [f"{ours[path]}\t{path}" for path in conflicts if path in ours and path not in written]
    await store.git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_ended(unmerged), env=env)
    await store.git("update-index", "-z", "--index-info", stdin=nul_ended(kept), env=env)
    await store.git("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_ended(written), env=env)
    return conflicts
