"""A PDF's bytes say nothing of its tokens, so the provider is asked to count each one, which is free."""

import httpx2

from treadle.agents.models.api import Json, object_in
from treadle.agents.models.messages import CountedDocument
from treadle.agents.models.upstream import Upstream

# Anthropic calls its count an estimate, which may differ by a little.
_MARGIN = 1.25
_IN_ITS_PLACE = (
    "[treadle left this PDF out, since the provider would not count its tokens. "
    "Extract its text with a command, such as `pdftotext FILE -`.]"
)


class Documents:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        # A failure is kept too: the earlier part of a conversation must not change from call to call.
        self._tokens: dict[tuple[str, int], int | None] = {}

    async def bound_all_in(self, request: Json) -> None:
        """Each PDF gains its count, or gives way to a note, so that the agent can go on without it."""
        for message in request["messages"]:
            await self._bound_each(request["model"], message["content"])

    async def _bound_each(self, model: str, content: object) -> None:
        if not isinstance(content, list):
            return
        for index, block in enumerate(content):
            match block:
                case {"type": "tool_result", "content": inner}:
                    await self._bound_each(model, inner)
                case {"type": "document", "source": {"type": "base64", "data": str(data)}}:
                    key = model, hash(data)
                    if key not in self._tokens:
                        self._tokens.setdefault(key, await self._count(model, block["source"]))
                    tokens = self._tokens[key]
                    content[index] = CountedDocument(block, tokens) if tokens else _note_for(block)

    async def _count(self, model: str, source: Json) -> int | None:
        # At its dearest: citations add to a document's tokens.
        document = {"type": "document", "source": source, "citations": {"enabled": True}}
        try:
            response = await self._upstream.count_tokens(model, [document])
        except (httpx2.HTTPError, httpx2.InvalidURL):
            return None
        counts = object_in(response.content) if response.is_success else {}
        tokens = counts.get("input_tokens", counts.get("inputTokens"))
        return int(tokens * _MARGIN) if isinstance(tokens, int) and tokens > 0 else None


def _note_for(block: Json) -> Json:
    kept = {name: value for name, value in block.items() if name == "cache_control"}
    return {"type": "text", "text": _IN_ITS_PLACE, **kept}
