"""One command of a script: its words, the wrappers around it, and how the script comes to it."""

import posixpath
import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

Words = tuple[str, ...]

SHELLS = {"sh", "bash", "zsh", "dash"}
INTERPRETERS = {*SHELLS, "python", "node", "tsx", "ts-node", "ruby", "perl", "php"}
_ASSIGNMENT = re.compile(r"\w+=")
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*|\$[({]?PY(?!TEST)\w*[)}]?")
# What runs its arguments as a command, and those of its options that take a word.
_WRAPPERS = {
    "command|exec|nohup|setsid|stdbuf|time|cross-env|bundle exec": "",
    "sudo|env": "-u -g -C --user --unset --chdir",
    "nice|timeout|xvfb-run|c8|nyc": "-s -r --signal --reporter",
    "xargs": "-I -d -a",
    "npx|bunx|(npm|pnpm|yarn) (exec|dlx)": "-p --package -w --workspace",
    "uvx|(uv|poetry|pipenv|pdm|hatch|pixi|conda|coverage) run": "-n -p -e --name --with --with-requirements "
    "--extra --group --python --project --directory --package --from --env-file --source --rcfile",
    "python": "-W -X",
}
_MOST_WRAPPERS = 16


@dataclass(frozen=True)
class SimpleCommand:
    words: Words = ()
    """Unquoted, and without wrappers such as `uv run`, `timeout 5` and `python -m`."""
    wrappers: tuple[Words, ...] = field(default=(), compare=False)
    """The whole command as each of them is given it, outermost first."""
    as_module: bool = False
    folder: str = "."
    """Where `cd` has led by then."""
    sure: bool = True
    """It has run if the script exits 0. False when in doubt."""
    handled: bool = False
    """The script goes on if it fails."""
    tolerated: bool = False
    """And plainly lets that failure pass."""

    @property
    def program(self) -> str:
        name = posixpath.basename(self.words[0])
        return "python" if _PYTHON.fullmatch(name) else {"py.test": "pytest"}.get(name, name)

    @property
    def line(self) -> str:
        """With its program under the usual name, for a pattern to match."""
        return " ".join((self.program, *self.words[1:]))

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if not word.startswith("-") and not _ASSIGNMENT.match(word)]

    @property
    def inline_script(self) -> str | None:
        if self.program in SHELLS:
            return next((b for a, b in pairwise(self.words) if re.fullmatch(r"-[a-z]*c[a-z]*", a)), None)
        return " ".join(self.words[1:]) if self.program == "eval" else None

    @property
    def reads_script(self) -> bool:
        """From its standard input."""
        return self.program in SHELLS and ("-s" in self.words or set(self.operands) <= {"pipefail"})

    def going_on(self, *, tolerated: bool) -> "SimpleCommand":
        return replace(self, handled=True, tolerated=self.tolerated or tolerated)

    def option(self, *names: str) -> str | None:
        for word, following in zip(self.words, (*self.words[1:], None), strict=True):
            name, equals, value = word.partition("=")
            if name in names:
                return value if equals else following
        return None

    def unwrapped(self) -> "SimpleCommand":
        # The program, and then with its first operand: each name, and where the words after it start.
        names = {self.program: 1}
        names |= {f"{self.program} {word}": self.words.index(word, 1) + 1 for word in self.operands[:1]}
        found = [(name, row) for name in names for row in _WRAPPERS if re.fullmatch(row, name)]
        if not found or len(self.wrappers) == _MOST_WRAPPERS or self.words[:2] == ("command", "-v"):
            return self
        (name, row), words = found[0], self.words
        start = names[name]
        while start < len(words) and re.fullmatch(r"-.*|\w+=.*|[\d.]+[smhd]?", words[start], re.DOTALL):
            start += 2 if words[start] in _WRAPPERS[row].split() else 1
        as_module = words[start - 1 : start] == ("-m",)
        if start >= len(words) or (name == "python" and not as_module):
            return self
        inner = replace(self, words=words[start:], wrappers=(*self.wrappers, words), as_module=as_module)
        return inner.unwrapped()
