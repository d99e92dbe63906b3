"""What `treadle doctor` says of one subject."""

from collections.abc import Sequence
from typing import Literal, get_args

from treadle.errors import TreadleError
from treadle.protocol.value import Value

# ok: ready. note: an optional part is not set up. warning: runs work, but worse. problem: runs fail.
Level = Literal["ok", "note", "warning", "problem"]


class Finding(Value):
    level: Level
    found: str
    remedy: str | None = None

    @classmethod
    def of(cls, error: TreadleError) -> "Finding":
        found, _, remedy = str(error).partition("\n")
        return cls(level="problem", found=found, remedy=remedy or None)

    @classmethod
    def joining(cls, findings: Sequence["Finding"]) -> "Finding":
        """A line for each, at the level of the worst."""
        return cls(
            level=max((finding.level for finding in findings), key=get_args(Level).index),
            found="\n".join(dict.fromkeys(finding.found for finding in findings)),
            remedy="\n".join(dict.fromkeys(finding.remedy for finding in findings if finding.remedy)) or None,
        )
