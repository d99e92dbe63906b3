"""What each of the dashboard's forms asks of the client."""

from collections.abc import Mapping, Sequence

from starlette.exceptions import HTTPException

from treadle.client import inbox
from treadle.client.approvals import AlreadyDecided
from treadle.client.control import Control
from treadle.client.follow_ups import following_up
from treadle.client.readying import ready_request
from treadle.client.resuming import CAP_OF, AtCap
from treadle.errors import TreadleError
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.ready import ReadyRequest
from treadle.protocol.request import Resumption
from treadle.storage.folder import RunFolder

ACTOR = "dashboard"
CONFIRMATIONS = {
    "kill": "Kill sent.",
    "pause": "The run pauses once the work in hand has landed.",
    "unpause": "The pause is cancelled.",
    "resume": "Resuming.",
    "steer": "The next iteration is given your note.",
    "answer": "The next iteration is given your answer.",
    "excuse": "Resuming. Those tests may go on failing.",
    "task": "The task is added.",
    "ready": "Making the ready branch.",
    "approve": "Approved.",
    "deny": "Denied.",
    "dismiss": "Dismissed from the inbox.",
    "restore": "It is back in the inbox.",
}
_WHEN_BLANK = {
    "steer": "Write what the agent should know, then send it.",
    "task": "Write what the task is, then add it.",
}


async def act(control: Control, run_id: str, action: str, form: Mapping[str, str]) -> None:
    text = form.get("text", "")
    if action in _WHEN_BLANK and not text:
        raise HTTPException(400, _WHEN_BLANK[action])
    match action:
        case "kill":
            await control.kill(run_id, text or "Killed from the dashboard.", ACTOR)
        case "pause":
            await control.pause(run_id, ACTOR)
        case "unpause":
            await control.unpause(run_id, ACTOR)
        case "steer":
            await control.steer(run_id, text, ACTOR)
        case "answer":
            await _answer(control, run_id, form)
        case "resume" | "excuse":
            await _resume(
                control,
                run_id,
                form,
                Resumption(allow_failing=action == "excuse"),
                notes=[text] if text else [],
            )
        case "task":
            await _resume(control, run_id, form, Resumption(), tasks=[text])
        case "ready":
            wanted = await ready_request(
                await control.status(run_id), ReadyRequest(squash=bool(form.get("squash")))
            )
            await _resume(control, run_id, form, Resumption(ready=wanted))
        case "approve" | "deny":
            await _decide(control, run_id, form.get("request") or None, approved=action == "approve")
        case "dismiss":
            status = await control.status(run_id)
            if not inbox.can_be_dismissed(status):
                raise TreadleError(f"The run {run_id} has no halt or pause to dismiss.")
            inbox.dismiss(run_id, form.get("stop") or inbox.stop_of(status))
        case "restore":
            inbox.restore(run_id)
        case _:
            raise HTTPException(404, f"The actions are {', '.join(CONFIRMATIONS)}.")


async def _answer(control: Control, run_id: str, form: Mapping[str, str]) -> None:
    """A field is named after its question. The note quotes that, since a later agent has not seen it."""
    notes = [
        f'To "{name.removeprefix("answer:")}": {answer}'
        for name, answer in form.items()
        if name.startswith("answer:") and answer
    ]
    if not notes:
        raise HTTPException(400, "Write an answer to at least one question, then send it.")
    if (await control.status(run_id)).state == "halted":
        await _resume(control, run_id, form, Resumption(), notes=notes)
    else:
        await control.steer(run_id, "\n".join(notes), ACTOR)


async def _resume(
    control: Control,
    run_id: str,
    form: Mapping[str, str],
    asked: Resumption,
    *,
    tasks: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> None:
    caps = CapChanges.model_validate({name: form.get(name) or None for name in CAP_OF.values()})
    asked = following_up(RunFolder.of(run_id), asked.but(actor=ACTOR, caps=caps), tasks, notes)
    try:
        await control.resume(run_id, ACTOR, asked)
    except AtCap as refusal:
        needed = " and ".join(f"a cap on {cap.noun} above {cap.floor}" for cap in refusal.caps)
        raise TreadleError(
            f"The run would halt again at once, so it was left as it is. Give {needed}."
        ) from None


async def _decide(control: Control, run_id: str, request: str | None, *, approved: bool) -> None:
    try:
        await control.decide(run_id, request, approved, ACTOR)
    except AlreadyDecided as first:
        # A second tap has what it wanted.
        if first.approved != approved:
            raise
