"""The file in which an outside agent hands off. The agent wrote it, so nothing about it is trusted."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from treadle.process.untrusted_files import read_untrusted
from treadle.protocol.ending import Ending, How
from treadle.protocol.handoff import Handoff
from treadle.protocol.value import Value
from treadle.storage.secrets import safe_line, safe_text

_LIMIT = 64 * 1024
_LISTS = ("questions", "test_changes", "tasks", "assumptions", "checks", "remember", "forget")
_EXAMPLE = '{"status": "done", "summary": "…"}'


class BadHandoff(Exception):
    def __init__(self, problem: str) -> None:
        super().__init__(f"$TREADLE_HANDOFF_FILE {safe_line(problem, 200)}. Write, for example, {_EXAMPLE}.")


class HandoffFile(Value):
    handoff: Handoff | None = None
    limit: Ending | None = None
    """Set when the agent reports that its plan is used up."""


class _Status(Value):
    status: Literal["done", "continue", "blocked", "usage_limit"]
    until: datetime | None


def usage_limit(detail: str, until: datetime | None) -> Ending:
    """A limit with no known end is tried again later."""
    until = until or datetime.now(UTC) + timedelta(minutes=15)
    detail = safe_line(detail) or "The agent's usage limit is reached."
    return Ending(how=How.USAGE_LIMIT, detail=detail, until=until.replace(tzinfo=until.tzinfo or UTC))


def read_handoff(path: Path, within: Path) -> HandoffFile:
    if not os.path.lexists(path):
        return HandoffFile()
    content = read_untrusted(path, within, _LIMIT)
    if content is None:
        raise BadHandoff(f"is not a regular file of at most {_LIMIT // 1024} KB")
    if not content.strip():
        return HandoffFile()
    try:
        fields = tidied(json.loads(content, strict=False))
    except (ValueError, RecursionError) as error:
        raise BadHandoff(f"is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise BadHandoff("does not hold a JSON object")
    fields |= {key: [fields[key]] for key in _LISTS if isinstance(fields.get(key), str | dict | int)}
    if isinstance(lessons := fields.get("remember"), list):
        # A fact without its file is only left out, and costs the turn nothing.
        fields["remember"] = [{"fact": one} if isinstance(one, str) else one for one in lessons]
    status = str(fields.get("status", "continue")).strip().lower()
    limited = status == "usage_limit"
    try:
        said = _Status.model_validate({"status": status, "until": fields.get("until") if limited else None})
        handoff = Handoff.model_validate(fields | {"status": "continue" if limited else said.status})
    except ValidationError as error:
        first = error.errors()[0]
        raise BadHandoff(f"has a bad `{'.'.join(map(str, first['loc']))}`: {first['msg']}") from None
    return HandoffFile(handoff=handoff, limit=usage_limit(handoff.summary, said.until) if limited else None)


def tidied(value: Any) -> Any:
    """Keys in lower case, a null the same as no key, and text that is safe to show."""
    match value:
        case dict():
            return {name.strip().lower(): tidied(item) for name, item in value.items() if item is not None}
        case list():
            return [tidied(item) for item in value]
        case str():
            return safe_text(value, _LIMIT)
    return value
