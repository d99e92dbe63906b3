"""Additions to a test file in a language with braces, judged statement by statement."""

import re
from collections.abc import Iterator, Sequence

from treadle.checks.protection.additions.brackets import Token, flat, outline, read, shown, split, statements
from treadle.checks.protection.additions.dialects import UNNAMED, Dialect
from treadle.checks.protection.additions.faults import alters, reaches_out, redefines

Statement = Sequence[Token]

_LEAVES = {"return", "Skip", "Skipf", "SkipNow", "skip", "Goexit", "recover"}


def require_additions(old: str, new: str, dialect: Dialect) -> None:
    """Raises `Unbalanced` where the brackets of either cannot be matched."""
    _Comparison(dialect).block(read(old, dialect.tokens), read(new, dialect.tokens))


class _Comparison:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def block(self, old: Sequence[Token], new: Sequence[Token]) -> None:
        """Imports may be sorted and regrouped. Every other statement keeps its order."""
        imports, used = self._dialect.imports, set(_names(old))
        before, after = self._statements(old), self._statements(new)
        had, has = ({b for one in side for b in imports(one) or ()} for side in (before, after))
        for statement in before:
            if not has.issuperset(imports(statement) or ()):
                raise alters(" ".join(flat(statement)))
        waiting, added = [one for one in reversed(before) if imports(one) is None], []
        for position, statement in enumerate(after):
            if imports(statement) is not None:
                continue
            # Two suites may share a title, so one that is there unchanged is not looked for in another.
            if waiting and (
                waiting[-1] == statement
                or (waiting[-1] not in after[position:] and self._grew(waiting[-1], statement))
            ):
                waiting.pop()
            else:
                added.append(statement)
        if waiting:
            raise alters(shown(waiting[-1]))
        for name, source in sorted(has - had):
            if name == UNNAMED:
                raise reaches_out(f"import {source}")
            if name in used or name in {known for known, _ in had}:
                raise redefines(name)
        for statement in added:
            self._require_harmless(statement, used)

    def _grew(self, old: Statement, new: Statement) -> bool:
        (head, body), (new_head, new_body) = _parts(old), _parts(new)
        if body is None or new_body is None or not self._has_more_rows(head, new_head):
            return self._has_more_rows(old, new)
        if self._dialect.suite.fullmatch(outline(old)):
            self.block(body, new_body)
            return True
        before, after = self._statements(body), self._statements(new_body)
        kept, more = after[: len(before)], after[len(before) :]
        return (
            len(kept) == len(before)
            and all(map(self._has_more_rows, before, kept))
            and all(map(self._is_check, more))
        ) or self._has_more_rows(old, new)

    def _has_more_rows(self, old: Sequence[Token], new: Sequence[Token], before: str = "") -> bool:
        """They are the same, but for further rows in tables of cases."""
        if [token.text for token in old] != [token.text for token in new]:
            return False
        for position, (was, now) in enumerate(zip(old, new, strict=True)):
            if was == now:
                continue
            lead = f"{before} {outline(old[:position])}".strip()
            rows = iter(split(now.inside))
            is_table = was.text != "(" and self._dialect.table.search(lead)
            if not (is_table and all(row in rows for row in split(was.inside))) and not self._has_more_rows(
                was.inside, now.inside, f"{lead} {was.text}"
            ):
                return False
        return True

    def _is_check(self, statement: Statement) -> bool:
        words = list(flat(statement))
        return (
            bool(self._dialect.check.fullmatch(outline(statement)))
            and _LEAVES.isdisjoint(words)
            and not self._dialect.never.search(" ".join(words))
        )

    def _require_harmless(self, statement: Statement, used: set[str]) -> None:
        dialect, shape = self._dialect, outline(statement)
        code = " ".join(word[0] if word[0] in "\"'`" else word for word in flat(statement))
        if found := dialect.never.search(code):
            raise reaches_out(found[0].replace(" . ", ".").rstrip(" ("))
        if declared := dialect.declaration.fullmatch(shape):
            names = self._declared(statement[shape[: declared.start("name")].count(" ")])
            if taken := [name for name in names if name in used and name != "_"]:
                raise redefines(taken[0])
        elif not (dialect.test.fullmatch(shape) or self._is_check(statement)):
            raise reaches_out(shown(statement))

    def _declared(self, name: Token) -> list[str]:
        """Go declares several in parentheses, and JavaScript takes several out of an object or an array."""
        if name.text == "(":
            return [one[0].text for one in self._statements(name.inside)]
        return [[*flat(part)][-1] for part in split(name.inside)] or [name.text]

    def _statements(self, tokens: Sequence[Token]) -> list[list[Token]]:
        return statements(tokens, by_lines=self._dialect.by_lines)


def _parts(statement: Statement) -> tuple[list[Token], list[Token] | None]:
    """Without its last block, which may be a callback's; and what that holds."""
    *head, last = statement
    if last.text == "{":
        return head, last.inside
    blocks = [n for n, token in enumerate(last.inside) if token.text == "{"] if last.text == "(" else []
    if not blocks or last.inside[blocks[-1] - 1].text not in ("=>", "("):
        return list(statement), None
    inside = last.inside
    return [*head, Token("(", inside[: blocks[-1]] + inside[blocks[-1] + 1 :])], inside[blocks[-1]].inside


def _names(tokens: Sequence[Token], *, nested: bool = False) -> Iterator[str]:
    """The words that could be a name of this block. Not members, nor an inner block's own variables."""
    pairs = list(zip(["", *(token.text for token in tokens)], tokens, strict=False))
    local = {token.text for before, token in pairs if nested and before in ("const", "let", "var")}
    for before, token in pairs:
        if token.inside:
            yield from (name for name in _names(token.inside, nested=True) if name not in local)
        elif before not in (".", "::") and token.text not in local and re.fullmatch(r"[\w$]+", token.text):
            yield token.text
