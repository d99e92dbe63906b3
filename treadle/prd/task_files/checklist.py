"""Markdown checklists, Kiro's `tasks.md` among them: a task is a box with no box beneath it."""

import re
import textwrap
from collections import Counter
from dataclasses import dataclass, field

from treadle.prd.schema import PRIORITY_WORDS, Task
from treadle.prd.task_files.entry import Entry, TaskFile, passed_over
from treadle.prd.task_files.markdown import Line, dependencies_in, read_lines, shape_of, subject_of
from treadle.prd.task_graph import refuse_too_many

# T001, **SC-001**:, [AUTH-2], 1.2., Task 3:. A bare number needs its point, or "5 verbs work" would have an id.
_ID = re.compile(
    r"(?P<open>\*\*|[\[`])?(?:Task )?(?P<id>T\d{1,6}[a-z]?(?:\.\d+)*|[A-Z]{1,10}-\d{1,6}[a-z]?(?:\.\d+)*"
    r"|[A-Z]{1,3}\d{1,6}(?:\.\d+)*(?=[:*\]])|\d{1,4}(?:\.\d{1,4}){1,5}[a-z]?|\d{1,4}(?=[.):]))"
    r"[.):]?(?P<close>\*\*|[\]`])?[.:]?\s+(?:[-\u2013\u2014]\s+)?(?=\S)"
)
_NOT_IDS = re.compile(r"(?:UTF|SHA|ISO|RFC|AES|GPT|CVE|PEP)-")
_PRIORITY = re.compile(
    r"\b(critical|high|medium|low)[ -]priority|priority:? (critical|high|medium|low)", re.I
)
# Context is repeated in each task beneath it, so it has a limit.
_CONTEXT_LENGTH = 1_500


@dataclass(eq=False)
class _Part:
    """A heading or a list item, with the text that belongs to it."""

    line: Line
    parents: "tuple[_Part, ...]"
    notes: list[str] = field(default_factory=list)
    has_box_beneath: bool = False

    @property
    def is_task(self) -> bool:
        box = self.line.box
        return box is not None and box.counts and bool(box.label) and not self.has_box_beneath


def read(text: str) -> TaskFile:
    lines = read_lines(text)
    parts = _outline(lines)
    leaves = [part for part in parts if part.is_task]
    refuse_too_many(len(leaves))
    written = {part: _split_id(part.line.box.label) for part in parts if part.line.box}
    # Numbers that start again in each section are no ids.
    uses = Counter(written[part][0] for part in leaves)
    ids = {part: written[part][0] if uses[written[part][0]] == 1 else "" for part in leaves}
    # What a dependency on each written id means: a parent stands for the tasks beneath it.
    meant: dict[str, list[str]] = {name.upper(): [] for name, _ in written.values() if name}
    for leaf in leaves:
        for part in (*leaf.parents, leaf):
            if ids[leaf] and part in written and written[part][0]:
                meant[written[part][0].upper()].append(ids[leaf])
    shapes = {shape_of(name) for name in meant}
    context = {part: _context(part) for part in parts if part.has_box_beneath}
    entries = []
    for leaf in leaves:
        assert leaf.line.box
        title = written[leaf][1] if ids[leaf] else leaf.line.box.label
        notes = _notes(leaf)
        inherited = [context[parent] for parent in leaf.parents if context[parent]]
        named = dependencies_in("\n".join([title, notes]), shapes)
        needs = [task for name in named for task in meant.get(name.upper(), [name]) if task != ids[leaf]]
        labels = [_label(parent) for parent in leaf.parents if parent.line.level != 1]
        urgency = _PRIORITY.search(" ".join(labels))
        task = Task(
            id=ids[leaf],
            title=title,
            description="\n\n".join(filter(None, [notes, *inherited])),
            depends_on=tuple(needs),
            priority=PRIORITY_WORDS[(urgency[1] or urgency[2]).lower()] if urgency else None,
            group=" / ".join(labels) or None,
            done=leaf.line.box.ticked,
        )
        entries.append(Entry(task, leaf.line.number, (leaf.line.box.flip,)))
    odd = [line.number for line in lines if line.box and not line.box.counts]
    return TaskFile(tuple(entries), subject_of(lines), passed_over(odd, "with a mark other than [ ] or [x]"))


def _outline(lines: list[Line]) -> list[_Part]:
    parts: list[_Part] = []
    headings: list[_Part] = []
    items: list[_Part] = []
    after_blank = False
    for line in lines:
        if line.level:
            headings = [heading for heading in headings if heading.line.level < line.level]
            headings.append(_Part(line, tuple(headings)))
            parts.append(headings[-1])
            items = []
            continue
        if line.is_item or (line.text and after_blank and not line.in_code):
            # One stray space does not nest an item.
            items = [item for item in items if item.line.indent + 1 < line.indent]
        after_blank = not line.text
        if re.fullmatch(r"[-=*_]{3,}", line.text) and not line.in_code:
            continue
        part = _Part(line, (*headings, *items[:10]))
        if line.box and line.box.counts:
            for parent in (*headings, *items):
                parent.has_box_beneath = True
        else:
            owner = next((item for item in reversed(items) if item.line.box), None)
            if owner or (headings and not line.box and not headings[-1].has_box_beneath):
                (owner or headings[-1]).notes.append(line.text)
        if line.is_item:
            parts.append(part)
            items.append(part)
    return parts


def _split_id(label: str) -> tuple[str, str]:
    match = _ID.match(label)
    if not match or _NOT_IDS.match(match["id"]):
        return "", label
    return match["id"], ("" if match["close"] else match["open"] or "") + label[match.end() :]


def _label(part: _Part) -> str:
    line = part.line
    return (line.heading or (line.box.label if line.box else line.text.lstrip(" \t-*+")))[:200].strip("*: ")


def _notes(part: _Part) -> str:
    return re.sub(r"\n{3,}", "\n\n", textwrap.dedent("\n".join(part.notes).expandtabs(4))).strip("\n")


def _context(parent: _Part) -> str:
    if parent.line.level == 1:
        return ""
    return f"Part of: {_label(parent)}\n{_notes(parent)[:_CONTEXT_LENGTH]}".strip()
