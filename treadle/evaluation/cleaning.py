"""Freeing what evaluations no longer need. Their tasks and scores stay, so nothing is paid for again."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from treadle.client.cleaning import Cleaned, free
from treadle.errors import TreadleError
from treadle.evaluation.trials import Record
from treadle.host.locks import is_held
from treadle.storage.deep_folders import remove
from treadle.storage.evaluations import EvaluationFolder
from treadle.storage.files import load


async def clean_evaluations() -> list[Cleaned]:
    done = []
    for folder in EvaluationFolder.all():
        cleaned = Cleaned(run_id=folder.label)
        for path in () if is_held(folder.lock) else _scored_repositories(folder):
            cleaned = await free(cleaned, "repositories", path, partial(asyncio.to_thread, remove, path))
        done.append(cleaned)
    return done


def _scored_repositories(folder: EvaluationFolder) -> Iterator[Path]:
    """Each holds all of the history, so they take most of the space."""
    for repository in sorted(folder.work.glob("repositories/*.git")):
        with suppress(TreadleError, ValueError):
            if (record := load(folder.record(repository.stem), Record)) and record.score:
                yield repository
