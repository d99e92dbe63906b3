"""Ctrl-C and SIGTERM, for a command that hosts runs: the first stops them, and the second leaves at once."""

import asyncio
import os
import signal
from collections.abc import Callable

from treadle.protocol.halts import EXIT_CODES, Reason


def on_interrupt(stop: Callable[[str], object], close_view: Callable[[], object]) -> None:
    heard: list[str] = []

    def interrupt(why: str) -> None:
        if heard:
            # The stop markers hold, and every process dies with this one.
            close_view()
            os._exit(EXIT_CODES[Reason.KILLED])
        heard.append(why)
        stop(why)

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, interrupt, "Interrupted with Ctrl-C.")
    loop.add_signal_handler(signal.SIGTERM, interrupt, "Ended by SIGTERM.")
