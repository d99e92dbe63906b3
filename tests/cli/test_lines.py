"""What the lines of a run and its status say."""

from typing import get_args

import pytest

from tests.core.judging import NOW, state_of
from tests.fakes import history as h
from treadle.cli import lines
from treadle.cli.summary import summary
from treadle.cli.view import View
from treadle.prd.schema import Prd
from treadle.protocol import events as e
from treadle.protocol.standing import CheckScore, Standing


def test_a_status_counts_skipped_tests_as_the_halt_does():
    prd = Prd.model_validate({"goal": "Add it.", "acceptance_criteria": ["true"]})
    checks = (CheckScore(name="tests", passed=True, skipped=69), CheckScore(name="lint", passed=True))
    status = state_of(prd, Standing(checks=checks)).status(NOW)
    assert status.skipped == {"tests": 69}
    assert "  skipped  69 tests of the check 'tests'\n" in summary(status).plain


@pytest.mark.parametrize(
    ("task_id", "line"),
    [("add-a-flag", "Task is claimed: Add a flag"), ("T001", "Task T001 is claimed: Add a flag")],
)
def test_a_task_is_named_by_its_id_only_where_that_is_not_its_title_again(task_id, line):
    event = e.TaskChanged(iter=1, task_id=task_id, title="Add a flag", status="claimed")
    assert lines.headline(event).plain.strip() == line


@pytest.mark.parametrize("action", get_args(e.Intervention.model_fields["action"].annotation))
def test_what_a_person_did_is_told_in_the_past_tense(action):
    event = e.Intervention(action=action, actor="ada", text="why")
    assert (lines.headline(event) or lines.step_line(event)).plain.endswith("ed by ada: why")


def test_the_log_shows_a_call_once_unless_its_end_says_more(capsys):
    view = View(as_json=False, steps=True)
    for failed in (False, False, True):
        view.show(e.Step(time=NOW, iter=1, text="$ ls"))
        view.show(e.ToolCall(time=NOW, iter=1, tool="bash", label="$ ls", gate="allowed", failed=failed))
    shown = [line.split(maxsplit=1)[1] for line in capsys.readouterr().out.splitlines()]
    assert shown == ["$ ls", "$ ls", "$ ls", "$ ls (failed)"]


def test_the_columns_of_tries_line_up_whatever_their_measures():
    tries = tuple(
        e.Try(number=number, agent="command", ending="finished", checks=1, measure=measure, cost_usd=0)
        for number, measure in enumerate((0.5, 0.063936, None), 1)
    )
    _, *rows = lines.headline(h.completed(tries=tries)).plain.splitlines()
    assert len(rows) == 3 and len({row.index("$") for row in rows}) == 1
