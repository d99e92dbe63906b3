"""`kind: command`: any shell command is the agent."""

import shlex
import time
from collections import deque

from treadle.agents.gateway.server import Gateway
from treadle.agents.outside.program import Invocation, Program, failure
from treadle.agents.session import Session
from treadle.process.spawn import Finished, shell
from treadle.protocol.ending import Ending, How
from treadle.protocol.text import last_lines, plain
from treadle.storage.secrets import redact

_SECONDS_BETWEEN_STEPS = 1
_LONGEST_LINE = 10_000
_KEPT_OUTPUT = 30_000
# No longer than a summary is shown, which would cut off its end.
_LAST_WORDS = 500


def command_line(session: Session, first: str = "") -> Invocation:
    agent = session.assignment.agent
    script = f"{(agent.command or '').rstrip()} {shlex.join(agent.args)}".rstrip()
    argv = shell(first + script, strict=False)
    chosen = {"TREADLE_MODEL": session.model, "TREADLE_EFFORT": agent.effort}
    return Invocation(argv, {name: value for name, value in chosen.items() if value})


class CommandAgent(Program):
    has_file_tools = False

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._lines: deque[str] = deque(maxlen=300)
        # A command may print nothing for an hour.
        self._unshown = "The agent's command is running"
        self._shown_at = time.monotonic()

    def invocation(self, gateway: Gateway | None) -> Invocation:
        # One stream keeps the order of its output, and lets both show live.
        return command_line(self.session, first="exec 2>&1; ")

    def read(self, line: str) -> None:
        if line and not line.isspace():
            self._unshown = line[:_LONGEST_LINE]
            self._lines.append(self._unshown)

    def look(self) -> None:
        if self._unshown and time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_STEPS:
            self.trace.step(self._unshown)
            self.trace.so_far = self._latest_output()
            self._unshown, self._shown_at = "", time.monotonic()

    def ending(self, finished: Finished | None) -> Ending:
        output = finished.output if finished else self._latest_output()
        if output.strip():
            self.trace.keep("agent", output, _KEPT_OUTPUT)
        self.trace.last_words = last_lines(output, _LAST_WORDS)
        return failure(finished) if finished and finished.exit_code else Ending(how=How.FINISHED)

    def _latest_output(self) -> str:
        return redact(plain("\n".join(self._lines)[-2 * _KEPT_OUTPUT :]))[-_KEPT_OUTPUT:]
