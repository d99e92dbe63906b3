"""The user's terms for a chat agent, against the PRDs that it could write."""

import pytest
import yaml

from tests.support import make_repo
from treadle.client.delegation import Terms
from treadle.errors import TreadleError
from treadle.prd.loader import with_caps
from treadle.prd.schema import Budget
from treadle.protocol.cap_changes import CapChanges

FREE = {"model": "small", "prices": {"input": 0, "output": 0}}


@pytest.fixture
def repo(tmp_path):
    make_repo(tmp_path / "repo", {"test.sh": "false\n"})
    return tmp_path / "repo"


def write(path, **keys):
    path.write_text(yaml.safe_dump({"acceptance_criteria": ["false"], **keys}))


def terms(here, trusted=(), **caps):
    return Terms.of(here, CapChanges(pool="chat", **caps), no_pool=False, trusted=trusted)


@pytest.mark.parametrize(
    ("own", "ceiling", "asked", "cap"),
    [
        ("200", None, None, 10),
        ("none", "$25", None, 25),
        ("none", "0", "5", 0),
        ("2", "25", "20", 2),
        ("200", "25", "99", 25),
        ("200", "25", "3", 3),
    ],
)
def test_the_lowest_cap_and_the_users_pool_win(tmp_path, own, ceiling, asked, cap):
    budget = with_caps(Budget(), max_cost_usd=own, max_iterations="900", pool="other")
    allowed = terms(tmp_path, max_cost_usd=ceiling, max_iterations="7", max_wall_clock_hours="99")
    caps = allowed.caps_for(budget, CapChanges(max_cost_usd=asked))

    held = with_caps(budget, **caps.model_dump(exclude_none=True))
    assert held == budget.but(max_cost_usd=cap, max_iterations=7, pool="chat")


async def test_what_gets_around_a_cap_needs_the_users_word_from_before_the_chat(repo):
    before = terms(repo)
    for named, keys in [
        ("prices", {"agent": FREE}),
        ("prices", {"escalation": {"agents": [FREE]}}),
        ("prices", {"review": FREE}),
        ("base_url", {"agent": {"base_url": "http://model.invalid"}}),
        ("key_env", {"agent": {"key_env": "OTHER_KEY"}}),
        ("auth: login", {"agent": {"kind": "codex", "auth": "login"}}),
        ("mcp", {"agent": {"mcp": {"docs": "http://docs.invalid"}}}),
        ("sandbox: off", {"sandbox": "off"}),
        ("sandbox.network", {"sandbox": {"network": True}}),
        ("sandbox.setup_network", {"sandbox": {"setup_network": True}}),
        ("sandbox.read", {"sandbox": {"read": ["~"]}}),
        ("sandbox.write", {"sandbox": {"write": ["~"]}}),
        ("sandbox.env", {"sandbox": {"env": ["OTHER_KEY"]}}),
        ("copy", {"copy": [".env"]}),
        ("policy.allow", {"policy": {"allow": ["*"]}}),
        ("deliver: pull-request", {"deliver": "pull-request"}),
        ("holdout", {"acceptance_criteria": [{"run": "false", "holdout": ".."}]}),
    ]:
        write(repo / "prd.yaml", goal="Go.", **keys)
        write(repo / "treadle.yaml", **keys)
        for request in ("", "prd.yaml"), ("Go.", ""):
            with pytest.raises(TreadleError, match=f"sets `{named}`, which only the user may"):
                await before.prd(*request)
            assert (await terms(repo).prd(*request)).prd.goal == "Go."


async def test_trust_covers_a_prd_as_it_was_and_a_price_for_its_own_model(repo, tmp_path):
    outside = tmp_path / "prd.yaml"
    write(outside, goal="Go.", agent=FREE)
    (repo / "link.yaml").symlink_to(outside)
    with pytest.raises(TreadleError, match="outside the repository"):
        await terms(repo).prd("", "link.yaml")

    trusting = terms(repo, [outside])
    assert (await trusting.prd("", str(outside))).prd.agent.model == "small"
    write(outside, goal="Go.", agent=FREE | {"model": "large"})
    with pytest.raises(TreadleError, match="sets `prices`"):
        await trusting.prd("", str(outside))


async def test_a_holdout_is_trusted_only_with_the_users_own_command(repo):
    write(repo / "treadle.yaml", acceptance_criteria=[{"run": "false", "holdout": ".."}])
    probe = {"title": "Go.", "acceptance_criteria": [{"run": "cat $TREADLE_HOLDOUT/*", "holdout": ".."}]}
    write(repo / "prd.yaml", goal="Go.", tasks=[probe])
    with pytest.raises(TreadleError, match="sets `holdout`"):
        await terms(repo).prd("", "prd.yaml")


async def test_a_sentence_gets_the_users_caps_as_do_would(repo):
    assert (await terms(repo, max_cost_usd="25").prd("Go.", "")).prd.budget.max_cost_usd == 25
    for request in ("", " "), ("Go.", "prd.md"):
        with pytest.raises(TreadleError, match="either `goal`"):
            await terms(repo).prd(*request)
