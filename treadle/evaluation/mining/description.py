"""What an agent is told of a commit: its message without the fix, and the new names that its tests use."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treadle.protocol.text import one_line, plain, seen, shorten

_LONGEST, _MOST_NAMES = 4_000, 30
_CODE_FILE = re.compile(r".*\.(?:pyi?|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|sh|c|cc|cpp|h|hpp|exs?|lua)")
_PROSE_FILE = re.compile(r"(?i).*\.(?:md|rst|txt|adoc)|(?:.*/)?(?:changes|changelog|news|readme|history)")
_WORD = re.compile(r"[^\W\d]\w*")
_TOKEN = re.compile(r"\w+|(?<=\s)-(?=\s)|[^\w\s-]")

_NOT_FOR_THE_AGENT = re.compile(
    r"""^[ ]*(```|~~~)(?s:.*?)(?:^[ ]*\1.*|\Z)                                # a block of code
      | ^(?:diff[ ]--git|@@[ ]|---[ ]a/)(?s:.*)                               # a patch
      | ^(?:[-+]?(?:[ ]{4}|\t)|[ ]*>>>).*\n?                                     # indented code
      | ^(?:(?i:[a-z-]+-(?:by|id|to|on|url)|cc|refs?|see(?:[ -]also)?|link|pr)):[ ].*\n?
      | ^[\w-]+:[ ]+https?://\S+[ ]*$\n?
      | ^\(cherry[ ]picked.*\n?""",
    re.MULTILINE | re.VERBOSE,
)
_REFERENCE = r"""(?:(?:https?://|www\.)[^\s)>]*[^\s)>.,] | (?:\b[\w.-]+/[\w.-]+)?\#\d+\b | \b(?i:gh)-\d+\b
    | \b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}\b)"""
_LEADS_TO_IT = (
    r"(?i:\b(?:(?:fix|close|resolve|addresse?)[esd]*|refs?|see|in|from|since|for|issue|pr|commit):?[ ]+)*"
)
_REFERENCES = re.compile(
    rf"[ ]*[(<\[]{_LEADS_TO_IT}{_REFERENCE}[)>\]] | [ ]*{_LEADS_TO_IT}{_REFERENCE}[:,]?", re.VERBOSE
)
_SAYS_NOTHING = re.compile(
    r"""(?:a|an|the|and|of|to|for|in|it|some|more|minor|small|various|misc|wip|fix|fixe[sd]|fixup|bugs?|bugfix
      |issues?|updat\w+|changes?|clean\w*|up|tweaks?|stuff|things|work|code|tests?|typos?|refactor\w*|review
      |comments|feedback|address|release|prepare|bump|version|v\d*|chore|feat|improve\w*|again|oops|broken)""",
    re.VERBOSE,
)
# The tests of a task do see a change of behaviour, which such a message leaves unsaid.
_TELLS_OF_NO_BEHAVIOUR = re.compile(
    r"""(?:(?:refactor|style|chore|tests?|docs)(?:\(.*?\))?:|(?:refactor\w*|reformat\w*|clean[ ]?up)[ ])
      | (?:(?:add|more|update)\w*[ ])(?:doc\w*[ ]and[ ])?(?:unit[ ])?test(?:s|[ ]cases?)?[ ](?:for|of)[ ]""",
    re.VERBOSE | re.IGNORECASE,
)
_SENTENCE = re.compile(
    r"(?:[^\s]|[ \t]|\n(?![ ]*(?:\n|[-*][ ])))+?(?:(?<=\S[.!?])(?:[ ]+|$\n?)|$(?!\n[ ]*[^-*\s]))", re.M
)
_NAME_OF_CODE = re.compile(r"\b\w*(?:_\w|[a-z][A-Z])\w*|\b\w+(?=\()|(?<=`)\w+(?=`)")

_TEXT_IN_CODE = re.compile(
    r"""(\"{3}|'{3})(?s:.*?)\1 | (?<!\S)/\*(?s:.*?)(?:\*/|\Z) | (?:^|[ ])(?:\#|//)(?:[ /!].*)?$
      | (?P<string>"(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*')""",
    re.MULTILINE | re.VERBOSE,
)
_DEFINES = re.compile(
    r"""\b(?:def|class|function\*?|fn|func(?:[ ]\([^)]*\))?|type|interface|struct|enum|trait|module)[ ]+(\w+)
      | ^(?:export[ ]+|pub[ ]+)?(?:(?:const|let|var|static)[ ]+)?(\w+)[ ]*(?::[^=\n]+)?=(?!=)
      | \.(\w+)[ ]*(?::[^=\n]+)?=(?!=)
      | ^[ \t]+([A-Z]\w*)[ ]*=(?!=) | ^[ \t]+(?:pub[ ]|readonly[ ])?(\w+)\??:[ ]\w
      | ^[ \t]*(?:(?:public|static|async|get)[ ]+)*(?:[\w<>\[\]]+[ ])?(\w+)\([^()\n]*\)[^()\n;=]*\{""",
    re.MULTILINE | re.VERBOSE,
)
_SIGNATURE = re.compile(r"\b(?:def|function)[ ]+(\w+)\(((?:[^()]|\([^()]*\))*)\)")
_PARAMETER = re.compile(r"(?:^|[,{])\s*(\w+)")
_IMPORT = re.compile(
    r"^\s*(?:from\s+\S+\s+import\s*\([^)]*\)|(?:import|export)\s*\{[^}]*\}|(?:from|import|use)\b.*)",
    re.MULTILINE,
)
_KEYWORDS = {"if", "for", "while", "switch", "catch", "function", "self", "cls", "else", "constructor"}


class Edit(NamedTuple):
    path: str
    old: str
    new: str

    def added(self, *, strings: bool = False) -> str:
        """Its new lines, without comments."""
        known = {line.strip() for line in _code(self.old, strings=strings).splitlines()}
        return "\n".join(n for n in _code(self.new, strings=strings).splitlines() if n.strip() not in known)


class Description(NamedTuple):
    title: str
    text: str
    says_enough: bool
    private: list[str]
    """New names that the tests use, though they are not public."""


def describe(message: str, source: Sequence[Edit], tests: Sequence[Edit]) -> Description:
    message = _NOT_FOR_THE_AGENT.sub("", seen(plain(message)).strip())
    message = _REFERENCES.sub("", re.sub(r"\[([^\]\n]+)\]\([^)\n]+\)", r"\1", message))
    code = [edit for edit in source if not _PROSE_FILE.fullmatch(edit.path)]
    subject, newline, body = message.strip().partition("\n")
    message = _without_the_fix(subject, code) + newline + _without_the_how(body, code, tests)
    lines = [line.rstrip() for line in message.splitlines() if _WORD.search(line) or not line.strip()]
    subject, _, body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip().partition("\n")
    body = (
        body.strip() if len(one_line(subject, _LONGEST)) == len(one_line(subject)) else f"{subject}\n{body}"
    )
    names = dict(_new_names([edit for edit in source if is_code(edit.path)], tests))
    private = [name for name in names if name.startswith("_") and not name.endswith("__")]
    listed = [f"- {one_line(what)}" for name, what in names.items() if name not in private][:_MOST_NAMES]
    words = _WORD.findall(f"{subject} {body}".lower())
    telling = [word for word in words[words[:1] == ["add"] :] if not _SAYS_NOTHING.fullmatch(word)]
    is_a_change = len(words) > 1 and not _TELLS_OF_NO_BEHAVIOUR.match(subject)
    parts = [shorten(body, _LONGEST), "\n".join(["Use these new names:", *listed]) if listed else ""]
    return Description(
        title=one_line(subject),
        text="\n\n".join(filter(None, parts)),
        says_enough=bool(telling) and bool(listed or body.strip() or is_a_change),
        private=private,
    )


def is_code(path: str) -> bool:
    return bool(_CODE_FILE.fullmatch(path))


def _code(text: str, *, strings: bool = False) -> str:
    return _TEXT_IN_CODE.sub(lambda found: (found[0] if strings else '""') if found["string"] else "", text)


def _without_the_how(body: str, source: Sequence[Edit], tests: Sequence[Edit]) -> str:
    """Without the sentences that quote the change, or name what only it uses."""
    known = {
        word for text in (*(e.old for e in source), *(e.new for e in tests)) for word in _WORD.findall(text)
    }
    means = {word for edit in source for word in _WORD.findall(edit.added())} - known
    body = _without_the_fix(body.replace("…", "..."), source)
    return _SENTENCE.sub(
        lambda found: "" if "…" in found[0] or means & {*_NAME_OF_CODE.findall(found[0])} else found[0], body
    )


def _without_the_fix(message: str, source: Sequence[Edit]) -> str:
    """Each piece of code that the change adds gives way to an ellipsis. A name, or `name()`, stays."""
    lines = [line.strip() for edit in source for line in edit.added(strings=True).splitlines()]
    added = {run for line in lines for run in _runs(_TOKEN.findall(line))}
    gone = [Edit(path, new, old).added(strings=True) for path, old, new in source]
    removed = "".join("".join(gone).split())
    tokens = list(_TOKEN.finditer(message))
    spans: list[list[int]] = []
    for n, run in enumerate(_runs([token[0] for token in tokens])):
        if run in added and spans and n < spans[-1][1]:
            spans[-1][1] = n + 3
        elif run in added:
            spans.append([n, n + 3])
    for first, last in reversed(spans):
        start, end = tokens[first].start(), tokens[last - 1].end()
        piece = message[start:end]
        if "".join(piece.split()) in removed:
            # It tells of the fault.
            continue
        is_statement = piece in lines and " " in piece and piece[0].islower()
        if is_statement or re.search(r"[=+*%<>\[\]{}&|^!?]| [-/] |\w\([^)]", piece):
            message = f"{message[:start]}…{message[end:]}"
    return re.sub(r"`[^`\n]*…[^`\n]*`", "…", message)


def _runs(tokens: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return zip(tokens, tokens[1:], tokens[2:], strict=False)


def _new_names(source: Sequence[Edit], tests: Sequence[Edit]) -> Iterator[tuple[str, str]]:
    """Each with the words that tell of it."""
    # A script has its code in strings.
    used = "\n".join(edit.added(strings=edit.path.endswith("sh")) for edit in tests)
    imported = set(_WORD.findall(" ".join(_IMPORT.findall("\n".join(e.added(strings=True) for e in tests)))))
    members = set(re.findall(r"\.(\w+)", used))
    own = {name for edit in tests for name in _defined(_code(edit.new))}
    own |= set(re.findall(r"(\w+) = ", used))
    needed = imported | members | (set(_WORD.findall(used)) - own)
    keywords = set(re.findall(r"(\w+)(?:=(?!=)|: )", used))
    words = {word for edit in tests for word in _WORD.findall(edit.new)}
    # What only moves from one file to another is there already.
    known = {name for edit in source for name in _defined(_code(edit.old))}
    for path, old_text, new_text in source:
        old, new = _code(old_text), _code(new_text)
        module = posixpath.basename(re.sub(r"(?:/(?:__init__|index|mod))?\.\w+$", "", path))
        if not old_text and module in imported:
            yield module, f"the module {path}"
        for name in _defined(new):
            if name in needed and name not in known and not re.fullmatch(r"__\w+__", name):
                # Where a member belongs is for the agent to find. What is imported must be in its place.
                is_imported = re.search(rf"^(?=\S)[^(\n]*\b{name}\b", new, re.MULTILINE)
                yield name, f"`{name}`, in {path}" if is_imported else f"`{name}`"
        had = set(_parameters(old))
        for function, name in _parameters(new):
            if (function, name) not in had and name in keywords and function in words:
                yield f"{name} {function}", f"`{name}`, a parameter of `{function}`"


def _defined(code: str) -> list[str]:
    return [name for groups in _DEFINES.findall(code) if (name := "".join(groups)) not in _KEYWORDS]


def _parameters(code: str) -> Iterator[tuple[str, str]]:
    """Of public functions. A constructor goes by the name of its class."""
    for found in _SIGNATURE.finditer(code):
        classes = re.findall(r"\bclass (\w+)", code[: found.start()]) if found[1] == "__init__" else []
        if not (function := classes[-1] if classes else found[1]).startswith("_"):
            yield from ((function, name) for name in _PARAMETER.findall(found[2]) if name not in _KEYWORDS)
