"""The ladder of agents: a task's own or the run's on the first rung, and `escalation.agents` above it."""

from treadle.prd.schema import Agent, Prd
from treadle.protocol.standing import FINISH, Standing


def rung_of(prd: Prd, standing: Standing, task: int) -> int:
    lowest = 0 if _own_agent(prd, task) else standing.lowest_rung
    return max(lowest, standing.effort(task).rung)


def can_climb(prd: Prd, standing: Standing, task: int) -> bool:
    return rung_of(prd, standing, task) < len(prd.escalation.agents)


def climb(prd: Prd, standing: Standing, task: int) -> Standing:
    """For this task alone: the next one starts with the cheap agent again."""
    return standing.with_effort(task, rung=rung_of(prd, standing, task) + 1, stalled=0, silent=0)


def stand_in(prd: Prd, standing: Standing, task: int) -> int | None:
    """The next rung that names an agent. More tries by the same one are no answer to its provider's fault."""
    rungs = list(enumerate(prd.escalation.agents, 1))[rung_of(prd, standing, task) :]
    return next((number for number, rung in rungs if not rung.same_agent), None)


def leave_provider(prd: Prd, standing: Standing, task: int, rung: int) -> Standing:
    """Where the agent that failed is the one that tasks start with, none starts with it any more."""
    below = prd.escalation.agents[standing.lowest_rung : rung - 1]
    shared = not _own_agent(prd, task) and rung > standing.lowest_rung and all(r.same_agent for r in below)
    return standing.with_effort(task, rung=rung, stalled=0, silent=0).but(
        lowest_rung=rung if shared else standing.lowest_rung, provider_failures=0
    )


def _own_agent(prd: Prd, task: int) -> Agent | None:
    own = None if task == FINISH else prd.tasks[task].agent
    return None if own == prd.agent else own


def agent_for(prd: Prd, standing: Standing, task: int) -> Agent:
    rungs = prd.escalation.agents[: rung_of(prd, standing, task)]
    return next(filter(None, (rung.agent for rung in reversed(rungs))), _own_agent(prd, task) or prd.agent)


def workers_for(prd: Prd, standing: Standing, task: int) -> tuple[Agent, ...]:
    """One for each try. The task outranks the PRD, and each rung those below it, in what it says."""
    own = [] if task == FINISH else [(_own_agent(prd, task), prd.tasks[task].attempts)]
    rungs = [(rung.agent, rung.attempts) for rung in prd.escalation.agents[: rung_of(prd, standing, task)]]
    agent = prd.agent
    workers: tuple[Agent, ...] = (agent,)
    for named, attempts in ((None, prd.attempts), *own, *rungs):
        agent = named or agent
        if isinstance(attempts, tuple):
            workers = attempts
        elif attempts or named:
            workers = (agent,) * (attempts or len(workers))
    return workers
