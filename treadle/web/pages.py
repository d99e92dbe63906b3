"""Renders the templates. Every value is escaped, and stripped of what would reorder or hide text."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from treadle.agents.transcripts import TurnTranscript
from treadle.client import inbox
from treadle.protocol.text import counted, one_line, plain
from treadle.reporting import phrases, tries
from treadle.reporting.attention import attention_of
from treadle.reporting.story import Story
from treadle.web import charts
from treadle.web.changes import Changes
from treadle.web.overview import need_of

_IN_BACKTICKS = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")


def _shown(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(text: str) -> Markup:
    """What stands in backticks is set as code. Nothing else in it is markup."""
    return Markup(_IN_BACKTICKS.sub(r'<code class="inline">\1</code>', str(escape(plain(text)))))


def _clock(time: datetime) -> str:
    """In this machine's time zone, which is named."""
    return f"{time.astimezone():%d %b %H:%M %Z}"


def _ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit} ago"
    return "just now"


_TEMPLATES = Environment(
    loader=PackageLoader("treadle.web"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "ago": _ago,
    "attention": attention_of,
    "clock": _clock,
    "compact": phrases.compact,
    "counted": counted,
    "cut_notice": phrases.cut_notice,
    "answered": phrases.answered,
    "diff_cut_notice": phrases.diff_cut_notice,
    "duration": phrases.duration,
    "ending": phrases.ending,
    "how_it_went": phrases.how_it_went,
    "money": phrases.money,
    "need": need_of,
    "next_command": phrases.next_command,
    "number": phrases.number,
    "numbered": lambda items: list(enumerate(items, 1)),
    "one_line": one_line,
    "prose": _prose,
    "stop": inbox.stop_of,
    "wish": phrases.wish,
    "work_beyond_the_branch": phrases.work_beyond_the_branch,
    "headline": phrases.headline_of,
}
_TEMPLATES.tests |= {"dismissable": inbox.can_be_dismissed, "dismissed": inbox.is_dismissed}
_TEMPLATES.globals |= {"frame": charts, "HOLDOUT": phrases.HOLDOUT}
_TEMPLATES.globals |= {
    "TRY_HEADINGS": tries.HEADINGS,
    "WITHOUT_HOLDOUTS": tries.WITHOUT_HOLDOUTS,
    "try_row": tries.row_of,
}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def render_report(
    story: Story, changes: Changes | None = None, turns: Mapping[int, Sequence[TurnTranscript]] = {}
) -> str:
    """The report of one run: a single file that needs no script and no network."""
    values = {"charts": charts.charts_of(story), "changes": changes, "turns": turns}
    return render("report.html", story=story, live=False, **values)
