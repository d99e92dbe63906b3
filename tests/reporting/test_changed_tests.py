"""Wherever a `needs_review` halt is shown, a person sees each diff and its reason, as text."""

from tests.checking import WHEN
from tests.fakes.history import completed, halt, stamped
from treadle.cli.summary import summary
from treadle.protocol import events as ev
from treadle.protocol.changed_tests import Answer, ChangedTest
from treadle.protocol.halts import Reason
from treadle.reporting.alerts.text import About, alerts_of
from treadle.reporting.markdown import render_markdown
from treadle.reporting.story import tell

CHANGE = ChangedTest(
    id="a1", path="tests/test_a.py", why="It rounds up now.", diff="-old\n+``` new", whole=True
)


def shown(change):
    (event,) = stamped([halt(Reason.NEEDS_REVIEW, test_changes=(change,))])
    (alert,) = alerts_of([event], About(goal="Round."))
    return summary(event).plain, render_markdown(event, [event]), "\n".join(alert.lines)


def test_the_summary_the_report_and_the_alert_show_the_diff_the_reason_and_the_command():
    for text in shown(CHANGE):
        assert all(part in text for part in ("-old", "+``` new", CHANGE.why, "treadle approve"))
        assert "CUT" not in text
    assert "````diff" in shown(CHANGE)[1]


def test_a_branch_that_still_holds_a_denied_change_is_not_to_be_merged():
    for approved in (True, False):
        answer = Answer(change=CHANGE.id, approved=approved, actor="ann", time=WHEN)
        in_summary, in_report, _ = shown(CHANGE.but(answer=answer))
        assert ("Do not merge" in in_summary) == ("Do not merge" in in_report) == (not approved)


def test_a_diff_that_is_cut_says_so():
    assert all("CUT" in text for text in shown(CHANGE.but(whole=False)))


def test_a_file_that_was_delivered_later_is_no_longer_listed_as_dropped():
    events = stamped(
        [ev.ChangesDropped(iter=1, paths=("a", "b")), completed(recovered=("a",)), halt(Reason.ACCEPTED)]
    )
    assert list(tell(events[-1], events).dropped) == ["b"]
