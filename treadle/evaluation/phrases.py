"""A result in the words that the terminal and the page share."""

from collections.abc import Iterator
from itertools import pairwise

from treadle.evaluation.estimates import CHANCE
from treadle.evaluation.results import AgentResult, Change, Grade, Result
from treadle.protocol.text import counted
from treadle.reporting.phrases import Headline, money

GRADES: dict[Grade, Headline] = {
    "solved": Headline(text="solved", tone="good"),
    "accepted_but_wrong": Headline(text="accepted but wrong", tone="bad"),
    "failed": Headline(text="not solved", tone="warn"),
    "unscored": Headline(text="not scored", tone="plain"),
}
_SHARED_CAPS = ("--max-cost-usd", "--max-tokens-total", "--max-wall-clock-hours")


def headline(result: Result) -> Headline:
    if result.reason:
        return Headline(text="Unfinished", tone="warn")
    if any(change.regressed for change in result.changes):
        return Headline(text="Regression", tone="bad")
    return Headline(text="Evaluated", tone="good")


def extent(result: Result) -> str:
    cap = "" if result.max_cost_usd is None else f" of {money(result.max_cost_usd)}"
    sizes = ((len(result.agents), "agent"), (len(result.tasks), "task"), (result.trials, "trial"))
    runs = f"{result.scored:,} of {counted(result.planned, 'run')} scored"
    words = f"{', '.join(counted(*size) for size in sizes)}: {runs}, for {money(result.cost_usd)}{cap}."
    if result.replaced_cost_usd:
        words += f" Of that, {money(result.replaced_cost_usd)} went on runs that a change has replaced."
    if unpriced := [agent.name for agent in result.agents if agent.cost_status == "unpriced"]:
        words += f" That leaves out the unpriced calls of {', '.join(unpriced)}."
    return words


def way_on(result: Result) -> str:
    """For one that is unfinished. A pool's halt names no flag, and says itself what to do."""
    raised = "".join(f" with a higher {flag}" for flag in _SHARED_CAPS if flag in result.detail)
    flags = f" without --fresh{raised and ', and'}{raised}" if result.fresh else raised
    return f"To go on, type the same command{flags}. Nothing is paid for twice."


def columns(result: Result) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Each heading, with every agent's figure and its interval, the best agent first."""
    agents = result.ranked
    yield "Solved", [(f"{_count(a.solved)} of {a.tasks}", _shares(a.solved_interval)) for a in agents]
    if (k := max(agents[0].pass_k, default=1)) > 1:
        yield f"pass^{k}", [(f"{a.pass_k[k]:.0%}", "") for a in agents]
    yield (
        "Accepted but wrong",
        [(_count(a.accepted_but_wrong), _shares(a.accepted_but_wrong_interval)) for a in agents],
    )
    yield "Cost", [(_cost(a), "") for a in agents]
    yield "Per solved task", [_per_solved(a) for a in agents]


def ranking(result: Result) -> list[str]:
    """Of each agent and the next."""
    return [
        f"These tasks cannot tell {one.name} from {other.name}."
        if other.name in one.close_to
        else f"{one.name} solves more than {other.name}."
        for one, other in pairwise(result.ranked)
    ]


def change_line(change: Change) -> str:
    if not change.tasks:
        return f"{change.agent}: no task in common was scored, so a regression cannot be ruled out."
    what = f"{change.agent}: {GRADES[change.measure].text} {_count(change.before)} before"
    line = f"{what} and {_count(change.now)} now, of {counted(change.tasks, 'task')} in common."
    is_worse = change.now < change.before if change.measure == "solved" else change.now > change.before
    verdict = "That is a regression" if change.regressed else "That may be luck"
    if change.regressed and change.chance > CHANCE:
        verdict += " by its size, though luck could do it"
    return f"{line} {verdict} (p = {change.chance:.2g})." if is_worse else line


def unused_heading(result: Result) -> str:
    count = sum(len(group.commits) for group in result.unused)
    return f"{count:,} of {counted(result.commits, 'commit')} could not be used"


def _count(tasks: float) -> str:
    return f"{round(tasks, 1):g}"


def _shares(interval: tuple[float, float]) -> str:
    return f"{interval[0] * 100:.0f}\N{EN DASH}{interval[1]:.0%}"


def _cost(agent: AgentResult) -> str:
    return money(None if agent.cost_status == "unpriced" else agent.cost_usd, agent.cost_status)


def _per_solved(agent: AgentResult) -> tuple[str, str]:
    low, high = agent.cost_per_solved_interval
    if agent.cost_per_solved_usd is None:
        return "-", ""
    if low is None or low == high or not agent.cost_per_solved_usd:
        return money(agent.cost_per_solved_usd), ""
    return money(agent.cost_per_solved_usd), money(low) + (
        " or more" if high is None else f"\N{EN DASH}{money(high)}"
    )
