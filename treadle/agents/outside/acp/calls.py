"""An ACP agent's tool call, pieced together from its updates, and put in the terms of the policy gate."""

import asyncio
import difflib
import json
import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from acp.schema import (
    ContentToolCallContent,
    FileEditToolCallContent,
    TextContentBlock,
    ToolCallProgress,
    ToolCallStart,
    ToolCallUpdate,
)

from treadle.agents.gate import Clearance, Wish, shown_path

Update = ToolCallStart | ToolCallProgress | ToolCallUpdate

# The protocol leaves a tool's input to the agent. These are the names in use.
_COMMAND_KEYS = ("command", "cmd")
_SHELL = re.compile(r"((/usr)?/bin/)?(ba|z)?sh")
_PATH_KEYS = ("path", "file_path", "filePath", "filepath", "fileName")


@dataclass
class Call:
    id: str
    kind: str = "other"
    title: str = ""
    input: dict[str, Any] = field(default_factory=dict)
    locations: list[str] = field(default_factory=list)
    diffs: list[FileEditToolCallContent] = field(default_factory=list)
    output: str = ""
    clearance: Clearance = field(default_factory=Clearance)
    cleared: Wish | None = None
    """What the gate was last asked."""
    described: asyncio.Event = field(default_factory=asyncio.Event)
    """A call may be announced before the model has written its input."""

    def take(self, update: Update) -> None:
        """An update holds only what has changed."""
        self.kind = self.kind if update.kind in (None, "other") else str(update.kind)
        self.title = update.title or self.title
        if update.raw_input:
            self.input |= (
                update.raw_input if isinstance(update.raw_input, dict) else {"input": update.raw_input}
            )
        self.locations = [location.path for location in update.locations or ()] or self.locations
        content = update.content or ()
        self.diffs = [part for part in content if isinstance(part, FileEditToolCallContent)] or self.diffs
        blocks = [part.content for part in content if isinstance(part, ContentToolCallContent)]
        text = "\n".join(block.text for block in blocks if isinstance(block, TextContentBlock))
        self.output = text or (_as_text(update.raw_output) if update.raw_output else self.output)
        if self.diffs or any(key in self.input for key in (*_COMMAND_KEYS, *_PATH_KEYS)):
            self.described.set()

    @property
    def label(self) -> str:
        return self._command or _listed(self._paths) or self.title

    @property
    def wish(self) -> Wish:
        if command := self._command:
            return Wish("bash", command)
        given = json.dumps(self.input, indent=1, ensure_ascii=False) if self.input else ""
        if self.kind in ("edit", "delete", "move") or self.diffs:
            paths = self._paths or (self.title,)
            changes = "\n".join(map(_shown, self.diffs)) or given
            return Wish("editor", f"{self.kind} {_listed(paths)}\n{changes}".strip(), edits=paths)
        if self.kind in ("read", "search") and self._paths:
            return Wish("editor", f"view {_listed(self._paths)}", views=self._paths)
        words = (self.kind, *str(self.input.get("url") or self.title).split())
        return Wish("other", f"{self.kind} {self.title}\n{given}".strip(), words=words)

    @property
    def _command(self) -> str:
        # Some editors have a `command` too, such as "create". Some agents call a shell's `cat` a read.
        for command in (self.input.get(key) for key in _COMMAND_KEYS):
            if isinstance(command, list):
                return _line_of([str(word) for word in command])
            if isinstance(command, str) and (self.kind == "execute" or not self._named_paths):
                return command
        return self.title if self.kind == "execute" else ""

    @property
    def _named_paths(self) -> list[str]:
        return [path for key in _PATH_KEYS if isinstance(path := self.input.get(key), str)]

    @property
    def _paths(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys([*(diff.path for diff in self.diffs), *self.locations] or self._named_paths)
        )


def _line_of(words: list[str]) -> str:
    """Without the shell that an agent puts around every command, which `deny: ["*"]` would catch."""
    match words:
        case [shell, "-c" | "-lc", line] if _SHELL.fullmatch(shell):
            return line
    return shlex.join(words)


def _shown(diff: FileEditToolCallContent) -> str:
    """Agents send whole files, of which a person needs only what changes."""
    old, new = (text.split("\n") if text else [] for text in (diff.old_text, diff.new_text))
    return "\n".join([f"in {shown_path(diff.path)}", *list(difflib.unified_diff(old, new, lineterm=""))[2:]])


def _listed(paths: tuple[str, ...]) -> str:
    return ", ".join(map(shown_path, paths))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
