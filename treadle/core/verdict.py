"""Reading a reviewer's turn. Only a clear approval passes work, and only an objection sends it back."""

from treadle.core.outcome import PROVIDER_FAULTS
from treadle.protocol.ending import Ending, How
from treadle.protocol.handoff import Handoff
from treadle.protocol.value import Value


class Verdict(Value):
    objection: str = ""
    missing: Ending | None = None
    """Where it gave none: a fault, or a wait for money or for its provider."""


def verdict_of(ending: Ending, handoff: Handoff, *, handed_off: bool, starved: bool) -> Verdict:
    """Without `handed_off`, the handoff is only its last words. `starved`: a cap of the run cut it short."""
    if handoff.status == "done" and ending.how is not How.ERRORED:
        return Verdict()
    spoke = ending.how is How.FINISHED or (handed_off and ending.how in (How.LIMIT, How.ALLOWANCE))
    if spoke and handoff.status == "continue" and handoff.summary:
        return Verdict(objection=handoff.summary)
    detail = f"The reviewer gave no verdict. {ending.detail or handoff.summary[:300]}".strip()
    for_another = starved or ending.waits or ending.how in PROVIDER_FAULTS
    return Verdict(
        missing=ending.but(detail=detail) if for_another else Ending(how=How.ERRORED, detail=detail)
    )
