"""Takes the `progress` number of a working copy."""

import statistics

from treadle.checks.number import read_number
from treadle.core.trim import trim
from treadle.prd.schema import Progress
from treadle.process.sandbox.box import Box
from treadle.process.spawn import Command, shell, spawn
from treadle.protocol.value import Value
from treadle.storage.folder import RunFolder
from treadle.storage.secrets import redact

_SHOWN_OUTPUT = 1_000


class Reading(Value):
    number: float | None = None
    problem: str = ""


async def read_progress(folder: RunFolder, box: Box, progress: Progress) -> Reading:
    """The median of the samples. One that gives no number spoils them all: flaky code sets no best."""
    numbers = []
    for _ in range(progress.samples):
        reading = await sample(folder, box, progress)
        if reading.number is None:
            return reading
        numbers.append(reading.number)
    return Reading(number=statistics.median(numbers))


async def sample(folder: RunFolder, box: Box, progress: Progress) -> Reading:
    last = ""

    def remember(line: str) -> None:
        nonlocal last
        last = line.rpartition("\r")[2] if line.strip() else last

    ended = await spawn(folder, box, Command(shell(progress.run), progress.timeout), remember)
    # `grep -c`, and `grep | wc -l` under pipefail, exit 1 just when nothing is left to count.
    counted_nothing = ended.exit_code == 1 and ended.output.strip() == "0"
    if ended.exit_code is None:
        why = f"ran out of its {progress.timeout:g} s"
    elif ended.exit_code and not counted_nothing:
        why = f"exited with {ended.exit_code}"
    else:
        try:
            return Reading(number=read_number(redact(last)))
        except ValueError as error:
            return Reading(problem=f"The progress command {error}.")
    said = trim(ended.output, _SHOWN_OUTPUT)
    return Reading(problem=f"The progress command {why}. {ended.hint}".strip() + (said and f"\n{said}"))
