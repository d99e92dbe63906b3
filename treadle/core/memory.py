"""The memory file: a Markdown list of facts, which people may edit and put words around."""

import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from treadle.errors import TreadleError
from treadle.protocol.memory import Fact

MOST_FACTS = 40
LARGEST_FILE = 64 * 1024
FORM = "- Text. (`PATH` at BLOB, from run ID)"
_NEW_FILE = b"""\
# Memory

What treadle's runs have learnt about this repository. Agents are told a fact
until the file that it names changes. Edit or delete any.
"""
_FACT = re.compile(
    r"(?P<text>.*\S) ?\( ?`(?P<file>[^`]+)` at (?P<blob>[0-9a-f]{7,64}), ?from run (?P<run>[\w.-]+) ?\)\.?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Memory:
    content: bytes
    facts: dict[range, Fact]
    """By their lines, from 0, oldest first."""
    unclear: tuple[int, ...]
    """The lines, from 1, that look like facts and are none."""

    @classmethod
    def parse(cls, content: bytes | None) -> "Memory":
        """Raises with a clause that says what is wrong with the whole file."""
        from markdown_it import MarkdownIt

        content = content or _NEW_FILE
        if len(content) > LARGEST_FILE:
            raise TreadleError(f"it is over {LARGEST_FILE // 1024} KB")
        try:
            tokens = MarkdownIt().disable("code").parse(content.decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise TreadleError("it is not UTF-8 text") from None
        facts, unclear = {}, []
        for token in tokens:
            if token.type != "inline" or not token.map:
                continue
            text, in_a_list = " ".join(token.content.split()), token.level > 2
            if in_a_list and (found := _FACT.fullmatch(text)):
                facts[range(*token.map)] = Fact(
                    text=found["text"],
                    file=posixpath.normpath(found["file"]),
                    blob=found["blob"].lower(),
                    run=found["run"],
                )
            elif in_a_list or _FACT.search(text[-1_000:]):
                unclear.append(token.map[0] + 1)
        return cls(content, facts, tuple(unclear))

    def changed(self, adding: Sequence[Fact], removing: Collection[Fact]) -> bytes:
        """All else stays as it is. A new fact replaces one in the same words, and then the oldest."""
        new = list({fact.text.casefold(): fact for fact in adding}.values())[-MOST_FACTS:]
        said = {fact.text.casefold() for fact in new}
        kept = [
            at for at, fact in self.facts.items() if fact not in removing and fact.text.casefold() not in said
        ]
        kept = kept[max(len(kept) + len(new) - MOST_FACTS, 0) :]
        gone = {number for at in self.facts if at not in kept for number in at}

        end = b"\r\n" if b"\r\n" in self.content else b"\n"
        lines = [
            line if line.endswith((b"\n", b"\r")) else line + end for line in self.content.splitlines(True)
        ]
        if not self.facts and new and lines[-1].strip():
            lines.append(end)
        last = max((at.stop for at in self.facts), default=len(lines))
        before = [line for number, line in enumerate(lines[:last]) if number not in gone]
        return b"".join([*before, *(line_of(fact).encode() + end for fact in new), *lines[last:]])


def line_of(fact: Fact) -> str:
    return f"- {fact.text} (`{fact.file}` at {fact.blob}, from run {fact.run})"


def is_writable(fact: Fact) -> bool:
    """Whether its line reads back as itself. One with a backtick in its path would not."""
    return [*Memory.parse(line_of(fact).encode(errors="replace")).facts.values()] == [fact]


def merged(old: Memory, ours: Memory, theirs: Memory) -> bytes:
    """Two runs add to the same end of the file, which to git is a conflict."""
    before, now = old.facts.values(), ours.facts.values()
    return theirs.changed([fact for fact in now if fact not in before], [f for f in before if f not in now])
