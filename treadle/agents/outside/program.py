"""What every kind of outside agent has in common. A row of `kinds.py` names each subclass."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from treadle.agents.gateway.server import Gateway
from treadle.agents.outside.products import Product
from treadle.agents.outside.trace import Trace
from treadle.agents.session import Session
from treadle.process.spawn import Finished
from treadle.protocol.ending import Ending, How
from treadle.protocol.text import last_lines
from treadle.storage.secrets import safe_line

Start = Callable[[bytes | AsyncIterable[bytes], float], Coroutine[None, None, Finished]]
"""Runs the program with this standard input, for at most so many seconds."""


@dataclass(frozen=True)
class Invocation:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    hosts: tuple[str, ...] = ()


class Program(ABC):
    """One attempt at one iteration."""

    product: ClassVar[Product | None] = None
    has_file_tools: ClassVar[bool] = True
    """Those cannot look a variable up, so the prompt gives the handoff's path."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.agent = session.assignment.agent
        session.copy.box.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.own_scratch = Path(tempfile.mkdtemp(prefix="treadle-", dir=session.copy.box.scratch))
        """A new folder that the program can write, outside the working copy."""
        self.handoff_file = self.own_scratch / "handoff.json"
        self.trace = Trace(session, attempt=self.own_scratch.name)
        self.reported: Ending | None = None
        """How the program itself says that it ended."""
        self.is_confined = True
        """Whether it runs in a sandbox of treadle's. Known by the time of `invocation`."""

    @property
    def has_newer_sign_in(self) -> bool:
        """Its sign-in was refused, and the user's own has changed since it was copied."""
        return False

    @property
    def prompt(self) -> str:
        text = self.session.assignment.prompt.text
        return f"{text}\n\nTREADLE_HANDOFF_FILE is {self.handoff_file}" if self.has_file_tools else text

    @abstractmethod
    def invocation(self, gateway: Gateway | None) -> Invocation:
        """There is no gateway with `auth: login`."""

    async def run(self, start: Start) -> Finished:
        return await start(self.prompt.encode(errors="replace"), self.session.seconds_left)

    @abstractmethod
    def read(self, line: str) -> None:
        """Take in a line of standard output, as it comes."""

    @abstractmethod
    def look(self) -> None:
        """Called many times a second while the program runs."""

    @abstractmethod
    def ending(self, finished: Finished | None) -> Ending:
        """What the program made of the iteration. `finished` is None when treadle stopped it."""


def failure(finished: Finished) -> Ending:
    detail = f"The agent exited with {finished.exit_code}: {last_lines(finished.output, 300)}"
    return Ending(how=How.ERRORED, detail=safe_line(f"{detail.removesuffix(': ')} {finished.hint}", 600))
