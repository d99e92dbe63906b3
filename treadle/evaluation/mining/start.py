"""Where a run on a mined task starts: a repository that ends at the parent, and the keys of its PRD."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treadle.evaluation.mining.bench import Bench
from treadle.evaluation.mining.tasks import MinedTask
from treadle.git.command import lay_out_git_folder, quoted
from treadle.git.origin import CUT_FROM
from treadle.storage.deep_folders import discard
from treadle.storage.frozen import frozen_run

_NO_CHECK = {"name": "no check fits this task", "run": "true"}
# These were written with the later history in mind.
_OF_TODAY = {"prompts": "", "out_of_scope": "", "progress": ""}


@dataclass(frozen=True)
class Start:
    repository: Path
    """Bare, with `main` at the parent. The run delivers its branch here."""
    keys: dict[str, Any]
    """For `prd_for`, where they outrank treadle.yaml: `goal`, `tasks`, `acceptance_criteria`, `setup`,
    `workdir`, `protected`, `may_fail` and `needs_handoff`, and blanks for today's words, such as `prompts`.
    An agent's own keys go on top. They say nothing of `agent`, `budget`, `review` or `sandbox`."""


async def start_of(folder: Path, task: MinedTask, name: str) -> Start:
    """`name` is the run's id. Called again with it, this leaves the repository as it is."""
    bench = Bench(folder)
    repository = folder.resolve() / "repositories" / f"{name}.git"
    if not repository.exists():
        draft = repository.with_suffix(".draft")
        await asyncio.to_thread(discard, draft)
        await _cut(bench, task.parent, draft)
        draft.rename(repository)
    criteria = [one.model_dump(mode="json", exclude_none=True) for one in task.criteria]
    keys = {
        "goal": task.title,
        # With no criteria of its own, it is open until an agent has worked on it.
        "tasks": [{"id": "change", "title": task.title, "description": task.description}],
        "acceptance_criteria": criteria or [_NO_CHECK],
        "setup": task.setup or "",
        "workdir": task.workdir,
        "protected": list(task.protected),
        "may_fail": list(task.may_fail),
        # Or an agent that writes none would pay for two more iterations than the others.
        "needs_handoff": False,
        "deliver": "branch",
    }
    return Start(repository, keys | _OF_TODAY)


async def _cut(bench: Bench, parent: str, path: Path) -> None:
    """Packed anew from what `parent` and its tags lead to, so that no later object comes along."""
    checkout, tags = frozen_run(bench.folder).origin.location, bench.tags_of(parent).read_bytes()
    section, key = CUT_FROM.split(".")
    settings = f"[{section}]\n{key} = {quoted(checkout)}\n"
    lay_out_git_folder(path, sha256=len(parent) == 64, bare=True, settings=settings)
    tips = [parent.encode(), *(row.split()[0] for row in tags.splitlines())]
    options = ("-q", "--revs", "--delta-base-offset")
    await bench.store.git(
        "pack-objects", *options, path / "objects/pack/pack", stdin=b"\n".join([*tips, b""])
    )
    (path / "refs/heads/main").write_text(f"{parent}\n")
    (path / "packed-refs").write_bytes(tags)
    if (shallow := bench.folder.store / "shallow").exists():
        ancestry = set((await bench.store.git("rev-list", parent)).stdout.split())
        if ends := ancestry.intersection(shallow.read_bytes().split()):
            (path / "shallow").write_bytes(b"\n".join([*sorted(ends), b""]))
