"""The other tests lean on the fake's strictness, so its refusals are tested too."""

import httpx2
import pytest

from tests.fakes.messages import FakeMessages, bash, steps, think
from tests.support import DUMMY_KEY

USER = {"role": "user", "content": "Go. " * 2000}
MARKED = {"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}


@pytest.fixture
def post():
    headers = {"x-api-key": DUMMY_KEY, "anthropic-version": "2023-06-01"}
    with (
        FakeMessages(steps(think("Hm.") + bash("ls"))) as fake,
        httpx2.Client(base_url=fake.url, headers=headers) as client,
    ):
        base = {"model": "claude-haiku-4-5", "max_tokens": 2000, "messages": [USER]}
        yield lambda path="", **body: client.post(f"/v1/messages{path}", json=base | body).json()
        fake.rejected.clear()


def test_requests_that_the_real_api_refuses_are_refused(post):
    thought, call = post()["content"]
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": "a"}

    def following(said, told):
        return {"messages": [USER, {"role": "assistant", "content": said}, {"role": "user", "content": told}]}

    assert post(**following([thought, call], [result]))["stop_reason"] == "end_turn"
    faults = {
        "got `tool_result` ids []": following([thought, call], "No result."),
        "must come first": following([thought, call], [MARKED, result]),
        "cannot be modified": following([call], [result]),
        "Invalid signature": following([{**thought, "thinking": "Edited."}, call], [result]),
        "non-whitespace": {"system": " "},
        "maximum of 4": {"system": [MARKED] * 5},
        "must be greater than": {"thinking": {"type": "enabled", "budget_tokens": 2000}},
        "not supported": {"thinking": {"type": "adaptive"}},
    }
    for why, body in faults.items():
        assert why in post(**body)["error"]["message"]


def test_only_a_marked_and_unchanged_prefix_is_read_from_the_cache(post):
    def read(**body):
        return post(**body)["usage"]["cache_read_input_tokens"]

    marked = {"cache_control": {"type": "ephemeral"}}
    whole = post("/count_tokens")["input_tokens"]
    assert [read(), read(**marked), read(**marked), read(system="New.", **marked)] == [0, 0, whole, 0]
