"""What the Markdown formats share: lines that know whether they are a heading, a box or mere text."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from treadle.prd.task_files.entry import Edit

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_ITEM = re.compile(r"[\s>]*(?:[-*+•]|\d{1,9}[.)])\s+")
# A link, such as [x](url), is no box. Kiro marks an optional task with a star.
_BOX = re.compile(r"\[([^\]]?|\s+|\s*[xX]\s*)\](?!\()(?:\\?\*(?=\s))?\s*(.*)")
_DEPENDENCIES = re.compile(
    r"(?:\bdepends[ _]on|\bblocked by|\b(?:depends|dependencies|deps)[*_]*:)[\s:*_]*([^\n)]{0,500})",
    re.IGNORECASE,
)
_REFERENCES = re.compile(
    r"(?:[\s,&*_`\[\]#]|and\b|tasks?\b)*+([A-Za-z]*[-_]?\d+(?:\.\d+)*[a-z]?\b)(?:\s?[-\u2013]\s?(?=\w))?"
)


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


def shape_of(task_id: str) -> str:
    return re.sub(r"\d.*", "", task_id).upper()


def dependencies_in(text: str, shapes: Collection[str]) -> list[str]:
    """The ids after "depends on" and the like. Only what is shaped like the file's ids is taken for one."""
    found = []
    for phrase in _DEPENDENCIES.finditer(text):
        position, range_from = 0, None
        while (match := _REFERENCES.match(phrase[1], position)) and shape_of(match[1]) in shapes:
            found += _between(range_from, match[1]) if range_from else []
            found.append(match[1])
            position, range_from = match.end(), match[1] if match.end() > match.end(1) else None
    return found


def _between(first: str, last: str) -> list[str]:
    """T012-T015 also names T013 and T014."""
    low, high = (re.fullmatch(r"(.*?)(\d{1,4})", end) for end in (first, last))
    if not low or not high or low[1] != high[1]:
        return []
    return [f"{low[1]}{n:0{len(low[2])}}" for n in range(int(low[2]) + 1, int(high[2]))]
