"""treadle puts a Messages stream together itself, so it is held to what Anthropic's SDK makes of one."""

import anthropic
import pytest

from tests.fakes.messages import FakeMessages, Reply, bash, say, stopping, think, tool
from treadle.agents.builtin.dialects.messages import MessagesDialect
from treadle.agents.builtin.dialects.streaming import send
from treadle.agents.builtin.record import Answer
from treadle.agents.models.api import Reading
from treadle.prd.schema import Agent

BODY = {"model": "claude-sonnet-5-5", "max_tokens": 999, "messages": [{"role": "user", "content": "Go."}]}
SEALED = Reply(({"type": "redacted_thinking", "data": "c2VhbGVk"},))
REPLIES = {
    "every kind of block": think("Hm, “é”.")
    + SEALED
    + say("Two calls 😀.")
    + bash('echo "a\\b"\n')
    + tool("t"),
    "nested input": tool("edit", lines=[1, 2.5, None], where={"path": "ü.py", "all": True}),
    "an input cut in a string": stopping(tool("edit", path="a.py", text="x" * 99), "max_tokens"),
    "an input cut in a list": stopping(tool("edit", lines=list(range(99))), "max_tokens"),
}


@pytest.mark.parametrize("name", REPLIES)
async def test_the_answer_is_the_one_that_the_sdk_reads(name, monkeypatch):
    def without_ids(blocks):
        return [block.model_dump(exclude={"id"}) for block in blocks]

    with FakeMessages(lambda request: REPLIES[name]) as fake:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url)
        ours = await send(MessagesDialect(), Agent(), BODY | {"stream": True}, Reading())
        with anthropic.Anthropic() as client, client.messages.stream(**BODY) as stream:
            message = stream.get_final_message()

    theirs = Answer(blocks=[block.to_dict() for block in message.content], stop_reason=message.stop_reason)
    assert len(ours.blocks) == len(REPLIES[name].blocks)
    assert (without_ids(ours.blocks), ours.stop_reason) == (without_ids(theirs.blocks), theirs.stop_reason)


def test_a_garbled_event_spoils_the_answer_instead_of_leaving_a_hole_in_it():
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    assert MessagesDialect().answer([start, end]).stop_reason == "end_turn"
    with pytest.raises(LookupError):
        MessagesDialect().answer([start, {}, end])
