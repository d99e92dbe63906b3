import asyncio
from datetime import UTC, datetime

from tests.process.boxes import at, box_in, mode_for
from tests.support import wait_for
from treadle.process.quiet import alone, seconds_paused
from treadle.process.spawn import Command, shell, spawn


@at("bubblewrap")
async def test_other_commands_wait_for_the_one_that_is_alone_and_lose_no_time(folder, level):
    box, start, has_the_machine = box_in(folder, mode_for(level)), datetime.now(UTC), asyncio.Event()

    def run(script, timeout=60):
        return spawn(folder, box, Command(shell(script), timeout))

    async def late():
        await has_the_machine.wait()
        return await run("echo late >> log")

    early = "touch began; until test -e go; do sleep 0.02; done; echo early >> log"
    others = asyncio.gather(run(early, timeout=2), late())
    await asyncio.to_thread(wait_for, (box.root / "began").exists)
    async with alone(folder):
        has_the_machine.set()
        # Longer than the first command may take.
        await run("touch go; sleep 2.2; echo alone >> log")

    assert [finished.exit_code for finished in await others] == [0, 0]
    assert (box.root / "log").read_text().split()[0] == "alone"
    assert 2.2 < seconds_paused(folder, start) < (datetime.now(UTC) - start).total_seconds()
