"""What may be added to a test file in JavaScript and TypeScript, Go and Rust. A language is one row."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from treadle.checks.protection.additions import brackets
from treadle.checks.protection.additions.brackets import Token, flat, outline, split

Binding = tuple[str, str]
"""A name, and what is imported under it."""
UNNAMED = "*"
"""The name of an import that is there for its effects, or that brings names which nobody can see."""


@dataclass(frozen=True)
class Dialect:
    """The patterns match a statement's `outline`."""

    tokens: re.Pattern[str]
    by_lines: bool
    imports: Callable[[Sequence[Token]], list[Binding] | None]
    suite: re.Pattern[str]
    """Holds tests in its last block."""
    test: re.Pattern[str]
    """May be added whatever its title. Further checks may go at the end of one that exists."""
    declaration: re.Pattern[str]
    """May be added if its `name` is new."""
    check: re.Pattern[str]
    table: re.Pattern[str]
    """What comes before brackets that hold rows of cases, to which more may be added."""
    never: re.Pattern[str]
    """Searched for in all of an added statement, however deep."""


def _script_imports(statement: Sequence[Token]) -> list[Binding] | None:
    shape = outline(statement)
    if re.fullmatch(r'import "', shape):
        return [(UNNAMED, statement[1].text[1:-1])]
    if found := re.fullmatch(r'import (.*) from "( (?:with|assert) \{)?', shape):
        end = len(statement) - (4 if found[2] else 2)
        clause, source = statement[1:end], statement[end + 1].text[1:-1]
    elif re.fullmatch(r"(?:const|let|var) \S+ = require \(", shape):
        clause, source = statement[1:2], "".join(flat(statement[-1].inside))[1:-1]
    else:
        return None
    bindings = []
    for part in split([token for token in clause if token.text != "type"]):
        named = part[0].text == "{"
        for words in ([*flat(one)] for one in (split(part[0].inside) if named else [part])):
            words = words[1:] if words[0] == "type" and len(words) in (2, 4) else words
            bindings.append((words[-1], f"{source}:{words[0] if named else ''}"))
    return bindings


def _go_imports(statement: Sequence[Token]) -> list[Binding] | None:
    if statement[0].text != "import":
        return None
    words = [word for word in flat(statement[1:]) if word not in "();"]
    bindings = []
    for before, word in zip(['"', *words], words, strict=False):
        if word[0] in '"`':
            own = re.sub(r"[/.]v\d+$", "", word[1:-1]).rpartition("/")[2]
            name = own if before[0] in '"`' else before
            bindings.append((UNNAMED if name in (".", "_") and own != "embed" else name, word[1:-1]))
    return bindings


def _rust_imports(statement: Sequence[Token]) -> list[Binding] | None:
    def paths(tokens: Sequence[Token], prefix: tuple[str, ...]) -> Iterator[Binding]:
        words = (*prefix, *(token.text for token in tokens if token.text not in ("::", "{", "self")))
        if tokens[-1].text == "{":
            for part in split(tokens[-1].inside):
                yield from paths(part, words)
        elif words:
            # A glob never outranks a name that the file declares or imports, and `_` is no name.
            yield " ".join(words) if words[-1] in ("*", "_") else words[-1], " ".join(words)

    return list(paths(statement[1:], ())) if statement[0].text == "use" and statement[1:] else None


_MODIFIERS = r"(?: \. \w+| \(| \"| < .* >)*"
_RUST_ITEM = r"(?:# \[ )*(?:pub (?:\( )?)?(?:(?:async|unsafe|const) )*"

SCRIPT = Dialect(
    tokens=brackets.SCRIPT_TOKENS,
    by_lines=True,
    imports=_script_imports,
    suite=re.compile(rf"(?:await )?(?:(?:test \. )?describe|suite|context){_MODIFIERS} \(|for \( \{{"),
    test=re.compile(
        rf"(?:await )?(?:(?:t|Deno) \. )?(?:x?(?:describe|it|test)|suite|context|specify|bench)"
        rf"{_MODIFIERS} \("
        r"|for \( \{|[\w$\[]+(?: \. [\w$]+| \()* \. forEach \("
    ),
    declaration=re.compile(
        r"(?:export )?(?:async )?(?:const|let|var|function(?: \*)?|class|type|interface|enum) "
        r"(?P<name>[\w$]+|[{\[]).*"
    ),
    check=re.compile(
        r"(?:await )?(?:expect\w*(?: \. soft)?|assert\w*(?: \. \w+)*|t \. (?:is|not|true|false|\w*[eE]qual))"
        r" \((?: \. \w+| \()*"
    ),
    table=re.compile(r"\. (?:each|for) \($|\b(?:\w*[tT]ests|\w*[cC]ases|table|examples)(?: : .*)? =$"),
    never=re.compile(
        r"(?:describe|it|test|suite|context)(?: \. \w+)* \. only\b|\bf(?:it|describe) \(|, \{ only : true"
        r"|process \. exit \(|\b(?:vi|jest) \. (?:mock|unmock|hoisted) \("
        r"|^(?:test \. (?:before|after|use\b|skip \( (?![\"'`])|fixme \( (?![\"'`])|fail \( (?![\"'`])))"
    ),
)
GO = Dialect(
    tokens=brackets.GO_TOKENS,
    by_lines=True,
    imports=_go_imports,
    suite=re.compile(r"(?!)"),
    test=re.compile(r"(?!)"),
    declaration=re.compile(r"(?:func(?: \()?|type|var|const) (?P<name>\w+|\().*"),
    check=re.compile(r"if .*|(?:assert|require) \. .*|t \. Run \("),
    table=re.compile(
        r"\[ (?:\* )?(?:struct \{|\w*(?:[cC]ase|[tT]est)\w*)$|\b(?:tests|\w*[cC]ases) :?= [^{]*$"
    ),
    never=re.compile(r"^func (?:init|TestMain) \(|^var _ =|\bos \. Exit \("),
)
RUST = Dialect(
    tokens=brackets.RUST_TOKENS,
    by_lines=False,
    imports=_rust_imports,
    suite=re.compile(rf"{_RUST_ITEM}mod \w+ \{{"),
    test=re.compile(rf"{_RUST_ITEM}impl\b.*|(?:\w+ :: )*\w+ ! [({{]"),
    declaration=re.compile(
        rf"{_RUST_ITEM}(?:fn|mod|struct|enum|trait|type|const|static|macro_rules !) (?P<name>\w+).*"
    ),
    check=re.compile(r"assert\w* ! \("),
    table=re.compile(r"\b(?:tests|\w*cases|table) =(?: vec !| &)?$"),
    never=re.compile(r"\bexit \(|# \[ (?:\w+ :: )?(?:ctor|macro_use)\b|^include !"),
)
