"""Marking tasks as done in a task file, leaving every other byte as it is."""

from codecs import BOM_UTF8
from collections.abc import Mapping

from treadle.prd.source import mistakes_in
from treadle.prd.task_files.formats import read_task_file


def tick(content: bytes, name: str, done: Mapping[str, bool]) -> bytes:
    """`content` with these task ids ticked or unticked. Ids that it lacks are ignored.

    Raises TreadleError if it is not a task file.
    """
    text = content.decode("utf-8-sig", errors="surrogateescape")
    with mistakes_in(name):
        entries = read_task_file(text, name).entries
    to_flip = (entry for entry in entries if done.get(entry.task.id, entry.task.done) != entry.task.done)
    pieces, position = [], 0
    for edit in sorted(edit for entry in to_flip for edit in entry.flip):
        pieces += [text[position : edit.start], edit.text]
        position = edit.end
    mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
    return mark + "".join([*pieces, text[position:]]).encode(errors="surrogateescape")
