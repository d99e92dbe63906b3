"""Reading a language with braces just far enough to see its statements: words, literals and brackets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_COMMENT = r"//[^\n]*|/\*.*?\*/"
_QUOTED = r'"(?:\\.|[^"\\\n])*"'
_REST = r"[\w$]+|=>|::|:=|\+\+|--|\S"
# A slash starts a regular expression only where a value is due.
_VALUE_IS_DUE = r"(?:(?<=[(,=:\[!&|?])|(?<=[(,=:\[!&|?>] )|(?<=return )|(?<=  )|(?<=\t))"
_REGEX = _VALUE_IS_DUE + r"/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n\[])+/"
_CHARACTER = r"'(?:\\[^\n][^'\n]{0,8}|[^'\\\n])'"
_TEMPLATE = r"`(?>(?:\\.|\$\{(?:[^{}`]|`[^`]*`|\{[^{}]*\})*\}|[^`\\])*)`"


def _tokens(*literals: str) -> re.Pattern[str]:
    return re.compile("|".join([f"(?P<comment>{_COMMENT})", *literals, _REST]), re.DOTALL)


SCRIPT_TOKENS = _tokens(_QUOTED, r"(?<!\w)'(?:\\.|[^'\\\n])*'", _TEMPLATE, _REGEX)
GO_TOKENS = _tokens(_QUOTED, _CHARACTER, r"`[^`]*`")
RUST_TOKENS = _tokens(r'b?r(?P<fence>#*)".*?"(?P=fence)', r'"(?:\\.|[^"\\])*"', _CHARACTER)

# Comments that a compiler or a runner obeys.
_DIRECTIVE = re.compile(
    r"//go:build|// \+build|.*@(?:jest|vitest)-environment|// (?:Unordered o|O)utput:", re.S
)
_ENDS_A_VALUE = re.compile(r"""[\w$"'`(\[{]|/.|\+\+|--|>""")
_STARTS_A_STATEMENT = re.compile(r"""(?!(?:else|catch|finally|as|satisfies|from|instanceof)$)[\w$@]|//|/\*""")


class Unbalanced(Exception):
    pass


@dataclass
class Token:
    """A word, a literal, a sign, or a bracket with all that it holds."""

    text: str
    inside: list["Token"] = field(default_factory=list)
    starts_line: bool = field(default=False, compare=False)


def read(source: str, tokens: re.Pattern[str]) -> list[Token]:
    open_brackets, end = [Token("")], 0
    for found in tokens.finditer(source):
        text = found[0]
        if found["comment"] and not _DIRECTIVE.match(text):
            continue
        token, end = Token(text, starts_line="\n" in source[end : found.start()]), found.end()
        if text in _CLOSERS.values():
            if _CLOSERS.get(open_brackets.pop().text) != text:
                raise Unbalanced
            continue
        open_brackets[-1].inside.append(token)
        if text in _CLOSERS:
            open_brackets.append(token)
    if len(open_brackets) > 1:
        raise Unbalanced
    return open_brackets[0].inside


def statements(tokens: Sequence[Token], *, by_lines: bool) -> list[list[Token]]:
    """With `by_lines`, the end of a line may end one, as in JavaScript and Go. Otherwise a block does."""
    found: list[list[Token]] = [[]]
    for token in tokens:
        last = found[-1][-1].text if found[-1] else ""
        if by_lines:
            ended = token.starts_line and bool(
                _ENDS_A_VALUE.match(last) and _STARTS_A_STATEMENT.match(token.text)
            )
        else:
            ended = last == "{" and token.text not in ("else", ".", "?", "=")
        governs = outline(found[-1][-2:]) in ("if (", "for (", "while (") or last == "else"
        if (ended and not governs) or token.text == ";":
            found.append([])
        if token.text != ";":
            found[-1].append(token)
    return [statement for statement in found if statement]


def split(tokens: Sequence[Token], separator: str = ",") -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def flat(tokens: Sequence[Token]) -> Iterator[str]:
    for token in tokens:
        yield token.text
        if token.text in _CLOSERS:
            yield from flat(token.inside)
            yield _CLOSERS[token.text]


def outline(tokens: Sequence[Token]) -> str:
    """Spaced out, with no literal and nothing of what brackets hold, for a pattern to match."""
    return " ".join('"' if token.text[0] in "\"'`" and token.text[1:] else token.text for token in tokens)


def shown(tokens: Sequence[Token]) -> str:
    text = " ".join(flat(tokens))[:200]
    return re.sub(r" (?=[.,:()\[\]!])|(?<=[.(\[#]) |(?<=::) ", "", text).partition(" {")[0] or text
