"""What an iteration did, and what the loop makes of that."""

from treadle.protocol.ending import Ending, How
from treadle.protocol.events import IterationResult
from treadle.protocol.handoff import Handoff
from treadle.protocol.standing import Standing
from treadle.protocol.value import Value

PROVIDER_FAULTS = {How.PROVIDER_FAILED, How.PROVIDER_REFUSED}


class Outcome(Value):
    """What an iteration did, before any check has run."""

    task: int
    ending: Ending
    handoff: Handoff
    changed: bool
    unseen: bool = False
    """Its tree is one that the run has not seen before."""
    held_back: bool = False
    """A cap of the run cut it short."""
    outranked: bool = False
    """While it worked, another lane moved the run up the ladder, past its agent."""
    sent_back: bool = False
    """By the reviewer."""
    unreviewed: Ending | None = None
    """How a reviewer ended that gave no verdict."""
    undone: tuple[int, ...] = ()
    """The closed tasks whose files it put back."""
    attended: bool = True
    """An agent worked on it, and was not called away in a wait."""
    silent: bool = False
    """It left no handoff, and only a handoff can close its task."""
    in_vain: bool = False
    """It changed files, but none of that was kept."""
    nothing_to_show: bool = False
    """With its work, the branch differs from the base in no more than ticks."""
    awaits_setup: bool = False
    """It changed a manifest and is to go on, with what `setup` installs for that."""
    unheard_drops: tuple[str, ...] = ()
    """The first few dropped paths that the agent did not hear of during its turn."""
    failing_before: frozenset[str] | None = None
    """The tests that fail without it, for a task whose checks a model wrote. It may break no other."""
    whole: int | None = None
    """The task that was split, and closes with this last part."""
    may_split: bool = False

    @property
    def errored(self) -> bool:
        return is_error(self.ending)

    @property
    def had_its_chance(self) -> bool:
        """Errors have breakers of their own, and a cap is not the agent's fault."""
        return self.attended and not (self.errored or self.held_back or self.outranked or self.unreviewed)


class Judgement(Value):
    standing: Standing
    result: IterationResult
    closed: bool = False
    feedback: tuple[str, ...] = ()
    """For the next agent on this task."""
    climbed: bool = False
    """The task has passed to the next agent on the ladder."""

    def telling(self, *feedback: str) -> "Judgement":
        return self.but(feedback=(*self.feedback, *feedback))


def is_error(ending: Ending) -> bool:
    return (ending.how is How.ERRORED or ending.how in PROVIDER_FAULTS) and not ending.waits
