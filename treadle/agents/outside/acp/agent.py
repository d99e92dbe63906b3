"""One turn of an ACP agent: a new process, a new session and a prompt."""

import asyncio
import logging
import math
from typing import Any, cast

from acp import PROTOCOL_VERSION, RequestError
from acp.client.connection import ClientSideConnection
from acp.schema import (
    SessionConfigOptionSelect,
    SessionConfigSelectGroup,
    TextContentBlock,
)
from pydantic import ValidationError

from treadle.agents.gateway.server import Gateway
from treadle.agents.outside.acp.client import Client
from treadle.agents.outside.command import command_line
from treadle.agents.outside.program import Invocation, Program, Start, failure
from treadle.agents.session import CutShort, Session
from treadle.process.dialogue import Dialogue
from treadle.process.spawn import Finished
from treadle.protocol.ending import OUT_OF_TIME, Ending, How
from treadle.protocol.events import Notice
from treadle.storage.event_log import emit
from treadle.storage.secrets import safe_line

_SECONDS_TO_START = 120
_SECONDS_TO_EXIT = 1
_MOST_EXPLANATIONS = 10
_SIGN_IN_REQUIRED = RequestError.auth_required().code
_HOW_TO_SERVE = "`command` must start the agent as an ACP server, as `opencode acp` does."
_ENDINGS = {
    "end_turn": Ending(how=How.FINISHED),
    "max_tokens": Ending(how=How.LIMIT, detail="The agent stopped at its own limit on tokens."),
    "max_turn_requests": Ending(how=How.LIMIT, detail="The agent stopped at its own limit on steps."),
    "refusal": Ending(how=How.ERRORED, detail="The agent refused to go on."),
    "cancelled": Ending(how=How.ERRORED, detail="The agent cancelled its own turn."),
}

# The SDK logs whatever it cannot read, unmasked, such as an update of a kind that is newer than itself.
logging.getLogger("acp").setLevel(logging.CRITICAL)


class AcpAgent(Program):
    """It leaves `reported` unset: some agents end their turn as usual after their provider has failed."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._dialogue = Dialogue()
        self._client = Client(self.trace, self.handoff_file)
        self._ending: Ending | None = None

    def invocation(self, gateway: Gateway | None) -> Invocation:
        return command_line(self.session)

    async def run(self, start: Start) -> Finished:
        # `look` keeps the time, which stands still while a person decides.
        process = asyncio.create_task(start(self._dialogue.stdin(), math.inf))
        connection = ClientSideConnection(cast(Any, self._client), self._dialogue)
        process.add_done_callback(lambda _: self._dialogue.hang_up())
        try:
            self._ending = await self._ending_of(connection)
            await connection.close()
            await asyncio.wait([process], timeout=_SECONDS_TO_EXIT)
            return process.result() if process.done() else Finished(0, "", 0)
        finally:
            process.cancel()
            await asyncio.gather(process, connection.close(), return_exceptions=True)

    def read(self, line: str) -> None:
        self._dialogue.hear(line)

    def look(self) -> None:
        if self.session.seconds_left <= 0 and self._ending is None:
            raise CutShort(OUT_OF_TIME)

    def ending(self, finished: Finished | None) -> Ending:
        self._client.end_speech()
        if self._ending or finished is None:
            return self._ending or Ending(how=How.STOPPED)
        exited = failure(Dialogue.without_messages(finished))
        advice = "It had not ended its turn." if self._dialogue.has_spoken else _HOW_TO_SERVE
        return exited.but(detail=f"{exited.detail.removesuffix('.')}. {advice}")

    async def _ending_of(self, connection: ClientSideConnection) -> Ending | None:
        """None if the process ended first."""
        try:
            async with asyncio.timeout(_SECONDS_TO_START):
                session_id = await self._open(connection)
            return await self._take_turn(connection, session_id)
        except ConnectionError:
            return None
        except TimeoutError:
            return _errored(f"The agent opened no session in {_SECONDS_TO_START} s. {_HOW_TO_SERVE}")
        except ValidationError as error:
            return _errored(f"The agent's answer is not valid ACP: {error}")
        except RequestError as error:
            said = f"{error} {error.data or ''}"
            if error.code == _SIGN_IN_REQUIRED:
                detail = f"The agent wants a sign-in. Point it at the gateway in `command`. It says: {said}"
                return Ending(how=How.PROVIDER_REFUSED, detail=safe_line(detail))
            return _errored(f"The agent failed: {said}")

    async def _open(self, connection: ClientSideConnection) -> str:
        version = (await connection.initialize(PROTOCOL_VERSION)).protocol_version
        if version != PROTOCOL_VERSION:
            raise CutShort(
                _errored(f"The agent speaks version {version} of ACP, and treadle {PROTOCOL_VERSION}.")
            )
        box = self.session.box
        opened = await connection.new_session(box.seen(str(box.start)))
        settings = opened.config_options or []
        # The model comes first, since it decides which efforts there are.
        for category, wanted in (("model", self.session.model), ("thought_level", self.agent.effort)):
            setting = next((one for one in settings if one.category == category), None)
            if wanted and isinstance(setting, SessionConfigOptionSelect):
                value = self._value_for(setting, wanted)
                if value != setting.current_value:
                    changed = await connection.set_config_option(setting.id, opened.session_id, value)
                    settings = changed.config_options
        return opened.session_id

    def _value_for(self, setting: SessionConfigOptionSelect, wanted: str) -> str:
        """An agent may put its provider before a model's name, as in `anthropic/claude-sonnet-5-5`."""
        groups = (
            one.options if isinstance(one, SessionConfigSelectGroup) else [one] for one in setting.options
        )
        for value in (setting.current_value, *(option.value for group in groups for option in group)):
            if wanted in (value, value.partition("/")[2]):
                return value
        text = safe_line(f"The agent does not offer {wanted}, and uses {setting.current_value}.")
        emit(self.session.folder, f"acp/not-offered/{wanted}", Notice(text=text))
        return setting.current_value

    async def _take_turn(self, connection: ClientSideConnection, session_id: str) -> Ending:
        """Most agents stop at a denial, to hear why. They are told, and go on in the same context."""
        prompt, refusals = self.prompt, self._client.refusals
        for _ in range(1 + _MOST_EXPLANATIONS):
            answer = await connection.prompt(session_id, [TextContentBlock(type="text", text=prompt)])
            self._client.end_speech()
            if not refusals or answer.stop_reason not in ("end_turn", "cancelled"):
                break
            # A prompt that began with a path would be taken for a slash command.
            prompt = "\n- ".join(["About the calls that were rejected:", *refusals])
            self.trace.keep("user", prompt)
            refusals.clear()
        return _ENDINGS[answer.stop_reason]


def _errored(detail: str) -> Ending:
    return Ending(how=How.ERRORED, detail=safe_line(detail, 600))
