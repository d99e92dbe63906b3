"""Reading and ticking a task file. A new format is a row in one of these lists."""

from codecs import BOM_UTF8
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

from treadle.prd.criteria import resolved_criteria
from treadle.prd.json_nodes import parse_json
from treadle.prd.nodes import Node
from treadle.prd.problems import validated
from treadle.prd.schema import Task
from treadle.prd.source import MIB, Mistake, mistakes_in, read_source
from treadle.prd.task_files import checklist, spec_kit, stories, task_master
from treadle.prd.task_files.entry import Entry, TaskFile
from treadle.prd.task_files.records import read_list
from treadle.prd.task_graph import linked, with_ids
from treadle.prd.yaml_nodes import parse_yaml

_SIZE_LIMIT = 8 * MIB
_MAX_MARKDOWN_LINES = 100_000


# In each list, the first reader that knows the file takes it.
def _record_readers(tag: str | None) -> list[Callable[[Node, str], TaskFile | None]]:
    return [
        partial(read_list, keys=("user_stories", "stories"), mark="passes"),  # Ralph
        partial(task_master.read, current=tag),
        partial(read_list, keys=("tasks",), mark="completed"),  # ralphy
        partial(read_list, keys=("features", "feature_list", "items", "tests"), mark="passes", bare=True),
    ]


_MARKDOWN_READERS = (stories.read, spec_kit.read, checklist.read)
_PARSERS = {".json": parse_json, ".yaml": parse_yaml, ".yml": parse_yaml}


def read_task_file(text: str, name: str, tag: str | None = None) -> TaskFile:
    if parse := _PARSERS.get(PurePath(name).suffix.lower()):
        if text.lstrip().startswith("```"):
            raise Mistake(1, "the file is wrapped in a Markdown code fence. Remove the lines with ```.")
        root = parse(text if text.strip() else "{}")
        readings = (read(root, text) for read in _record_readers(tag))
        sought = "a list of tasks, at the top or under `tasks`, `userStories` or `features`"
    else:
        if text.count("\n") > _MAX_MARKDOWN_LINES:
            raise Mistake(None, f"the file is too long: the limit is {_MAX_MARKDOWN_LINES:,} lines.")
        # Text copied from a web page has no-break spaces. One character for another moves no mark.
        readings = (read(text.replace("\xa0", " ")) for read in _MARKDOWN_READERS)
        sought = (
            "checkbox items (`- [ ] Title`) outside code fences, and story headings (`### US-001: Title`)"
        )
    file = next(filter(None, readings), TaskFile(()))
    if not file.entries:
        passed_over = "".join(f" It {warning}" for warning in file.warnings)
        raise Mistake(None, f"found no tasks. Looked for {sought}.{passed_over}")
    return file.with_tasks(with_ids(file.tasks))


def load_task_file(path: Path, prd_folder: Path) -> TaskFile:
    tag = task_master.current_tag(path)
    with mistakes_in(str(path)):
        file = read_task_file(read_source(path, _SIZE_LIMIT), path.name, tag)
        tasks = [_with_own_keys(entry, str(path), prd_folder) for entry in file.entries]
        file = file.with_tasks(linked(tasks, [entry.line for entry in file.entries]))
        warnings = tuple(f"{path.name}: {warning}" for warning in file.warnings)
        return TaskFile(file.entries, " ".join(file.subject.split()), warnings, tag)


def _with_own_keys(entry: Entry, name: str, folder: Path) -> Task:
    if entry.own_keys is None:
        return entry.task
    title = Node(entry.task.title, entry.line, 0, 0)
    own = validated(Task, replace(entry.own_keys, value=entry.own_keys.fields | {"title": title}), name)
    criteria = resolved_criteria(own.acceptance_criteria, entry.own_keys, folder)
    return entry.task.but(acceptance_criteria=criteria, agent=own.agent)


def tick(content: bytes, name: str, done: Mapping[str, bool], tag: str | None = None) -> bytes:
    """`content` with these task ids ticked or unticked. Ids that it lacks are ignored.

    Raises TreadleError if it is not a task file.
    """
    text = content.decode("utf-8-sig", errors="surrogateescape")
    with mistakes_in(name):
        entries = read_task_file(text, name, tag).entries
    to_flip = (entry for entry in entries if done.get(entry.task.id, entry.task.done) != entry.task.done)
    pieces, position = [], 0
    for edit in sorted(edit for entry in to_flip for edit in entry.flip):
        pieces += [text[position : edit.start], edit.text]
        position = edit.end
    mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
    return mark + "".join([*pieces, text[position:]]).encode(errors="surrogateescape")
