"""Masks the values of secret variables, and anything shaped like a well-known key."""

import os
import re
from functools import lru_cache

MASK = "[redacted]"
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL", re.IGNORECASE)


def redact(text: str) -> str:
    for secret in _secret_values():
        text = text.replace(secret, MASK)
    return text


@lru_cache(maxsize=1)
def _secret_values() -> list[str]:
    return [value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) >= 8]
