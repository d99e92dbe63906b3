"""Caps given on the command line, laid over a PRD's."""

from treadle.core.cap_changes import CapChanges
from treadle.prd.loader import with_caps
from treadle.prd.schema import LoadedPrd


def under_caps(loaded: LoadedPrd, caps: CapChanges) -> LoadedPrd:
    budget = with_caps(loaded.prd.budget, **caps.model_dump(exclude_none=True))
    return loaded.model_copy(update={"prd": loaded.prd.model_copy(update={"budget": budget})})
