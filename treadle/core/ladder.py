"""The ladder of agents: a task's own or the run's on the first rung, and `escalation.agents` above it."""

from treadle.prd.schema import Agent, Prd
from treadle.protocol.standing import FINISH, Standing


def agents(prd: Prd, task: int) -> tuple[Agent, ...]:
    return (_own_agent(prd, task) or prd.agent, *prd.escalation.agents)


def rung_of(prd: Prd, standing: Standing, task: int) -> int:
    lowest = 0 if _own_agent(prd, task) else standing.lowest_rung
    return max(lowest, standing.effort(task).rung)


def can_climb(prd: Prd, standing: Standing, task: int) -> bool:
    return rung_of(prd, standing, task) < len(prd.escalation.agents)


def climb(prd: Prd, standing: Standing, task: int) -> Standing:
    """For this task alone: the next one starts with the cheap agent again."""
    return standing.with_effort(task, rung=rung_of(prd, standing, task) + 1, stalled=0, silent=0)


def leave_provider(prd: Prd, standing: Standing, task: int) -> Standing:
    """Where the agent that failed is the one that tasks start with, none starts with it any more."""
    shared = not _own_agent(prd, task) and rung_of(prd, standing, task) == standing.lowest_rung
    return climb(prd, standing, task).but(lowest_rung=standing.lowest_rung + shared, provider_failures=0)


def _own_agent(prd: Prd, task: int) -> Agent | None:
    own = None if task == FINISH else prd.tasks[task].agent
    return None if own == prd.agent else own


def agent_for(prd: Prd, standing: Standing, task: int) -> Agent:
    return agents(prd, task)[rung_of(prd, standing, task)]
