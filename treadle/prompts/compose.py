"""Putting a prompt together. The system prompt pins the PRD; the rest is this turn's briefing."""

from treadle.core.assignment import Prompt
from treadle.prd.schema import Agent, LoadedPrd, Prd
from treadle.prompts.layout import bullets, criteria_list, join, section

_WORKDIR = (
    "You start in {} of the repository, and the checks run there. The loop names files from the "
    "repository's root."
)
_DEPENDENCIES = (
    "The loop installs them and updates lock files; your own commands may have no network. To add or upgrade "
    "one, write its version in the manifest and {}. A lock file that the install rewrote is delivered only "
    "with a change to its manifest."
)
_REVERTS = "An iteration that leaves things worse than at their best is taken back whole."
_EXCUSED = "Tests that failed before the run began may go on failing. Leave them alone."


def compose(words: str, statuses: str, agent: Agent, loaded: LoadedPrd, sections: dict[str, str]) -> Prompt:
    system = join([words, _how_to_hand_off(agent, statuses), _pinned(loaded)])
    return Prompt(system=system, user=join([section(title, body) for title, body in sections.items()]))


def offering_setup(prompt: Prompt, agent: Agent, prd: Prd) -> Prompt:
    if prd.setup is None:
        return prompt
    then = (
        "call the setup tool"
        if agent.traits.builtin
        else 'hand off with the status "continue": the next iteration starts with it installed'
    )
    dependencies = section("Dependencies", _DEPENDENCIES.format(then))
    return prompt.but(system=join([prompt.system, dependencies]), offers_setup=True)


def _how_to_hand_off(agent: Agent, statuses: str) -> str:
    if agent.traits.builtin:
        return f"Before you end your turn, hand off with the tool for it. {statuses}"
    return (
        "Before you end, write a JSON object to the file that the environment variable TREADLE_HANDOFF_FILE "
        'names. Give it "status" and "summary" and, where they help, "failed", "next", "questions" (three at '
        f'most) and "decisions" (objects with "topic" and "decision"). {statuses}'
    )


def _pinned(loaded: LoadedPrd) -> str:
    prd, progress = loaded.prd, loaded.prd.progress
    better = "lower" if progress and progress.direction == "down" else "higher"
    return join(
        [
            section("Goal", prd.goal),
            section("Working folder", "" if prd.workdir == "." else _WORKDIR.format(prd.workdir)),
            section("Acceptance criteria", criteria_list(prd.acceptance_criteria)),
            section("Measure", f"`{progress.run}` prints it; {better} is better." if progress else ""),
            section("Excused", _EXCUSED if prd.allow_failing else ""),
            section("Regressions", _REVERTS if prd.on_regression == "revert" else ""),
            section("Out of scope", bullets(prd.out_of_scope)),
            section("Also protected (a leading ! releases a file)", bullets(prd.protected)),
            section("If the same failure keeps coming back", prd.escalation.on_repeated_failure or ""),
            section("Context", loaded.body.strip()),
            section("What the plan assumes", bullets(loaded.preparation.assumptions)),
        ]
    )
