"""The errors that treadle explains to a person instead of showing a traceback."""

import logging
from functools import cache


class TreadleError(Exception):
    """A mistake the user can mend. The message says what happened, where, and what to type next."""


class MissingKey(TreadleError):
    """Temporal holds something that no key of this process opens."""


@cache
def warn_once(text: str) -> None:
    """For a mistake that holds up one run, and must not stop the work on the others."""
    logging.getLogger("treadle").warning("%s", text)
