"""The base of every value that is stored or sent."""

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """Frozen, and tolerant of unknown fields: stored values only ever gain fields, with defaults."""

    model_config = ConfigDict(frozen=True, extra="ignore")
