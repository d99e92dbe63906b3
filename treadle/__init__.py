"""treadle: a durable orchestrator for autonomous agent loops.

The names in `__all__` are the public Python interface. Every other module may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treadle.api import Run, do, submit
    from treadle.errors import TreadleError
    from treadle.prd.loader import load_prd
    from treadle.protocol.status import Status

__all__ = ["Run", "Status", "TreadleError", "do", "load_prd", "submit"]

# Loaded on first use, so that the command line does not pay for Temporal before it needs it.
_HOMES = {
    "Run": "treadle.api",
    "Status": "treadle.protocol.status",
    "TreadleError": "treadle.errors",
    "do": "treadle.api",
    "load_prd": "treadle.prd.loader",
    "submit": "treadle.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'treadle' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
