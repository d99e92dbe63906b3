"""Renders the templates. Every value is escaped, and stripped of what would reorder or hide text."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from treadle.core.plan import TaskLine
from treadle.protocol.events import Event
from treadle.protocol.status import Status
from treadle.protocol.text import counted, one_line, plain
from treadle.reporting import phrases
from treadle.reporting.story import tell
from treadle.web import charts


def _shown(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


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
    "clock": _clock,
    "compact": phrases.compact,
    "counted": counted,
    "cut_notice": phrases.cut_notice,
    "answered": phrases.answered,
    "diff_cut_notice": phrases.diff_cut_notice,
    "duration": phrases.duration,
    "money": phrases.money,
    "next_command": phrases.next_command,
    "number": phrases.number,
    "one_line": one_line,
    "wish": phrases.wish,
    "work_beyond_the_branch": phrases.work_beyond_the_branch,
    "headline": phrases.headline_of,
}
_TEMPLATES.globals["frame"] = charts


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def render_html(status: Status, events: Iterable[Event], tasks: Sequence[TaskLine] = ()) -> str:
    """The report of one run: a single file that needs no script and no network."""
    story = tell(status, events, tasks)
    return render("report.html", story=story, charts=charts.charts_of(story), live=False)
