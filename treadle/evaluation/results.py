"""What an evaluation found. Its JSON is the last line of `--json`, and what `--save` writes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from treadle.evaluation import estimates
from treadle.evaluation.estimates import CHANCE, Tally
from treadle.protocol.halts import EXIT_CODES, Reason
from treadle.protocol.spend import CostStatus, Spend
from treadle.protocol.value import Value

REGRESSION_EXIT_CODE = 11
Grade = Literal["solved", "accepted_but_wrong", "failed", "unscored"]


class Trial(Value):
    """One run: an agent's nth go at a task."""

    event: Literal["eval_run"] = "eval_run"
    loop_id: str
    agent: str
    commit: str
    trial: int
    grade: Grade = "unscored"
    reason: Reason | None = None
    detail: str = ""
    """The tests that fail, or why it is not scored."""
    cost_usd: float | None = 0


class AgentResult(Value):
    name: str
    agent: str = ""
    tasks: int
    solved: int | float
    """Tasks, averaged over the trials. So is the next."""
    accepted_but_wrong: int | float
    cost_usd: float
    """Of all its runs, scored or not."""
    cost_status: CostStatus = "exact"
    runs: int = 0
    solved_interval: tuple[float, float] = (0, 1)
    accepted_but_wrong_interval: tuple[float, float] = (0, 1)
    pass_k: dict[int, float] = {}
    cost_per_run_usd: float = 0
    cost_per_solved_usd: float | None = None
    cost_per_solved_interval: tuple[float | None, float | None] = (None, None)
    rank: int = 1
    close_to: tuple[str, ...] = ()
    """The agents from which these tasks cannot tell it apart."""

    @property
    def share(self) -> float:
        return self.solved / self.tasks if self.tasks else 0


class TaskName(Value):
    commit: str
    title: str


class UnusedCommits(Value):
    why: str
    sentence: str
    commits: tuple[str, ...]
    example: str = ""


class Change(Value):
    """One measure of one agent, against a saved result. The counts are as in `AgentResult`."""

    agent: str
    measure: Literal["solved", "accepted_but_wrong"]
    tasks: int
    before: float
    now: float
    chance: float
    """That luck alone would make it so much worse."""
    regressed: bool


class Result(Value):
    event: Literal["eval_result"] = "eval_result"
    repo: str
    commit: str
    commits: int
    """How many were looked at."""
    trials: int
    agents: tuple[AgentResult, ...]
    tasks: tuple[TaskName, ...]
    unused: tuple[UnusedCommits, ...] = ()
    runs: tuple[Trial, ...]
    cost_usd: float = 0
    replaced_cost_usd: float = 0
    """The part of that which went on runs from before a change to an agent or the settings."""
    max_cost_usd: float | None = None
    fresh: bool = False
    reason: Reason | None = None
    """Why it is unfinished, if it is."""
    detail: str = ""
    changes: tuple[Change, ...] = ()
    page: str | None = None

    @property
    def ranked(self) -> list[AgentResult]:
        return sorted(self.agents, key=lambda agent: agent.rank)

    @property
    def scored(self) -> int:
        return sum(run.grade != "unscored" for run in self.runs)

    @property
    def planned(self) -> int:
        return len(self.tasks) * len(self.agents) * self.trials

    @property
    def exit_code(self) -> int:
        if self.reason:
            return EXIT_CODES[self.reason]
        return REGRESSION_EXIT_CODE if any(change.regressed for change in self.changes) else 0

    def runs_of(self, agent: str, commit: str) -> list[Trial]:
        return [run for run in self.runs if (run.agent, run.commit) == (agent, commit)]


def tallies(runs: Iterable[Trial], agent: str, grade: Grade) -> dict[str, Tally]:
    """By commit."""
    return {
        commit: Tally(sum(run.grade == grade for run in own), len(own))
        for commit, own in _by_task(runs, lambda run: run.agent == agent and run.grade != "unscored").items()
    }


def sum_up(
    runs: Sequence[Trial], described: Mapping[str, str], spent: Mapping[str, Spend]
) -> tuple[AgentResult, ...]:
    """A trial of a task counts once every agent's is scored, so that all are judged on the same work."""
    scored = {(run.agent, run.commit, run.trial) for run in runs if run.grade != "unscored"}
    common = [run for run in runs if all((name, run.commit, run.trial) in scored for name in described)]
    agents = [_agent_result(common, name, about, spent[name]) for name, about in described.items()]
    solved = {name: tallies(common, name, "solved") for name in described}

    def is_close(one: str, other: str) -> bool:
        pairs = [(tally, solved[other][commit]) for commit, tally in solved[one].items()]
        return one != other and estimates.chance_of_gap(pairs) > CHANCE

    def standing(agent: AgentResult) -> tuple[float, ...]:
        cost = math.inf if agent.cost_status == "unpriced" else agent.cost_per_run_usd
        return -agent.solved, agent.accepted_but_wrong, cost

    return tuple(
        agent.but(
            rank=1 + sum(standing(other) < standing(agent) for other in agents),
            close_to=tuple(other for other in described if is_close(agent.name, other)),
        )
        for agent in agents
    )


def count_of(some: Iterable[Tally]) -> int | float:
    total = sum(tally.share for tally in some)
    return int(total) if total == int(total) else round(float(total), 4)


def _agent_result(runs: Sequence[Trial], name: str, about: str, spent: Spend) -> AgentResult:
    solved, wrong = ([*tallies(runs, name, grade).values()] for grade in ("solved", "accepted_but_wrong"))
    costs = [
        (sum(run.cost_usd or 0 for run in own), sum(run.grade == "solved" for run in own))
        for own in _by_task(runs, lambda run: run.agent == name).values()
    ]
    cost, hits, count = sum(c for c, _ in costs), sum(t.hits for t in solved), sum(t.trials for t in solved)
    most_trials = max((tally.trials for tally in solved), default=0)
    return AgentResult(
        name=name,
        agent=about,
        tasks=len(solved),
        solved=count_of(solved),
        accepted_but_wrong=count_of(wrong),
        cost_usd=float(spent.cost),
        cost_status=spent.cost_status,
        runs=count,
        solved_interval=estimates.interval(solved),
        accepted_but_wrong_interval=estimates.interval(wrong),
        pass_k={k: estimates.pass_all(solved, k) for k in range(1, most_trials + 1)},
        cost_per_run_usd=cost / count if count else 0,
        cost_per_solved_usd=cost / hits if hits and not spent.unpriced else None,
        cost_per_solved_interval=(None, None) if spent.unpriced else estimates.ratio_interval(costs),
    )


def _by_task(runs: Iterable[Trial], wanted: Callable[[Trial], bool]) -> dict[str, list[Trial]]:
    grouped = defaultdict(list)
    for run in filter(wanted, runs):
        grouped[run.commit].append(run)
    return grouped
