"""`auth: login`: the program talks to its provider itself, and treadle counts what it reports."""

import json
from pathlib import Path

from treadle.agents.accounting import model_call
from treadle.agents.models.api import Json, object_in
from treadle.agents.models.providers import provider_of
from treadle.agents.outside.products import Product
from treadle.agents.outside.trace import Trace
from treadle.agents.pricing import rates_of
from treadle.agents.session import CutShort
from treadle.core.prices import Terms
from treadle.process.untrusted_files import read_untrusted
from treadle.protocol.spend import Usage
from treadle.storage.meter import OutOfAllowance

_LARGEST_SIGN_IN = 256 * 1024


class SignIn:
    """A copy of the user's sign-in, and of nothing else in their settings folder.

    An agent that could write that folder could plant a hook, to run later outside the sandbox.
    """

    def __init__(self, product: Product, settings: Path) -> None:
        self._original = product.sign_in_file
        self._copy = settings / product.sign_in_name
        self._entry = product.sign_in_entry
        self._lent = self._own_part(self._read_original())
        if self._lent:
            self._copy.touch(mode=0o600)
            self._copy.write_text(json.dumps(self._lent))

    def carry_back(self) -> None:
        """A refresh makes the old tokens worthless, so without this the user would be signed out."""
        copy = read_untrusted(self._copy, self._copy.parent.parent, _LARGEST_SIGN_IN)
        now = self._own_part(object_in(copy or b""))
        if not self._lent or now == self._lent or not _alike(self._lent, now):
            return
        original = self._read_original()
        if self._own_part(original) == self._lent:
            target = self._original.resolve()
            draft = target.with_name(f"{target.name}.treadle")
            draft.touch(mode=0o600)
            draft.write_text(json.dumps(original | now))
            draft.replace(target)
            self._lent = now

    @property
    def outdated(self) -> bool:
        """The user, or another lane, has renewed the sign-in, which makes this copy worthless."""
        return self._own_part(self._read_original()) not in ({}, self._lent)

    def _read_original(self) -> Json:
        return object_in(self._original.read_bytes()) if self._original.is_file() else {}

    def _own_part(self, file: Json) -> Json:
        return {name: value for name, value in file.items() if self._entry in (None, name)}


def _alike(old: object, new: object) -> bool:
    """Whether `new` can be a refresh of `old`: all that was filled in still is, and keeps its type."""
    match old, new:
        case _ if not old or old == new:
            return True
        case dict(before), dict(after):
            return all(_alike(value, after.get(name)) for name, value in before.items())
        case list(before), list(after):
            return all(any(_alike(item, other) for other in after) for item in before)
        case str(), str(text):
            return bool(text.strip())
    return type(new) is type(old) and bool(new)


class Tally:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._repeated: dict[str, int] = {}
        self._last_input: dict[str, int] = {}

    def count(
        self,
        call: str,
        model: str,
        usage: Usage,
        terms: Terms | None = None,
        *,
        ended: bool = True,
        duration_s: float = 0,
    ) -> None:
        """Charge a call. One that has not `ended` is an estimate, to be counted again."""
        if min(usage.model_dump().values()) < 0:
            return
        session = self._trace.session
        rates = rates_of(session.assignment.agent, model, terms)
        # The requests are not seen. Each is taken to repeat the one before it, if it is long enough for that.
        before, self._last_input[model] = self._last_input.get(model, 0), usage.whole_input
        repeated = self._repeated.setdefault(call, before if before <= usage.whole_input else 0)
        key = f"{self._trace.attempt}/{call}"
        cost = session.meter.record(key, rates, usage, estimated=not ended, repeated=repeated)
        if ended:
            provider = provider_of(session.assignment.agent)
            self._trace.emit(model_call(session, provider, model, usage, cost, duration_s))

    def hold_caps(self) -> None:
        try:
            self._trace.session.meter.raise_if_used_up()
        except OutOfAllowance as short:
            raise CutShort(short.ending) from None
