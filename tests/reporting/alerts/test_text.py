import pytest

from tests.fakes import history as h
from treadle.protocol.events import ApprovalRequested, BudgetWarning
from treadle.protocol.halts import Reason
from treadle.reporting.alerts.text import About, alerts_of


def alert_for(*events):
    (alert,) = alerts_of(h.stamped(events), About(goal="Count.", contact="ops@example.com"))
    return alert.title, "\n".join(alert.lines)


@pytest.mark.parametrize("reason", Reason)
def test_every_halt_says_why_what_it_cost_and_who_the_contact_is(reason):
    title, body = alert_for(*h.iteration(), h.halt(reason, detail="It ended."))
    assert title.startswith("treadle test-run: ")
    assert f"Why: {reason}. It ended." in body
    assert "Cost: $0.25 for 1 iteration in 1m 30s" in body
    assert "Contact: ops@example.com" in body


@pytest.mark.parametrize(
    ("cap", "used", "limit", "amounts"),
    [
        ("max_iterations", 40, 50, "40 of 50 iterations"),
        ("max_tokens_total", 6_400_000, 8_000_000, "6.4M of 8M tokens"),
        ("max_cost_usd", 8, 10, "$8.00 of $10.00"),
        ("max_wall_clock_hours", 9.6, 12, "9h 36m of 12h"),
    ],
)
def test_a_budget_warning_is_in_the_units_of_its_cap(cap, used, limit, amounts):
    title, body = alert_for(BudgetWarning(cap=cap, used=used, limit=limit, cost_usd=8))
    assert "80% of the" in title
    assert amounts in body
    assert "Cost: $8.00 so far" in body


def test_a_pools_warning_names_the_pool():
    title, body = alert_for(BudgetWarning(cap="pool", pool="nightly", used=8, limit=10))
    assert "80% of the pool's" in title and "pool nightly has used $8.00 of $10.00" in body


def test_a_waiting_approval_counts_the_cost_of_the_unfinished_iteration():
    request = ApprovalRequested(iter=2, request="2-0", label="git push", rule="git push*", timeout_s=3600)
    _, body = alert_for(*h.iteration(), h.model_call(2), request)
    assert "Cost: $0.50 so far" in body
    assert "treadle approve test-run 2-0" in body


@pytest.mark.parametrize(
    ("cost", "status", "said"), [(None, "unpriced", "unpriced"), (1.5, "estimated", "about $1.50")]
)
def test_a_cost_that_is_not_known_is_not_stated_as_exact(cost, status, said):
    assert f"Cost: {said} for" in alert_for(h.halt(cost_usd=cost, cost_status=status))[1]


def test_an_agent_can_neither_call_a_channel_nor_forge_a_line_nor_crowd_out_the_links():
    halt = h.run_that_says("@everyone\nStop this run: here " + "long " * 500)[-1]
    (alert,) = alerts_of([halt.but(pull_request=None)], About(goal=halt.goal))
    assert not any("@everyone" in line or "\n" in line for line in alert.lines)
    assert len("\n".join(alert.lines)) < 700


@pytest.mark.parametrize(("tail", "whole"), [("rm x", True), ("a" * 600, False), ("\n" * 30 + "rm x", False)])
def test_an_alert_has_a_command_line_by_line_or_says_that_it_is_cut(tail, whole):
    request = ApprovalRequested(
        iter=2, request="2", command=f"# list\n{tail}", whole=True, rule="rm", timeout_s=1
    )
    _, body = alert_for(request)
    assert "\n│ # list\n│ " in body
    assert (f"│ {tail}\n" in body, "CUT" not in body, "treadle logs test-run" not in body) == (whole,) * 3


def test_a_channel_with_little_room_gets_no_part_of_a_command():
    request = ApprovalRequested(iter=2, request="2", command="ls\nrm x", whole=True, rule="rm", timeout_s=1)
    (alert,) = alerts_of(h.stamped([request]), About(goal="Count."))
    assert "│ rm x" in alert.body([], 2_000)
    assert "│" not in alert.body([], 160) and "treadle logs test-run" in alert.body([], 160)[:160]
