"""Choosing the reader for a task file. A new format is a new file and a place in one of these lists."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from treadle.prd.criteria import resolved_criteria
from treadle.prd.json_nodes import parse_json
from treadle.prd.nodes import Node
from treadle.prd.problems import validated
from treadle.prd.schema import Task
from treadle.prd.source import MIB, Mistake, mistakes_in, read_source
from treadle.prd.task_files import checklist, feature_list, ralph, ralphy, spec_kit, stories, task_master
from treadle.prd.task_files.entry import Entry, TaskFile
from treadle.prd.task_graph import linked, with_ids
from treadle.prd.yaml_nodes import parse_yaml

_SIZE_LIMIT = 8 * MIB
_MAX_MARKDOWN_LINES = 100_000

# In each list, the first reader that knows the file takes it.
_RECORD_READERS = (ralph.read, task_master.read, ralphy.read, feature_list.read)
_MARKDOWN_READERS = (stories.read, spec_kit.read, checklist.read)
_PARSERS = {".json": parse_json, ".yaml": parse_yaml, ".yml": parse_yaml}


@dataclass(frozen=True)
class LoadedTasks:
    tasks: tuple[Task, ...]
    subject: str
    warnings: tuple[str, ...]


def read_task_file(text: str, name: str) -> TaskFile:
    if parse := _PARSERS.get(PurePath(name).suffix.lower()):
        if text.lstrip().startswith("```"):
            raise Mistake(1, "the file is wrapped in a Markdown code fence. Remove the lines with ```.")
        root = parse(text if text.strip() else "{}")
        readings = (read(root, text) for read in _RECORD_READERS)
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
    tasks = with_ids([entry.task for entry in file.entries])
    entries = (replace(entry, task=task) for entry, task in zip(file.entries, tasks, strict=True))
    return replace(file, entries=tuple(entries))


def load_task_file(path: Path, prd_folder: Path) -> LoadedTasks:
    with mistakes_in(str(path)):
        file = read_task_file(read_source(path, _SIZE_LIMIT), path.name)
        tasks = [_with_own_keys(entry, str(path), prd_folder) for entry in file.entries]
        lines = [entry.line for entry in file.entries]
        warnings = tuple(f"{path.name}: {warning}" for warning in file.warnings)
        return LoadedTasks(linked(tasks, lines), " ".join(file.subject.split()), warnings)


def _with_own_keys(entry: Entry, name: str, folder: Path) -> Task:
    if entry.own_keys is None:
        return entry.task
    title = Node(entry.task.title, entry.line, 0, 0)
    own = validated(Task, replace(entry.own_keys, value=entry.own_keys.fields | {"title": title}), name)
    criteria = resolved_criteria(own.acceptance_criteria, entry.own_keys, folder)
    return entry.task.model_copy(update={"acceptance_criteria": criteria, "agent": own.agent})
