"""What Claude Code and Codex share: settings of their own for each attempt, and one JSON event a line."""

from abc import abstractmethod
from typing import ClassVar
from urllib.parse import urlsplit

from treadle.agents.models.api import Json, object_in
from treadle.agents.models.providers import provider_of
from treadle.agents.outside.login import SignIn, Tally
from treadle.agents.outside.products import Product
from treadle.agents.outside.program import Program, failure
from treadle.agents.session import CutShort, Session
from treadle.git.copies import cleanup
from treadle.process.spawn import Finished
from treadle.protocol.ending import Ending, How
from treadle.storage.deep_folders import discard
from treadle.storage.secrets import safe_line

_MISSHAPEN = (ValueError, TypeError, AttributeError, OverflowError)


class Headless(Program):
    product: ClassVar[Product]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.provider = provider_of(self.agent)
        self.unauthorised = False
        """Its provider answered 401."""
        # Not in `own_scratch`: Codex will not put its helper programs under the temporary folder.
        self.settings = session.copy.box.home / f".treadle-{session.assignment.role}"
        cleanup.empty(self.settings)
        login = self.agent.auth == "login"
        self.tally = Tally(self.trace) if login else None
        self._sign_in = SignIn(self.product, self.settings) if login else None

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @property
    def silence_ms(self) -> int:
        """A little more than the gateway's limit, which says better why a call was given up."""
        return int((self.agent.silence + 5) * 1_000)

    @property
    def login_hosts(self) -> tuple[str, ...]:
        if not (chosen := self.provider.chosen_url(self.agent)):
            return self.product.login_hosts
        return (*self.product.login_hosts, urlsplit(chosen).netloc.rpartition("@")[2])

    @property
    def has_newer_sign_in(self) -> bool:
        return self.unauthorised and self._sign_in is not None and self._sign_in.outdated

    def read(self, line: str) -> None:
        try:
            self.take(object_in(line))
        except _MISSHAPEN as error:
            # Going on could leave calls uncounted.
            detail = safe_line(f"treadle cannot read what this version of {self.product.title} says: {error}")
            raise CutShort(Ending(how=How.ERRORED, detail=detail)) from error

    def look(self) -> None:
        if self._sign_in:
            self._sign_in.carry_back()

    def ending(self, finished: Finished | None) -> Ending:
        if self._sign_in:
            self._sign_in.carry_back()
        discard(self.settings)
        return self.reported or (failure(finished) if finished else Ending(how=How.STOPPED))
