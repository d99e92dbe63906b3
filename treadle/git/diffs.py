"""What a run changed, for people to read: as a whole, or by the task that each commit was for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from treadle.git.command import records
from treadle.git.commits import ITERATION_TRAILER
from treadle.git.trees import Entry, Trees, entry_of

Span = tuple[str, str]
"""From one commit to another."""

_LOG = f"--format=%H %P %(trailers:key={ITERATION_TRAILER},valueonly,separator=%x20)"
_BLOBS = re.compile(r"^index (\w+)\.\.(\w+)", re.MULTILINE)
_PATHS_AT_ONCE = 200


class FileDiff(NamedTuple):
    path: str
    span: Span
    old: Entry | None
    new: Entry | None
    was: str = ""
    """Its path before it was renamed."""
    insertions: int = 0
    deletions: int = 0
    binary: bool = False


async def files_changed(
    store: Trees, spans: Iterable[Span], *, renames: bool = True
) -> dict[Span, dict[str, FileDiff]]:
    """By path, and with one git process however many spans there are."""
    found: dict[Span, dict[str, FileDiff]] = {span: {} for span in spans}
    asked = "".join(f"{new} {old}\n" for old, new in found).encode()
    options = ("--stdin", "--always", "-r", "-z", "-M" if renames else "--no-renames", "--raw", "--numstat")
    fields = iter(records(await store.git("diff-tree", *options, stdin=asked)) if found else ())
    upcoming, span = iter(found), ("", "")
    for field in fields:
        if field.startswith(":"):
            old_mode, new_mode, old, new, how = field[1:].split()
            was, path = next(fields) if how.startswith("R") else "", next(fields)
            found[span][path] = FileDiff(path, span, entry_of(old_mode, old), entry_of(new_mode, new), was)
        elif "\t" in field:
            added, removed, path = field.split("\t", 2)
            # A renamed file's two paths follow as fields of their own.
            path = path or [next(fields), next(fields)][1]
            counts = (0, 0, True) if added == "-" else (int(added), int(removed), False)
            found[span][path] = FileDiff(*found[span][path][:5], *counts)
        else:
            span = next(upcoming)
    return found


async def files_by_task(
    store: Trees, span: Span, task_of: Mapping[int, str | None]
) -> dict[str | None, list[FileDiff]]:
    """A task's changes to a file are one diff, unless other work changed the file in between.

    None has the commits of no task: those for the run's own checks, and people's.
    """
    log = await store.git(
        "log", "--no-merges", "--topo-order", "--reverse", "-z", _LOG, "..".join(span), "--"
    )
    commits = [words for words in map(str.split, records(log)) if len(words) > 1]
    each = await files_changed(store, ((parent, commit) for commit, parent, *_ in commits))
    chains: dict[str | None, dict[str, list[FileDiff]]] = defaultdict(lambda: defaultdict(list))
    for commit, parent, *numbers in commits:
        task = task_of.get(int(numbers[-1])) if numbers and numbers[-1].isdecimal() else None
        for file in each[parent, commit].values():
            chain = chains[task][file.path]
            if chain and chain[-1].new == file.old and not (file.was or chain[-1].was):
                chain[-1] = file._replace(span=(chain[-1].span[0], commit))
            else:
                chain.append(file)
    joined = {task: [one for path in sorted(paths) for one in paths[path]] for task, paths in chains.items()}
    longer = {one.span for files in joined.values() for one in files} - each.keys()
    each |= await files_changed(store, longer, renames=False)
    return {
        task: [each[one.span][one.path] for one in files if one.path in each[one.span]]
        for task, files in joined.items()
    }


async def patches_of(store: Trees, files: Sequence[FileDiff], context: int) -> dict[FileDiff, str]:
    paths: dict[Span, list[str]] = defaultdict(list)
    commands: list[tuple[str, ...]] = []
    for file in files:
        if file.was and file.old and file.new:
            commands.append(("diff", file.old.oid, file.new.oid))
        else:
            paths[file.span].append(file.path)
    for span, wanted in paths.items():
        for start in range(0, len(wanted), _PATHS_AT_ONCE):
            commands.append(("diff-tree", "-r", *span, "--", *wanted[start : start + _PATHS_AT_ONCE]))
    by_blobs: dict[tuple[str, ...], str] = {}
    for command, *arguments in commands:
        patch = await store.git(command, "--no-renames", "--full-index", f"-U{context}", *arguments)
        for part in patch.stdout.decode(errors="replace").split("\ndiff --git "):
            header, _, hunks = part.partition("\n@@")
            if hunks and (blobs := _BLOBS.search(header)):
                by_blobs[tuple(oid if oid.strip("0") else "" for oid in blobs.groups())] = f"@@{hunks}\n"

    def patch_of(file: FileDiff) -> str:
        old, new = (entry.oid if entry else "" for entry in (file.old, file.new))
        if old == new:
            return ""
        # git shows a file that became a link as deleted and added.
        return by_blobs.get((old, new)) or by_blobs.get((old, ""), "") + by_blobs.get(("", new), "")

    return {file: patch_of(file) for file in files}
