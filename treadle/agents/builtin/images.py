"""Showing the model an image. The editor copies it out, so the sandbox decides what can be seen."""

import base64
import re

from treadle.agents.builtin.record import Image
from treadle.process.sandbox.box import Box
from treadle.process.untrusted_files import read_untrusted

COPY = ".treadle-image"
"""In the scratch folder."""
LARGEST = 3_750_000
"""In base64, that is all that Anthropic takes."""
SIGNATURES = {
    "image/png": r"\x89PNG\r\n\x1a\n",
    "image/jpeg": r"\xff\xd8\xff",
    "image/gif": r"GIF8[79]a",
    "image/webp": r"RIFF[\s\S]{4}WEBP",
}


def image_of(content: bytes) -> Image | None:
    """By its first bytes, since a provider refuses an image that is not what it is called."""
    kind = next((kind for kind, start in SIGNATURES.items() if re.match(start.encode(), content)), None)
    return (
        Image.model_validate({"media_type": kind, "data": base64.b64encode(content).decode()})
        if kind
        else None
    )


def copied_image(box: Box) -> Image | None:
    return image_of(read_untrusted(box.scratch / COPY, box.scratch, LARGEST) or b"")
