"""Markdown with a heading for each story, `### US-001: Title`. A story's boxes are its notes."""

import re
from itertools import takewhile

from treadle.prd.schema import PRIORITY_WORDS, Task
from treadle.prd.task_files.entry import DONE_WORDS, Edit, Entry, TaskFile, passed_over
from treadle.prd.task_files.markdown import Line, box_at, dependencies_in, read_lines, shape_of, subject_of
from treadle.prd.task_graph import refuse_too_many

_STORY = re.compile(
    r"[^\w\[]*(?:\[.?\]\s*)?(?:[\d.]+\s+)?[*\[]*"
    r"(?:(?P<id>(?:US|STORY)[-_ ]?(?:[A-Z]{1,10}-?)?\d{1,6}(?:[.-]\d{1,6})?[a-z]?)|(?:User )?Story (?P<number>\d{1,6}(?:\.\d{1,6})?))"
    r"[*\]]*(?:\s*[:.\u2013\u2014-]\s*|\s+)(?P<title>\S.*)",
    re.IGNORECASE,
)
_DONE_IN_HEADING = re.compile(
    r" ?(?:[✅✓✔]\ufe0f?(?: (?:DONE|COMPLETED?))?|[(\[](?:done|completed?)[)\]])", re.I
)
_STATUS = re.compile(
    r"[\s*_-]*status[*_:\s]+(?:[^\w\s]+ ?)?(\w+(?:[ -](?:progress|started|do))?)[\s*_.]*$", re.I
)
_PRIORITY = re.compile(r"\bpriority[*_]*:[*_\s]*(?:P?(\d{1,6})|(\w+))", re.IGNORECASE)


def read(text: str) -> TaskFile | None:
    if not re.search(r"^ *#.*(?:US|story)[-_ ]?[A-Z-]*\d", text, re.MULTILINE | re.IGNORECASE):
        return None
    lines = read_lines(text)
    found = {line.number: match for line in lines if line.level and (match := _STORY.match(line.heading))}
    refuse_too_many(len(found))
    shapes = {shape_of(match["id"] or "") for match in found.values()}
    entries, inside = [], set()
    for index, line in enumerate(lines):
        if match := found.get(line.number):
            body = _body(lines, index, found)
            inside.update(other.number for other in body)
            entries.append(_story(line, match, body, shapes))
    # In spec-kit's and Kiro's files, stories are only headings over numbered tasks.
    if not entries or any(line.box and re.match(r"\**T\d{3}", line.box.label) for line in lines):
        return None
    outside = [line.number for line in lines if line.box and line.number not in inside]
    return TaskFile(tuple(entries), subject_of(lines), passed_over(outside, "with a box but in no story"))


def _body(lines: list[Line], index: int, stories: dict[int, re.Match[str]]) -> list[Line]:
    following = (lines[at] for at in range(index + 1, len(lines)))
    level = lines[index].level
    return list(takewhile(lambda line: line.number not in stories and not 0 < line.level <= level, following))


def _story(heading: Line, match: re.Match[str], body: list[Line], shapes: set[str]) -> Entry:
    notes = "\n".join(line.text for line in body).strip().removesuffix("---").strip()
    done, flip = _state(heading, body)
    priority = _PRIORITY.search(f"{heading.heading}\n{notes}")
    task = Task(
        id=match["id"] or match["number"],
        title=_DONE_IN_HEADING.sub("", match["title"]).strip("* ") or match["title"],
        # The boxes change with a tick, and the task must not.
        description=re.sub(r"(?m)^(\s*[-*+] )\[[ xX]\] ", r"\1", notes),
        depends_on=tuple(dependencies_in(re.sub(r"(?i)\b(?:user )?story (?=\d)", "", notes), shapes)),
        priority=priority and (int(priority[1]) if priority[1] else PRIORITY_WORDS.get(priority[2].lower())),
        done=done,
    )
    return Entry(task, heading.number, flip)


def _state(heading: Line, body: list[Line]) -> tuple[bool, tuple[Edit, ...]]:
    """Whether the story is done, and the edits that would say the opposite."""
    if own := box_at(heading.text, heading.text.find(heading.heading), heading.start):
        return own.ticked, (own.flip,)
    boxes = [line.box for line in body if line.box and line.box.counts]
    # Each sign that a story can carry: whether it says done, and how to flip it.
    signs = (
        [
            (
                all(box.ticked for box in boxes),
                [box.flip for box in boxes if not box.ticked] or [box.flip for box in boxes],
            )
        ]
        if boxes
        else []
    )
    for line in body:
        if not line.in_code and (status := _STATUS.match(line.text)):
            done = status[1].lower() in DONE_WORDS
            signs.append(
                (
                    done,
                    [
                        Edit(
                            line.start + status.start(1),
                            line.start + status.end(1),
                            "Pending" if done else "Done",
                        )
                    ],
                )
            )
            break
    marks = [
        Edit(heading.start + m.start(), heading.start + m.end(), "")
        for m in _DONE_IN_HEADING.finditer(heading.text)
    ]
    if marks:
        signs.append((True, marks))
    if any(done for done, _ in signs):
        return True, tuple(edit for done, edits in signs if done for edit in edits)
    end = heading.start + len(heading.text.rstrip("# "))
    return False, tuple(signs[-1][1] if signs else [Edit(end, end, " ✅")])
