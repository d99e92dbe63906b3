import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.fakes import history as h
from treadle.core.plan import TaskLine
from treadle.protocol.halts import Reason
from treadle.protocol.status import Status
from treadle.reporting.markdown import render_markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = [
    "<b>",
    "</td>",
    "<!--",
    "![a](b)",
    "[a]: b",
    "`",
    "```",
    "*",
    "**",
    "_",
    "__",
    "~~",
    "|",
    "\\",
    "&amp;",
]
MARKUP += ["# ", "- ", "+ ", "> ", "1. ", "2)", "---", "===", "    ", "\n", "\n\n", " ", "a", "#"]


def report_saying(text):
    events = h.run_that_says(text)
    return render_markdown(events[-1], events, [TaskLine(id=text, title=text, status="set_aside")])


def structure(markdown):
    tokens = PARSER.parse(markdown)
    inline = [child for token in tokens for child in token.children or []]
    return [token.type for token in tokens], [child.type for child in inline if child.type != "text"]


PLAIN = structure(report_saying("plain"))


def test_the_report_opens_with_the_verdict_and_holds_every_part():
    events = h.whole_run(3, Reason.COST_CAP)
    report = render_markdown(events[-1], events, [TaskLine(id="t1", title="Parse dates", status="claimed")])
    assert report.startswith("# Out of money: Make the importer pass.\n")
    for part in [
        "| Cost | $0.75 of $10.00",
        "`treadle resume test-run --max-cost-usd N`",
        "| pytest -q | **fails** | failed |",
        "| t1 | Parse dates | claimed |",
        "1 file changed, +3 -1",
        "| 3 | progress | 3 | $0.25 | 1m | Did step 3. |",
    ]:
        assert part in report
    measure = "| Measure | 0 → 3 (higher is better) ▁▃▆█ |"
    assert measure not in report and measure in render_markdown(events[-1], events)


@given(st.lists(st.sampled_from(MARKUP), min_size=1, max_size=6).map("".join).filter(str.strip))
@settings(max_examples=60)
@example("1.")
@example("2) a")
def test_no_text_changes_the_structure_of_the_report(text):
    report = report_saying(text)
    assert structure(report) == PLAIN
    shown = [child.content for token in PARSER.parse(report) for child in token.children or []]
    assert " ".join(text.split()) in [part.replace("\N{ZERO WIDTH SPACE}", "") for part in shown]


@pytest.mark.parametrize("live", ["@octocat", "#12", "GH-12", "https://a.example", "www.a.example", ":+1:"])
def test_github_finds_no_mention_issue_link_or_emoji_in_an_agents_text(live):
    assert live not in PARSER.render(report_saying(f"Fixes {live} now"))


def test_the_largest_run_fits_a_pull_request_and_says_what_it_left_out():
    events = h.whole_run(2500)
    tasks = [TaskLine(id=str(n), title="日本語 *title* " * 30, status="verified") for n in range(1999)]
    tasks.append(TaskLine(id="last", title="The stuck one", status="set_aside"))
    report = render_markdown(events[-1], events, tasks)
    assert len(report) < 65_536
    assert "The stuck one" in report
    assert "Did step 2500." in report
    shown = len(re.findall(r"\| progress \|", report))
    assert f"…and {2500 - shown:,} more." in report


def test_a_run_with_no_events_has_a_report():
    assert render_markdown(Status(loop_id="new", state="waiting"), []).startswith("# Waiting: new")
