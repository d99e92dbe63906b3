"""Markdown with a heading for each story, `### US-001: Title`. A story's boxes are its notes."""

import re
from collections.abc import Container, Iterator
from itertools import takewhile
from typing import NamedTuple

from treadle.prd.schema import PRIORITY_WORDS, Task
from treadle.prd.task_files.entry import DONE_WORDS, Edit, Entry, TaskFile, passed_over
from treadle.prd.task_files.markdown import Line, box_at, read_lines, subject_of
from treadle.prd.task_files.references import References
from treadle.prd.task_graph import refuse_too_many

_MAY_HAVE_STORIES = re.compile(r"^ *#.*(?:US|story)[-_ ]?[A-Z-]{0,12}\d", re.MULTILINE | re.IGNORECASE)
_STORY = re.compile(
    r"[^\w\[]*(?:\[.?\]\s*)?(?:[\d.]+\s+)?[*\[]*"
    r"(?:(?:User )?Story (?=US|\d)|(?=US|STORY))"
    r"(?P<id>(?:(?:US|STORY)(?:[-_][A-Z]{1,10})?[-_]?)?\d{1,6}(?:[.-]\d{1,6})?[a-z]?)\b"
    r"[\s*\]:.\u2013\u2014-]*(?P<title>.*)",
    re.IGNORECASE,
)
_DONE_IN_HEADING = re.compile(
    r" ?(?:[✅✓✔]\ufe0f?(?: (?:DONE|COMPLETED?))?|(?i:[(\[](?:done|completed?)[)\]]))"
)
_STATUS = re.compile(
    r"[\s*_-]*status[*_:\s]+(?:[^\w\s]+ ?)?(\w+(?:[ -](?:progress|started|do))?)[\s*_.✅]*$", re.IGNORECASE
)
_PRIORITY = re.compile(r"\bpriority[*_]*:[*_\s]*(?:P?(\d{1,6})|(\w+))", re.IGNORECASE)


class _Sign(NamedTuple):
    """One of the ways in which a story says whether it is done."""

    done: bool
    flip: list[Edit]


def read(text: str) -> TaskFile | None:
    if not _MAY_HAVE_STORIES.search(text):
        return None
    lines = read_lines(text)
    found = {
        at: match for at, line in enumerate(lines) if line.level and (match := _STORY.match(line.heading))
    }
    # In spec-kit's files, stories are only headings over numbered tasks.
    if not found or any(line.box and re.match(r"\**T\d{3}", line.box.label) for line in lines):
        return None
    refuse_too_many(len(found))
    references = References({match["id"]: [match["id"]] for match in found.values()})
    bodies = {at: _body(lines, at, found) for at in found}
    entries = tuple(_story(lines[at], match, bodies[at], references) for at, match in found.items())
    inside = {line.number for body in bodies.values() for line in body}
    outside = [line.number for line in lines if line.box and line.number not in inside]
    return TaskFile(entries, subject_of(lines), passed_over(outside, "with a box but in no story"))


def _body(lines: list[Line], start: int, stories: Container[int]) -> list[Line]:
    def belongs(at: int) -> bool:
        return at not in stories and not 0 < lines[at].level <= lines[start].level

    return [lines[at] for at in takewhile(belongs, range(start + 1, len(lines)))]


def _story(heading: Line, match: re.Match[str], body: list[Line], references: References) -> Entry:
    notes = "\n".join(line.text for line in body).strip().removesuffix("---").strip()
    notes = re.sub(r"(?m)^([ \t]*[-*+] )\[[ xX]\] ", r"\1", notes)
    signs = list(_signs(heading, body))
    done = any(sign.done for sign in signs)
    flip = [edit for sign in signs if sign.done for edit in sign.flip] if done else signs[0].flip
    priority = _PRIORITY.search(f"{heading.heading}\n{notes}")
    title = _DONE_IN_HEADING.sub("", match["title"]).strip("* ").strip()
    task = Task(
        id=match["id"],
        title=title or notes.partition("\n")[0].strip() or match["id"],
        description=notes,
        depends_on=references.dependencies_of(match["id"], f"{match['title']}\n{notes}"),
        priority=priority and (int(priority[1]) if priority[1] else PRIORITY_WORDS.get(priority[2].lower())),
        done=done,
    )
    return Entry(task, heading.number, tuple(flip))


def _signs(heading: Line, body: list[Line]) -> Iterator[_Sign]:
    """A tick changes the first."""
    if own := box_at(heading.text, heading.text.find(heading.heading), heading.start):
        yield _Sign(own.ticked, [own.flip])
        return
    for line in body:
        if not line.in_code and (status := _STATUS.match(line.text)):
            done = status[1].lower() in DONE_WORDS
            start, end = (line.start + at for at in status.span(1))
            yield _Sign(done, [Edit(start, end, "Pending" if done else "Done")])
            break
    if boxes := [line.box for line in body if line.box and line.box.counts]:
        still_open = [box for box in boxes if not box.ticked]
        yield _Sign(not still_open, [box.flip for box in still_open or boxes])
    marks = [mark.span() for mark in _DONE_IN_HEADING.finditer(heading.text)]
    removals = [Edit(heading.start + start, heading.start + end, "") for start, end in marks]
    end = heading.start + len(heading.text.rstrip("# "))
    yield _Sign(bool(marks), removals or [Edit(end, end, " ✅")])
