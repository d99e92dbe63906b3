import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fakes import history as h
from treadle.core.plan import TaskLine
from treadle.protocol.events import IterStarted, Step, TaskChanged
from treadle.protocol.halts import Reason
from treadle.protocol.status import Status
from treadle.reporting.story import tell
from treadle.web import charts
from treadle.web.pages import render_report


def render_html(*account):
    return render_report(tell(*account))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(re.sub(r"<style>.*?</style>", "", html, flags=re.S))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, attrs))

    def handle_data(self, data):
        self.text += data + " "


def report_saying(text):
    events = h.run_that_says(text)
    return Page(render_html(events[-1], events, [TaskLine(id=text, title=text, status="set_aside")]))


def test_the_report_leads_with_the_verdict_and_the_next_command():
    events = h.whole_run(2, Reason.COST_CAP)
    text = Page(render_html(events[-1], events)).text
    assert "Out of money Make the importer pass. Next: treadle resume test-run --max-cost-usd N" in text
    for part in [
        "Checks passing 0 of 1",
        "Cost $0.50 of $10.00",
        "importer.py",
        "Did step 2.",
        "ops@example.com",
    ]:
        assert part in text


def test_the_report_needs_nothing_from_outside():
    events = h.whole_run(3)
    html = render_html(events[-1], events)
    assert html.count("<svg") == 3
    assert not re.search(r"<script|src=|url\(|@import|href=\"(?!data:)", html)


@pytest.mark.parametrize(
    "text",
    [
        '"><script>alert(1)</script>',
        "</title><img src=x onerror=alert(1)>",
        "javascript:alert(1)",
        "{{ 7*7 }}",
    ],
)
def test_text_from_agents_stays_text(text):
    page = report_saying(text)
    assert page.tags == report_saying("plain").tags
    assert page.text.count(text) == report_saying("WORD").text.count("WORD") > 15


def test_text_that_no_file_can_hold_or_that_reverses_the_line_is_cleaned():
    assert "abcd" in report_saying("a\ud800b\u202ec\x1b[31md").text


@pytest.mark.parametrize("state", ["running", "paused", "waiting", "orphaned", "halted"])
def test_a_run_with_no_events_has_a_report(state):
    assert "Run new" in Page(render_html(Status(loop_id="new", state=state, cost_usd=None), [])).text


def test_a_running_run_says_what_it_is_doing():
    events = h.stamped([h.started(), IterStarted(iter=1, agent="x"), Step(iter=1, text="running pytest")])
    assert "Iteration 1: running pytest" in Page(render_html(Status(loop_id="r"), events)).text


def test_the_largest_run_has_everything_in_the_file_and_little_unfolded():
    events = h.whole_run(2500)
    html = render_html(
        events[-1], events, [TaskLine(id=f"t{n}", title="Do", status="open") for n in range(2000)]
    )
    assert len(re.findall(r"Did step \d+", html)) == 2500
    assert len(re.findall(r">t\d+<", html)) == 2000
    assert re.sub(r"<details.*?</details>", "", html, flags=re.S).count('class="row') < 30
    assert len(html) < 2_000_000


def measure_chart(measures):
    events = h.stamped([h.completed(n, progress_metric=measure) for n, measure in enumerate(measures, 1)])
    return charts.charts_of(tell(h.halt(), events))[0]


@given(st.lists(st.floats(-1e100, 1e100) | st.integers(0, 5), min_size=1, max_size=8))
def test_any_measures_are_drawn_inside_the_chart(measures):
    chart = measure_chart(measures)
    assert all(charts.LEFT <= x <= charts.RIGHT and charts.TOP <= y <= charts.BOTTOM for x, y in chart.points)
    assert 2 <= len({tick.label for tick in chart.y_ticks}) == len(chart.y_ticks) <= 7


def test_a_long_chart_is_thinned_but_keeps_its_one_spike():
    chart = measure_chart([100 if n == 1234 else 0 for n in range(2500)])
    assert len(chart.points) < 300
    assert min(y for _, y in chart.points) == charts.TOP


@pytest.mark.parametrize(
    ("status", "titles"),
    [({}, ["Cost"]), ({"cost_usd": None}, ["Tokens"]), ({"cost_usd": 0, "tokens_used": 0}, [])],
)
def test_spend_is_charted_in_what_is_known_of_it(status, titles):
    found = charts.charts_of(tell(h.halt(**status), h.whole_run()))
    assert [chart.title for chart in found] == ["Measure", *titles, "Iterations"]


def test_with_tasks_only_the_verified_are_charted_unless_there_is_a_progress_number():
    events = h.whole_run(3)
    closed = {"a": "verified", "b": "claimed", "c": "verified"}
    for n, (name, status) in enumerate(closed.items(), 1):
        events.insert(-1, TaskChanged(iter=n, task_id=name, title=name, status=status))
    tasks = [TaskLine(id=name, title=name, status=status) for name, status in closed.items()]
    chart = charts.charts_of(tell(events[-1], events, tasks))[0]
    assert [label for _, _, label in chart.dots] == ["0: 0", "1: 1", "2: 1", "3: 2"]
    assert chart.caption.endswith("2 of 3 · 1 more only claimed")
    events[1] = events[1].but(progress_run="./time")
    assert charts.charts_of(tell(events[-1], events, tasks))[0].title == "Measure"
