"""`auth: login`: the program talks to its provider itself, and treadle counts what it reports."""

import json
from pathlib import Path

from treadle.agents.products import Product
from treadle.agents.program import CutShort
from treadle.agents.session import Session
from treadle.agents.trace import Trace, safe_line
from treadle.core.ending import Ending, How
from treadle.core.events import ModelCall
from treadle.core.prices import rates_of
from treadle.core.spend import Usage
from treadle.workspace.untrusted import read_untrusted

_LARGEST_SIGN_IN = 256 * 1024


class SignIn:
    """A copy of the user's sign-in, and of nothing else in their settings folder.

    An agent that could write that folder could plant a hook, to run later outside the sandbox.
    """

    def __init__(self, product: Product, settings: Path) -> None:
        self._original = product.sign_in_file
        self._copy = settings / product.sign_in_name
        self._lent = self._read_original()
        if self._lent:
            self._copy.touch(mode=0o600)
            self._copy.write_bytes(self._lent)

    def carry_back(self) -> None:
        """A refresh makes the old tokens worthless, so without this the user would be signed out."""
        now = read_untrusted(self._copy, self._copy.parent.parent, _LARGEST_SIGN_IN)
        if now and now != self._lent and _alike(self._lent, now) and self._read_original() == self._lent:
            target = self._original.resolve()
            draft = target.with_name(f"{target.name}.treadle")
            draft.touch(mode=0o600)
            draft.write_bytes(now)
            draft.replace(target)
            self._lent = now

    def _read_original(self) -> bytes:
        return self._original.read_bytes() if self._original.is_file() else b""


def _alike(old: bytes, new: bytes) -> bool:
    """Whether `new` can be a refresh of `old`. A sign-out, or a file caught half written, cannot."""
    try:
        before, after = json.loads(old), json.loads(new)
        return all(after.get(name) for name, value in before.items() if value)
    except (ValueError, AttributeError, RecursionError):
        return False


class Tally:
    def __init__(self, session: Session, trace: Trace, product: Product) -> None:
        self._session = session
        self._trace = trace
        self._product = product

    def count(
        self, call: str, model: str, usage: Usage, *, ended: bool = True, duration_s: float = 0
    ) -> None:
        """Charge a call. One that has not `ended` is an estimate, to be counted again."""
        if min(usage.model_dump().values()) < 0:
            return
        assignment = self._session.assignment
        rates = rates_of(assignment.agent, model)
        cost = self._session.meter.record(f"{self._trace.attempt}/{call}", rates, usage, estimated=not ended)
        if ended:
            self._trace.emit(
                ModelCall(
                    iter=assignment.iteration,
                    role=assignment.role,
                    provider=self._product.provider.name,
                    model=safe_line(model),
                    usage=usage,
                    cost_usd=None if cost is None else float(cost),
                    duration_s=round(duration_s, 3),
                )
            )

    def hold_caps(self) -> None:
        if short_of := self._session.meter.used_up():
            detail = "The agent has used up the iteration's allowance."
            raise CutShort(Ending(how=How.ALLOWANCE, detail=detail, short_of=short_of))
