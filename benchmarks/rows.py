"""The rows of the table."""

from dataclasses import dataclass

HEADER = "| what | target | measured | result |\n|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    what: str
    measured: str
    target: str = ""
    met: bool | None = None
    """None for a figure that is only there to compare with."""

    def __str__(self):
        result = {True: "met", False: "**missed**", None: ""}[self.met]
        return f"| {self.what} | {self.target} | {self.measured} | {result} |"


def duration(seconds):
    if abs(seconds) >= 1:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1000:.{1 if abs(seconds) < 0.02 else 0}f} ms"


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def within(what, seconds, limit):
    return Row(what, duration(seconds), f"under {limit:g} s", seconds < limit)


def growth(what, early, late, limit, show=duration):
    measured = f"{late / early:.2f} times ({show(early)}, then {show(late)})"
    return Row(what, measured, f"at most {limit:g} times", late <= early * limit)
