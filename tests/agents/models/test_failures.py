import pytest

from treadle.agents.models.failures import refusal
from treadle.agents.models.providers import OPENAI
from treadle.prd.schema import Agent


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"error": {"message": "No such model."}}', "No such model"),
        ('[{"error": {"message": "No such model"}}\n]', "No such model"),
        ([{"error": {"message": "No such model"}}], "No such model"),
        ('{"error": "No such model"}', "No such model"),
        ('{"Message": "No such model"}', "No such model"),
        ('{"detail": "Not Found"}', "Not Found"),
        ('{"reason": "gone"}', '{"reason": "gone"}'),
        ("[proxy] No route", "[proxy] No route"),
    ],
)
def test_a_refusal_gives_the_servers_words_however_it_wraps_them(body, words):
    assert refusal(OPENAI, Agent(kind="openai"), 404, body).cause == f"The provider answered 404: {words}."
