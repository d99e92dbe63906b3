"""Markdown that is about to leave this machine, for anyone to read."""

import re
from pathlib import Path

from treadle.reporting.markdown import inert
from treadle.storage.folder import home
from treadle.storage.secrets import redact


def public(text: str, repository: Path) -> str:
    """Without secrets, and without the folders that name this machine's user."""
    text, folders = redact(text), {str(folder) for folder in (home(), repository, Path.home())} - {"/"}
    spellings = folders | {inert(folder, 5_000) for folder in folders}
    # The longest first, so that one inside another goes whole. The mark must mean nothing in Markdown.
    for spelt in sorted(spellings, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.]){re.escape(spelt)}(?![\w-])", "…", text)
    return text
