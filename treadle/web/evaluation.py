"""An evaluation's page: one file that needs no script and no network."""

from dataclasses import dataclass, replace

from treadle.evaluation import phrases
from treadle.evaluation.results import AgentResult, Result
from treadle.web import charts
from treadle.web.pages import render

_TOP, _BOTTOM, HEIGHT = 14, 196, 218
_APART = 13


@dataclass(frozen=True)
class Dot:
    agent: AgentResult
    x: float
    y: float
    low: float
    high: float
    """The ends of its interval."""
    label_y: float


def render_evaluation(result: Result) -> str:
    agents = [agent for agent in result.ranked if agent.tasks and agent.cost_status != "unpriced"]
    dearest = max((agent.cost_per_run_usd for agent in agents), default=0)
    across = charts.axis([0, dearest or 1], charts.LEFT, charts.RIGHT, prefix="$")
    up = charts.axis([0, 100], _BOTTOM, _TOP)
    dots: list[Dot] = []
    for agent in agents:
        x, y = across.place(agent.cost_per_run_usd), up.place(agent.share * 100)
        low, high = (up.place(end * 100) for end in agent.solved_interval)
        # The best come first, so a label that is in the way is always above.
        label_y = max([y, *(dot.label_y + _APART for dot in dots if abs(dot.x - x) < 100)])
        dots.append(Dot(agent, x, y, low, high, label_y))
    # Those that were pushed under the axis go back up, and push the others.
    for place in reversed(range(len(dots))):
        below = (one.label_y - _APART for one in dots[place + 1 :] if abs(one.x - dots[place].x) < 100)
        dots[place] = replace(dots[place], label_y=min([dots[place].label_y, _BOTTOM, *below]))
    plot = {"dots": dots, "x_ticks": across.marks(), "y_ticks": up.marks(), "height": HEIGHT}
    return render("evaluation.html", result=result, words=phrases, plot=plot)
