"""Recording what people did to a run, and warning when a cap comes near."""

from contextlib import suppress

from treadle.errors import TreadleError
from treadle.git.lease import share_steering
from treadle.git.remote import DeliveryFailed
from treadle.protocol.activities import Done, Record
from treadle.protocol.events import BudgetWarning, Event, Intervention, ModelCall, Notice
from treadle.protocol.ledger import WARN_AT
from treadle.protocol.spend import Spend
from treadle.protocol.state import RunState
from treadle.protocol.text import plain
from treadle.storage.checkpoint import load_checkpoint
from treadle.storage.event_log import emit
from treadle.storage.folder import RunFolder
from treadle.storage.handoffs import Handoffs
from treadle.storage.meter import live_spend, settled_spend_of
from treadle.storage.secrets import redact
from treadle.storage.stop_marker import Stopped


async def record_event(folder: RunFolder, record: Record) -> Done:
    event: Event = record.event
    if isinstance(event, Intervention) and event.action == "steer":
        try:
            Handoffs(folder).steer(record.key, redact(plain(event.text)))
        except TreadleError as refusal:
            event = Notice(
                text=f"Steering by {event.actor} was refused. {refusal} It read: {plain(event.text)}"
            )
        if state := load_checkpoint(folder):
            # The next landing shares it too, and reports it if the repository is still out of reach.
            with suppress(DeliveryFailed, Stopped):
                await share_steering(folder, state)
    emit(folder, record.key, event)
    return Done()


def warn_near_caps(folder: RunFolder, state: RunState, spent: Spend) -> None:
    """Once for each value of each cap. The workflow keeps the wall clock, and warns of that itself."""
    caps = state.ledger.caps
    for warning in [
        BudgetWarning(cap="max_iterations", used=state.iteration, limit=caps.iterations),
        BudgetWarning(cap="max_tokens_total", used=spent.tokens, limit=caps.tokens),
        BudgetWarning(cap="max_cost_usd", used=float(spent.cost), limit=float(caps.cost or 0)),
    ]:
        given = folder.path / f"warned-{warning.cap}-{warning.limit:g}"
        if warning.used >= warning.limit * WARN_AT > 0 and not given.exists():
            emit(folder, given.name, warning.but(cost_usd=spent.cost_usd))
            given.touch()


def warn_after_model_calls(folder: RunFolder, event: Event) -> None:
    """An event listener, so that the warning does not wait for the end of the iteration."""
    if isinstance(event, ModelCall) and (state := load_checkpoint(folder)):
        warn_near_caps(folder, state, live_spend(folder, state, settled_spend_of))
