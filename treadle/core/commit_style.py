"""Writing a commit's subject as a repository's own log does."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from treadle.protocol.text import one_line

WIDTH = 72
_Item = TypeVar("_Item")
_TYPES = "feat|fix|docs|test|tests|refactor|perf|style|build|ci|chore|revert"
_CONVENTIONAL = re.compile(rf"(?P<type>{_TYPES})(?:\((?P<scope>[^()]+)\))?!?: +(?P<words>.+)", re.IGNORECASE)
_BY_AREA = re.compile(r"(?P<scope>[\w./-]+): +(?P<words>.+)")
_PULL_REQUEST = re.compile(r" \(#\d+\)$")
_FILLER = re.compile(r"(?:(?:and|also|please|now|then),? )+(?=\S)", re.IGNORECASE)
# Not a name from the code, whose case matters.
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*(?:[-'][a-z]+)*(?= |,|$)")
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?](?: |$)")
_CLAUSE_END = re.compile(r"[,;:] | \(| (?:so|that|which|when|where|with|by|and|but|because|instead) ")
_LEAST_WORDS = 24
_DOCS = re.compile(r"(?:.*/)?docs?/.*|.*\.(?:md|rst|adoc)|(?:README|CHANGE).*")
_TESTS = re.compile(r"(?:.*/)?(?:tests?|__tests__|spec)/.*|(?:.*/)?test_[^/]*|.*[._](?:test|spec)\.\w+")
_TYPE_BY_VERB = {
    "fix": "fix|mend|repair|correct|resolve|prevent|stop|avoid|handle|guard|make .* pass",
    "refactor": "refactor|rename|move|extract|simplify|split|inline|tidy|clean",
    "perf": "speed|optimi[sz]e|make .* faster",
    "docs": "document",
    "chore": "upgrade|bump|pin|update .*dependenc\\w+",
}
_MOST_FILES = 50
_CLOSING = re.compile(
    r"(\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)\b[:\s]*)"
    r"((?:[\w.-]+/[\w.-]+)?#\d+|GH-\d+|https?://\S+/(?:issues|pull)/\d+)",
    re.IGNORECASE,
)


class Logged(NamedTuple):
    subject: str
    paths: Sequence[str] = ()


class _Parsed(NamedTuple):
    scope: str
    words: str
    paths: Sequence[str]


def headline(text: str, room: int = WIDTH) -> str:
    """The first sentence, ended at a clause or a word where it is too long."""
    first = one_line(text.strip().partition("\n")[0].lstrip("#*- "), 1_000)
    first = first[filler.end() :] if (filler := _FILLER.match(first)) else first
    words = _SENTENCE_END.split(first, maxsplit=1)[0].rstrip(":")
    if len(words) <= room:
        return words
    ends = [end.start() for end in _CLAUSE_END.finditer(words) if _LEAST_WORDS <= end.start() <= room]
    whole = [end for end in ends if words.count("(", 0, end) == words.count(")", 0, end)]
    return words[: whole[-1]].rstrip(",;:") if whole else words[: room + 1].rsplit(" ", 1)[0][:room]


def closing_nothing(text: str, *, unless_in: str = "") -> str:
    """GitHub closes an issue when a commit that says `Fixes #9` is merged, but not for `Fixes issue #9`."""
    meant = {issue for _, issue in _CLOSING.findall(unless_in)}
    return _CLOSING.sub(lambda it: it[0] if it[2] in meant else f"{it[1].rstrip()} issue {it[2]}", text)


def subject_like(log: Sequence[Logged], title: str, paths: Sequence[str]) -> str:
    """For a commit that changes `paths`. With no log to go by, it is git's own custom."""
    conventional = _mostly(log, lambda one: bool(_CONVENTIONAL.fullmatch(one.subject)))
    by_area = _mostly(log, lambda one: bool(_BY_AREA.fullmatch(one.subject)))
    parsed = [_parse(one, _CONVENTIONAL if conventional else _BY_AREA if by_area else None) for one in log]
    title = title.strip().partition("\n")[0]
    own = _CONVENTIONAL.fullmatch(title)
    words, prefix = own["words"] if own else title, ""
    if conventional:
        has_scopes = 3 * sum(bool(one.scope) for one in parsed) >= len(parsed)
        scope = (own and own["scope"]) or (_known_scope(parsed, paths) if has_scopes else "")
        kind = own["type"].lower() if own else _type_of(headline(words), paths)
        words = re.sub(r"(?i)^fix +", "", words) if kind == "fix" else words
        prefix = f"{kind}({scope}): " if scope else f"{kind}: "
    elif by_area and (scope := _known_scope(parsed, paths) or _folder_of(paths)):
        prefix = f"{scope}: "
    elif own and own["type"].lower() == "fix" and _type_of(words, ()) != "fix":
        words = title
    stop = "." if _mostly(parsed, lambda one: one.words.endswith(".")) else ""
    words = headline(words, max(WIDTH - len(prefix) - len(stop), _LEAST_WORDS))
    if _PLAIN_WORD.match(words):
        cased = [one for one in parsed if _PLAIN_WORD.match(one.words)]
        is_lower = _mostly(cased, lambda one: one.words[0].islower())
        words = (words[0].lower() if is_lower else words[0].upper()) + words[1:]
    return prefix + words + stop


def _mostly(items: Sequence[_Item], holds: Callable[[_Item], bool]) -> bool:
    return 2 * sum(map(holds, items)) > len(items)


def _parse(one: Logged, form: re.Pattern[str] | None) -> _Parsed:
    subject = _PULL_REQUEST.sub("", one.subject)
    found = form.fullmatch(subject) if form else None
    return (
        _Parsed(found["scope"] or "", found["words"], one.paths) if found else _Parsed("", subject, one.paths)
    )


def _type_of(words: str, paths: Sequence[str]) -> str:
    for kind, pattern in ("docs", _DOCS), ("test", _TESTS):
        if paths and all(map(pattern.fullmatch, paths)):
            return kind
    kinds = (kind for kind, verbs in _TYPE_BY_VERB.items() if re.match(rf"(?:{verbs})\b", words.lower()))
    return next(kinds, "feat")


def _main_paths(paths: Sequence[str]) -> Sequence[str]:
    return [path for path in paths if not (_DOCS.fullmatch(path) or _TESTS.fullmatch(path))] or paths


def _known_scope(log: Sequence[_Parsed], paths: Sequence[str]) -> str:
    """One that the log has: named in the paths, or else the one that it mostly gives to these files."""
    ours = set(_main_paths(paths))
    scopes = Counter(one.scope for one in log if one.scope)
    for scope, _ in scopes.most_common():
        if ours and all(f"/{scope}/" in f"/{path.rpartition('.')[0] or path}/" for path in ours):
            return scope
    alike = [one.scope for one in log if len(one.paths) <= _MOST_FILES and ours.intersection(one.paths)]
    return next((scope for scope, count in Counter(alike).most_common(1) if 2 * count > len(alike)), "")


def _folder_of(paths: Sequence[str]) -> str:
    names = {
        (path.rpartition("/")[0] or path.partition(".")[0]).rpartition("/")[2] for path in _main_paths(paths)
    }
    return one_line(names.pop(), 30) if len(names) == 1 else "all"
