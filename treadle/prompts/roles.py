"""The roles that an agent can play. A role is one row and one template: nothing else asks which it is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from treadle.core.assignment import Prompt
from treadle.core.ladder import agent_for, workers_for
from treadle.prd.schema import Agent, Prd
from treadle.prompts.briefing import Briefing
from treadle.prompts.compose import render
from treadle.protocol.keys import RoleName
from treadle.protocol.standing import Standing

_OF_MEMORY = ("remember", "forget")


@dataclass(frozen=True)
class Role:
    name: RoleName
    """Also that of its template, and of its key under the PRD's `prompts`."""
    title: str
    agents: Callable[[Prd, Standing, int], tuple[Agent, ...]] = lambda *task: (agent_for(*task),)
    """One for each try."""
    answers: tuple[str, ...] = ()
    """The fields of its handoff, beside the status and the summary."""
    writes: Literal["nothing", "tests", "all"] = "all"
    comes_first: bool = False
    """No agent has looked at the code before it, so it is told where the task's names occur."""
    judges_the_work: bool = False
    """It starts from the evaluated commit, and is shown the diff."""

    def agent(self, prd: Prd, standing: Standing, task: int, try_number: int = 1) -> Agent:
        agents = self.agents(prd, standing, task)
        return agents[(try_number - 1) % len(agents)]

    def prompt(self, agent: Agent, briefing: Briefing) -> Prompt:
        loaded, prd = briefing.loaded, briefing.loaded.prd
        offers_setup = self.writes == "all" and prd.setup is not None
        stable = {
            "prd": prd,
            "body": loaded.body.strip(),
            "added": list(filter(None, [prd.prompts.all, getattr(prd.prompts, self.name)])),
            "assumptions": loaded.preparation.assumptions,
            "repository": briefing.repository,
            "builtin": agent.traits.builtin,
            "offers_setup": offers_setup,
        }
        return Prompt(
            system=render(self.name, part="system", **stable),
            user=render(self.name, part="user", turn=briefing, **stable),
            answers=tuple(
                one for one in self.answers if one not in _OF_MEMORY or briefing.repository.remembers
            ),
            offers_setup=offers_setup,
        )


ROLES: dict[RoleName, Role] = {
    role.name: role
    for role in (
        Role(
            "plan",
            "Planning in iteration",
            answers=("questions", "tasks", "assumptions"),
            writes="nothing",
            comes_first=True,
        ),
        Role("test", "Writing tests in iteration", answers=("checks",), writes="tests", comes_first=True),
        Role(
            "work",
            "Iteration",
            workers_for,
            answers=("failed", "next", "questions", "decisions", "test_changes", "dispute", *_OF_MEMORY),
        ),
        Role(
            "review",
            "Review of iteration",
            lambda prd, standing, task: ((prd.review and prd.review.agent) or prd.agent,),
            writes="nothing",
            judges_the_work=True,
        ),
    )
}
