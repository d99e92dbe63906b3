"""The errors that treadle explains to a person instead of showing a traceback."""


class TreadleError(Exception):
    """A mistake the user can mend. The message says what happened, where, and what to type next."""
