"""Fitting lines to the terminal, which would otherwise cut them in mid-word. Piped output stays whole."""

import shutil
import sys
import textwrap


def terminal_width() -> int | None:
    return max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else None


def fold(line: str, width: int | None, indent: int) -> list[str]:
    """Broken at spaces only, so that a path or an address can still be copied."""
    if width is None or len(line) <= width:
        return [line]
    return textwrap.wrap(
        line,
        width,
        subsequent_indent=" " * indent,
        expand_tabs=False,
        replace_whitespace=False,
        break_long_words=False,
        break_on_hyphens=False,
    )
