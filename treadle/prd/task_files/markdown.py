"""What the Markdown formats share: lines that know whether they are a heading, a box or mere text."""

import re
from dataclasses import dataclass

from treadle.prd.task_files.entry import Edit

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_ITEM = re.compile(r"[\s>]*(?:[-*+•]|\d{1,9}[.)])\s+")
# A link, such as [x](url), is no box. Kiro marks an optional task with a star.
_BOX = re.compile(r"\[([^\]]?|\s+|\s*[xX]\s*)\](?!\()(?:\\?\*(?=\s))?\s*(.*)")


@dataclass(frozen=True, slots=True)
class Box:
    mark: str
    start: int
    label: str

    @property
    def ticked(self) -> bool:
        return self.mark.strip().lower() == "x"

    @property
    def counts(self) -> bool:
        """Other marks, such as `[-]` and `[~]`, mean different things to different people."""
        return self.ticked or not self.mark.strip()

    @property
    def flip(self) -> Edit:
        return Edit(self.start, self.start + len(self.mark), " " if self.ticked else "x")


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    start: int
    text: str
    level: int = 0
    heading: str = ""
    is_item: bool = False
    box: Box | None = None
    in_code: bool = False

    @property
    def indent(self) -> int:
        text = self.text.expandtabs(4)
        return len(text) - len(text.lstrip(" \xa0>"))


def read_lines(text: str) -> list[Line]:
    """Every line but comments. Nesting is left to indentation, as people mean it, not as CommonMark does."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("zero", {"html": True}).enable(["fence", "heading", "lheading", "html_block"])
    tokens = parser.disable("inline").parse(text)
    code: set[int] = set()
    comments: set[int] = set()
    headings: dict[int, tuple[int, str]] = {}
    for index, token in enumerate(tokens):
        first, end = token.map or (0, 0)
        if token.type == "fence":
            code.update(range(first, end))
        elif token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            comments.update(range(first, end))
        elif token.type == "heading_open" and end - first <= 2:
            headings[first] = (int(token.tag[1]), tokens[index + 1].content)
    lines = []
    for index, match in enumerate(_LINE.finditer(text)):
        number, start, written = index + 1, match.start(), match[1].rstrip()
        if index in code:
            lines.append(Line(number, start, written, in_code=True))
        elif index in comments:
            continue
        elif item := _ITEM.match(written):
            lines.append(Line(number, start, written, is_item=True, box=box_at(written, item.end(), start)))
        else:
            lines.append(Line(number, start, written, *headings.get(index, (0, ""))))
    return lines


def box_at(written: str, column: int, line_start: int) -> Box | None:
    match = _BOX.match(written, column)
    return Box(match[1], line_start + match.start(1), match[2]) if match else None


def subject_of(lines: list[Line]) -> str:
    return next((line.heading for line in lines if line.level == 1), "")
