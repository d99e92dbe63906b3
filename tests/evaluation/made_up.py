"""Results from marks, a word a task: `+` solved, `!` accepted but wrong, `-` not solved, `?` not scored."""

from decimal import Decimal

from treadle.evaluation.results import Result, TaskName, Trial, sum_up
from treadle.protocol.spend import Spend

_GRADES = {"+": "solved", "!": "accepted_but_wrong", "-": "failed", "?": "unscored"}


def commit(number):
    return f"{number:07}".ljust(40, "a")


def runs_of(marks, costs=None):
    return [
        Trial(
            loop_id=f"eval-{task}-{place}-{trial}",
            agent=name,
            commit=commit(task),
            trial=trial,
            grade=_GRADES[mark],
            cost_usd=(costs or {}).get(name, 1),
        )
        for place, (name, words) in enumerate(marks.items())
        for task, word in enumerate(words.split())
        for trial, mark in enumerate(word, 1)
    ]


def result_of(marks, costs=None, title="Add a flag"):
    runs = runs_of(marks, costs)
    spent = {name: Spend(cost=Decimal(sum(r.cost_usd for r in runs if r.agent == name))) for name in marks}
    tasks = [TaskName(commit=one, title=title) for one in dict.fromkeys(run.commit for run in runs)]
    agents, trials = sum_up(runs, dict.fromkeys(marks, "command"), spent), max(run.trial for run in runs)
    cost = sum(run.cost_usd for run in runs)
    return Result(
        repo="/app",
        commit=commit(0),
        commits=50,
        trials=trials,
        agents=agents,
        tasks=tasks,
        runs=runs,
        cost_usd=cost,
    )
