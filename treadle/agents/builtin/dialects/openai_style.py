"""What Chat Completions and Responses share: a tool's input is given as text."""

import json
import uuid

from treadle.agents.builtin.record import ToolUse
from treadle.agents.models.api import Json


def tool_use(call_id: str | None, name: str, arguments: str, echo: Json) -> ToolUse:
    """Nothing holds a model to JSON here, and some servers give a call no id."""
    call = ToolUse(id=call_id or f"call_{uuid.uuid4().hex[:24]}", name=name, input={}, echo=echo)
    try:
        given = json.loads(arguments or "{}", strict=False)
        # Python also reads NaN and half a character, which no server would take back.
        json.dumps(given, ensure_ascii=False, allow_nan=False).encode()
        return ToolUse.model_validate({**dict(call), "input": given})
    except (ValueError, RecursionError):
        return call.but(garbled=arguments)


def arguments_of(call: ToolUse) -> str:
    """Never what was garbled: a server that parses the conversation would refuse all of it."""
    return json.dumps(call.input, ensure_ascii=False)
