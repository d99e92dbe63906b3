"""Taking files out of commits that were never delivered, once `max_file_size` is below their size."""

from pathspec import GitIgnoreSpec

from treadle.git.adoption import time_of
from treadle.git.command import line
from treadle.git.store import Store
from treadle.git.trees import GITLINK, Entry
from treadle.storage.frozen import frozen_run


async def without_oversize(store: Store, head: str, delivered: str) -> tuple[str, list[str]]:
    """The head to go on from, and the paths that were taken out. What the repository has stays as it is."""
    known = filter(None, [delivered, frozen_run(store.folder).base_commit, await store.fetch_branch()])
    span = (head, "--not", *known)
    listed = await store.git("rev-list", "--first-parent", "--reverse", "--parents", *span)
    commits = [row.split() for row in line(listed).splitlines()]
    if not commits or not (large := await _oversize(store, commits, span)):
        return head, []
    paths, head = sorted({path for path, _ in large}), commits[0][1]
    for commit, parent, *merged in commits:
        now, before = await store.entries_at(commit, paths), await store.entries_at(head, paths)
        tree = await store.edit(commit, {p: before.get(p) for p in paths if (p, now.get(p)) in large})
        if (head, tree) == (parent, await store.tree_of(commit)):
            head = commit
        elif merged or tree != await store.tree_of(head):
            message = line(await store.git("log", "-1", "--format=%B", commit))
            head = await store.write_commit(tree, [head, *merged], message, await time_of(store, commit))
    return head, paths


async def _oversize(store: Store, commits: list[list[str]], span: tuple[str, ...]) -> set[tuple[str, Entry]]:
    """As in a snapshot, a file that was committed as a large one may be changed or moved."""
    prd = frozen_run(store.folder).prd
    objects = line(await store.git("rev-list", "--objects", "--no-object-names", *span)).split()
    if not (blobs := {oid for oid, size in (await store.sizes(objects)).items() if size > prd.max_file_size}):
        return set()
    released = GitIgnoreSpec.from_lines(prd.always_deliver)
    found = {
        (path, new)
        for commit, parent, *merged in commits
        for path, _, new in ([] if merged else await store.changes(parent, commit))
        if new and new.oid in blobs and not released.match_file(path)
    }
    old = await store.entries_at(commits[0][1], {path for path, _ in found})
    sizes = await store.sizes(entry.oid for entry in old.values() if entry.mode != GITLINK)
    were_large = {path for path, entry in old.items() if sizes.get(entry.oid, 0) > prd.max_file_size}
    return {(path, new) for path, new in found if path not in were_large}
