"""Why a new version of a test file is more than an addition."""

from treadle.protocol.text import one_line


class NoAddition(Exception):
    """Its text is a clause that starts with "it"."""


def alters(code: str) -> NoAddition:
    return NoAddition(f"it changes, removes or adds lines inside `{one_line(code, 60)}`")


def redefines(name: str) -> NoAddition:
    return NoAddition(f"it gives a new meaning to `{one_line(name, 60)}`, a name that the file already uses")


def reaches_out(code: str) -> NoAddition:
    return NoAddition(f"it adds `{one_line(code, 60)}`, which can act on the existing tests")
