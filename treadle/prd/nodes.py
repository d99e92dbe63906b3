"""YAML and JSON as one tree of text that remembers where each part was written."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from treadle.prd.source import Mistake

MAX_DEPTH = 40


@dataclass(slots=True)
class Node:
    """A value is never converted: `true` and `8e6` are text, and only an explicit null is None."""

    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    start: int
    end: int
    # For a value in a mapping: its key, as it was written.
    key: "Node | None" = field(default=None, repr=False)

    @classmethod
    def of(cls, data: object) -> "Node":
        """For values that are in no file."""
        if isinstance(data, dict):
            return cls({key: cls.of(value) for key, value in data.items()}, 0, 0, 0)
        return cls([cls.of(item) for item in data] if isinstance(data, list) else str(data), 0, 0, 0)

    @property
    def text(self) -> str:
        return self.value.strip() if isinstance(self.value, str) else ""

    @property
    def fields(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> "list[Node]":
        """The items of a list; a lone value is a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [self] if self.value else []

    def get(self, *keys: str) -> "Node | None":
        """The value of the first of these keys that is present."""
        return next((self.fields[key] for key in keys if key in self.fields), None)

    def list_under(self, *keys: str) -> "list[Node]":
        """The first list that one of these keys holds."""
        values = (node.value for key in keys if (node := self.get(key)))
        return next((value for value in values if isinstance(value, list)), [])

    def add(self, key: "Node", value: "Node") -> None:
        name = snake_case(key.text)
        if (first := self.fields.get(name)) and first.key:
            raise Mistake(
                key.line, f"duplicate key {key.text!r}: it is also on line {first.key.line}. Keep one."
            )
        value.key = key
        self.fields[name] = value

    def data(self) -> object:
        if isinstance(self.value, list):
            return [item.data() for item in self.value]
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        return self.value

    def nearest(self, path: Iterable[str | int]) -> "Node":
        """The node at `path`, passing over the steps that a short form left out."""
        node = self
        for step in path:
            if isinstance(step, str):
                node = node.fields.get(step, node)
            elif isinstance(node.value, list) and step < len(node.value):
                node = node.value[step]
        return node

    def line_of(self, *path: str | int) -> int:
        node = self.nearest(path)
        return (node.key or node).line


@lru_cache(maxsize=1024)
def snake_case(key: str) -> str:
    """`Acceptance Criteria`, `acceptance-criteria` and `acceptanceCriteria` are one key."""
    return re.sub(r"[\s_-]+|(?<=[a-z])(?=[A-Z])", "_", key).lower()
