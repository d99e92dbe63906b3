"""The PRD's `policy` rules, applied to a tool call. Rules guide an agent; only the sandbox guards.

A rule is written like the command that it is about. The rule that spells out most of a command decides it,
and the strictest of a line's commands decides the line. `sudo make` is two commands: itself, and `make`.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from treadle.checks.shell.commands import Words
from treadle.checks.shell.parser import every_command_in
from treadle.prd.schema import Policy
from treadle.protocol.value import Value

Action = Literal["allow", "confirm", "deny"]
_STRICTNESS: tuple[Action, ...] = ("allow", "confirm", "deny")

SHIPPED_DENIALS = (
    *(f"git push {how}" for how in ("--force*", "-f", "+*", "--mirror", "--delete", "-d", ":*")),
    *(
        f"rm {recursive} {everything}"
        for recursive in ("-r", "-R", "--recursive")
        for everything in ("/", "/[*]", "~", "~/", "~/[*]", "$HOME", "$HOME/", "$HOME/[*]")
    ),
    *("mkfs*", "dd of=/dev/[hsv]d*", "dd of=/dev/nvme*", "shutdown", "reboot", "poweroff"),
    *(f"{tool} publish" for tool in ("npm", "pnpm", "yarn", "cargo", "uv", "poetry")),
    *("twine upload", "gh repo delete", "treadle approve", "treadle resume"),
)


class Ruling(Value):
    action: Action = "allow"
    rule: str | None = None


def rule_on_line(policy: Policy, line: str) -> Ruling:
    rulings = []
    for layers in dict.fromkeys((*command.wrappers, command.words) for command in every_command_in(line)):
        named = [(words[0].rpartition("/")[2], *words[1:]) for words in layers]
        rulings += [_rule_on(policy, command, named[:depth]) for depth, command in enumerate(named)]
    return strictest(rulings + _rulings_on_text(policy, line))


def rule_on_call(policy: Policy, words: Words, text: str) -> Ruling:
    """Of a tool that is neither shell nor editor. `text` has its input too."""
    return strictest([_rule_on(policy, words), *_rulings_on_text(policy, text)]) if words else Ruling()


def rule_on_file(policy: Policy, verb: Literal["view", "edit"], path: str) -> Ruling:
    return _rule_on(policy, (verb, path))


def strictest(rulings: Sequence[Ruling]) -> Ruling:
    return max(rulings, key=lambda r: (_STRICTNESS.index(r.action), r.rule is not None), default=Ruling())


def _rulings_on_text(policy: Policy, line: str) -> list[Ruling]:
    """A rule such as `curl * | sh` or `*DROP TABLE*` is about the line's text, not about one command."""
    text = f" {_squeezed(line)} "
    return [
        ruling
        for ruling in _rulings(policy)
        if re.search(r"[|;&>]|^\*[^*]", rule := ruling.rule or "") and fnmatchcase(text, _anywhere(rule))
    ]


def _rule_on(policy: Policy, command: Words, wrappers: Sequence[Words] = ()) -> Ruling:
    said = {r: part for r in _rulings(policy) if (part := _part_about(r.rule or "", command, wrappers))}
    own = max(said, key=lambda ruling: _weight(ruling, said[ruling]), default=Ruling())
    if own.action == "deny":
        return own
    # Only a rule that names the danger lifts a shipped denial: `git *` allows no force-push.
    for shipped in SHIPPED_DENIALS:
        if _matches(shipped, command) and not _matches(shipped, said.get(own, ())):
            return Ruling(action="deny", rule=shipped)
    return own


def _rulings(policy: Policy) -> list[Ruling]:
    return [Ruling(action=action, rule=rule) for action in _STRICTNESS for rule in getattr(policy, action)]


def _part_about(rule: str, command: Words, wrappers: Sequence[Words]) -> Words:
    """`uv run pytest` and `uv run *` are also about the `pytest` behind `uv run`; `uv run` alone is not."""
    words = _words(rule)
    starts = range(len(words) if any(_matches(rule, wrapper) for wrapper in wrappers) else 1)
    return next((words[start:] for start in starts if _matches(" ".join(words[start:]), command)), ())


def _weight(ruling: Ruling, part: Words) -> tuple[int, ...]:
    lengths = (len(re.sub(r"[*?\s]", "", text)) for text in ("".join(part), ruling.rule or ""))
    return *lengths, _STRICTNESS.index(ruling.action)


def _matches(rule: str, command: Words) -> bool:
    """The program, the rule's options anywhere, and its other words in order; or the whole as one pattern."""
    words = _words(rule)
    if not words or not command:
        return False
    if fnmatchcase(" ".join(command), " ".join(words)):
        return True
    if not fnmatchcase(command[0], words[0].rpartition("/")[2]):
        return False
    remaining = iter(command[1:])
    return all(
        _has_option(word, command) if word.startswith("-") else any(fnmatchcase(w, word) for w in remaining)
        for word in words[1:]
        if word != "*"
    )


def _has_option(option: str, command: Words) -> bool:
    if re.fullmatch(r"-[a-zA-Z]{1,3}", option):
        letters = "".join(word for word in command if re.fullmatch(r"-[a-zA-Z]+", word))
        return set(option) <= set(letters)
    return any(fnmatchcase(word, option) or word.startswith(f"{option}=") for word in command)


def _words(rule: str) -> Words:
    return tuple(word.strip("'\"") for word in rule.split())


def _squeezed(text: str) -> str:
    return " ".join(re.sub(r"([|;&>])", r" \1 ", text).lower().split())


def _anywhere(rule: str) -> str:
    """A pattern for the rule as whole words within a line, but for an end that it leaves open itself."""
    return f"* {_squeezed(rule)} *".replace("* *", "*")
