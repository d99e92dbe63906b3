"""`attempts` in a PRD, on a task and on a rung, and which agents it comes to."""

import pytest

from tests.prd.writing import load, load_tasks, refusal
from treadle.agents.preflight import agents_to_run
from treadle.core import ladder
from treadle.prd.loader import pack, unpack
from treadle.protocol.standing import FINISH, Standing

KEYS = """
agent: {model: cheap}
attempts: [{model: a}, {model: b}]
escalation: {agents: [{attempts: " 3 "}, {model: dear}, {model: last, attempts: 1}]}
tasks:
  - plain
  - {title: own, agent: {model: own}}
  - {title: once, attempts: 1}
  - {title: listed, attempts: [{model: c}]}
"""


@pytest.mark.parametrize(
    ("task", "rung", "models"),
    [
        (FINISH, 0, "a b"),
        (0, 0, "a b"),
        (1, 0, "own own"),
        (2, 0, "cheap"),
        (3, 0, "c"),
        (0, 1, "cheap cheap cheap"),
        (1, 1, "own own own"),
        (1, 2, "dear dear dear"),
        (0, 3, "last"),
    ],
)
def test_a_task_outranks_the_prd_and_a_rung_outranks_both_once_frozen_too(tmp_path, task, rung, models):
    prd = unpack(pack(load(tmp_path, KEYS))).prd
    workers = ladder.workers_for(prd, Standing().with_effort(task, rung=rung), task)
    assert [agent.model for agent in workers] == models.split()


def test_every_agent_of_a_try_is_checked_beforehand_and_a_rung_of_tries_adds_none(tmp_path):
    named = {agent.model: where for agent, where in agents_to_run(load(tmp_path, KEYS).prd).items()}
    assert named.keys() == {"cheap", "a", "b", "dear", "last", "own", "c"}
    assert (named["b"], named["c"]) == ("`attempts[2]`", "`attempts[1]` of task listed")


def test_a_failing_provider_is_left_for_the_next_rung_that_names_an_agent(tmp_path):
    prd = load(tmp_path, KEYS).prd
    assert ladder.stand_in(prd, Standing(), 0) == 2
    assert ladder.agent_for(prd, ladder.leave_provider(prd, Standing(), 0, 2), 2).model == "dear"
    assert (
        ladder.stand_in(load(tmp_path, "escalation: {agents: [{attempts: 3}]}").prd, Standing(), FINISH)
        is None
    )


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("attempts: 0", "`attempts`: must be positive"),
        ("attempts: 33", "`attempts`: must be at most 32"),
        ("attempts: codex", "`attempts`: 'codex' is not a whole number"),
        ("attempts: []", "`attempts`: list from 1 to 32 agents"),
        ("attempts: [codex, {modle: x}]", "unknown key `attempts[2].modle`. Did you mean `model`?"),
        ("tasks: [{title: a, attempts: [acp]}]", "`tasks[1].attempts[1]`: `kind: acp` needs a `command`"),
        ("escalation: {agents: [{same_agent: yes, model: x}]}", "this rung names an agent too"),
    ],
)
def test_a_mistake_is_named_once(tmp_path, keys, said):
    message = refusal(load, tmp_path, keys)
    assert said in message and "\n" not in message


def test_only_a_parallel_that_was_written_bounds_tries(tmp_path):
    assert not load(tmp_path, "attempts: 3").bounds_tries
    assert load(tmp_path, "attempts: 3\nparallel: 1").bounds_tries
    assert load(tmp_path, "attempts: 3\nparallel: 2").warnings == ()


@pytest.mark.parametrize(
    ("kept", "note"),
    [("3", "Attempts: 3"), ("40", "Attempts: 40"), ("[{model: opus}]", "Attempts:\n- model: opus")],
)
def test_attempts_in_a_task_file_are_another_tools_record_and_buy_no_tries(tmp_path, kept, note):
    prd = load_tasks(tmp_path, "tasks.yaml", f"tasks:\n- {{title: a, attempts: {kept}}}\n").prd
    assert (prd.most_tries, prd.tasks[0].description) == (1, note)
