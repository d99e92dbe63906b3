"""`treadle clean`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from treadle.client.cleaning import Cleaned, Part

_PARTS = {
    "copies": "of working copies",
    "tmp": "in /tmp",
    "snapshots": "of old snapshots",
    "repositories": "of scored runs' repositories",
}


def clean() -> None:
    """Free disk space. Halted runs lose their working copies, old snapshots and what is in their /tmp.

    The runs can still be read and resumed. Those that `eval` has scored lose their repositories, and can only
    be read. It works on a full disk, and says what it had to keep.

    Example: treadle clean
    """
    import asyncio

    from treadle.client import cleaning
    from treadle.evaluation.cleaning import clean_evaluations
    from treadle.protocol.text import counted, plain

    runs, evaluations = asyncio.run(cleaning.clean()), asyncio.run(clean_evaluations())
    for run in (*runs, *evaluations):
        for line in _lines(run):
            print(plain(f"{run.run_id}: {line}"))
    freed = sum(sum(run.freed.values()) for run in (*runs, *evaluations))
    counts = {
        "run": sum(bool(run.freed) for run in runs),
        "evaluation": sum(bool(one.freed) for one in evaluations),
    }
    places = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    print(f"Freed {_size(freed)} from {places}." if freed else "Nothing was freed.")
    if any(run.failures for run in (*runs, *evaluations)):
        raise typer.Exit(1)


def _lines(run: "Cleaned") -> Iterator[str]:
    if run.freed:
        yield f"freed {_amounts(run.freed)}."
    if run.kept and run.stage == "at work":
        yield f"kept {_amounts(run.kept)}, since it is at work. `treadle kill {run.run_id}` halts it."
    elif run.kept:
        yield (
            f"kept {_amounts(run.kept)}, which may hold work that is not committed. "
            f"`treadle resume {run.run_id}` goes on with it."
        )
    for failure in run.failures:
        yield f"could not {failure}"


def _amounts(sizes: "dict[Part, int]") -> str:
    return ", ".join(f"{_size(size)} {_PARTS[part]}" for part, size in sizes.items() if size)


def _size(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)
