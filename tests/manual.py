"""Reading README.md and docs/: their sections, code blocks, tables and links."""

import re

from tests.support import ROOT

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def prose(text):
    return _FENCE.sub("", text)


def section(page, heading):
    """Down to the next heading of the same level or above."""
    level, rest = re.split(rf"(?m)^(##+) {re.escape(heading)}\n", PAGES[page])[1:]
    return re.split(rf"(?m)^#{{2,{len(level)}}} ", rest)[0]


def blocks(text, language):
    return [body for kind, body in _FENCE.findall(text) if kind == language]


def commands(text):
    lines = "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    prompted = re.findall(r"(?m)^\$ (.*)", "".join(blocks(text, "console")))
    return [line for line in lines + prompted if line.strip()]


def spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(text))]


def rows(text):
    """The cells of every table row but the headings."""
    found = re.findall(r"(?m)^\|(?!---)(.*)\|$(?!\n\|---)", text)
    return [[cell.strip() for cell in row.split("|")] for row in found]


def first_column(text):
    return [name for row in rows(text) for name in spans(row[0])]


def links(text):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(text)))


def anchors(text):
    headings = re.findall(r"(?m)^#+ (.*)", prose(text))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
