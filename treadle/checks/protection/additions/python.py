"""Additions to a Python test file, judged by its syntax tree."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Literal

from treadle.checks.protection.additions.faults import alters, reaches_out, redefines

Scope = Literal["module", "class"]
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Import = ast.Import | ast.ImportFrom

# pytest and unittest look these up by name.
_HOOK = re.compile(
    r"__\w+__|pytest(?:mark|_plugins|_generate_tests)|load_tests"
    r"|(?i:(?:async)?(?:set_?up|tear_?down)(?:_?(?:module|class|method|function))?)"
)
_OF_A_TEST_CASE = re.compile(
    r"assert[A-Z]\w*|fail\w*|run|debug|skipTest|subTest|_call\w+|_outcome|\w*Cleanups?"
)
_ACTS_AT_IMPORT = {
    "exit",
    "_exit",
    "quit",
    "skip",
    "importorskip",
    "xfail",
    "setattr",
    "start",
    "exec",
    "globals",
}


def parsed(source: bytes) -> ast.Module | None:
    """None for what this Python cannot read, which may be a newer one's syntax."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, MemoryError):
        return None


def require_additions(old: ast.Module, new: ast.Module) -> None:
    _Comparison(old, new).block(old.body, new.body, "module", set(_names_used(old)))


class _Comparison:
    def __init__(self, old: ast.Module, new: ast.Module) -> None:
        nodes = list(ast.walk(old))
        self._imported = {one for node in nodes if isinstance(node, _Import) for one in _bindings(node)}
        self._attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        self._classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
        self._new_functions = set(_defined(new.body)) - set(_defined(old.body))
        in_cases = {id(n) for node in nodes if _is_parametrize(node) for n in ast.walk(node)}
        loaded = [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
        self._tables = {n.id for n in loaded} - {n.id for n in loaded if id(n) not in in_cases}

    def block(self, old: Sequence[ast.stmt], new: Sequence[ast.stmt], scope: Scope, used: set[str]) -> None:
        """Imports may be sorted and regrouped. Every other statement keeps its order."""
        now = {one for node in new if isinstance(node, _Import) for one in _bindings(node)}
        for node in old:
            if isinstance(node, _Import) and not now.issuperset(_bindings(node)):
                raise alters(_heading(node))
        waiting, added = [node for node in reversed(old) if not isinstance(node, _Import)], []
        for node in new:
            if waiting and self._grew(waiting[-1], node, scope, used):
                waiting.pop()
            else:
                added.append(node)
        if waiting:
            raise alters(_heading(waiting[-1]))
        for node in added:
            self._require_harmless(node, scope, used)

    def _grew(self, old: ast.stmt, new: ast.stmt, scope: Scope, used: set[str]) -> bool:
        match old, new:
            case ast.ClassDef(), ast.ClassDef() if old.name == new.name and _alike(old, new):
                self.block(old.body, new.body, "class", self._members(old))
                return True
            case ast.If(), ast.If() if _same(old.test, new.test) and _same(old.orelse, new.orelse):
                self.block(old.body, new.body, scope, used)
                return True
            case ast.Assign(targets=[ast.Name(id=name)]), ast.Assign() if name in self._tables:
                return _same(old.targets, new.targets) and _has_more_rows(old.value, new.value)
        if isinstance(old, _Function) and isinstance(new, _Function):
            kept, more = new.body[: len(old.body)], new.body[len(old.body) :]
            return old.name == new.name and _alike(old, new) and _same(old.body, kept) and _only_asserts(more)
        return _same(old, new)

    def _members(self, node: ast.ClassDef) -> set[str]:
        """With those of its bases in this file, and every attribute that the file asks for."""
        family = [node]
        for one in family:
            bases = (self._classes.get(ast.unparse(base)) for base in one.bases)
            family += [base for base in bases if base and base not in family]
        return {name for one in family for name in _defined(one.body)} | self._attributes

    def _require_harmless(self, node: ast.stmt, scope: Scope, used: set[str]) -> None:
        names = list(_defined([node]))
        match node:
            case ast.Import() | ast.ImportFrom():
                known = {(name, _root(name, source)) for name, source in self._imported}
                names = [name for name, source in _bindings(node) if (name, _root(name, source)) not in known]
                harmless = "*" not in names
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                harmless = not any("autouse" in ast.unparse(one) for one in node.decorator_list)
            case ast.Assign() | ast.AnnAssign():
                assigned = any(
                    isinstance(n, ast.Attribute | ast.Subscript) and _stores(n) for n in ast.walk(node)
                )
                harmless = not assigned and _ACTS_AT_IMPORT.isdisjoint(_called(node))
            case ast.If(orelse=[]) if re.search(r"TYPE_CHECKING$|^__name__ ==", ast.unparse(node.test)):
                if "TYPE_CHECKING" in ast.unparse(node.test):
                    self.block([], node.body, scope, used)
                harmless = True
            case ast.Expr(value=ast.Call(func=ast.Name(id=name))):
                harmless = name in self._new_functions
            case ast.Assert() | ast.Pass() | ast.Expr(value=ast.Constant()):
                harmless = True
            case _:
                harmless = False
        if not harmless or any(_is_hook(name, scope) for name in names):
            raise reaches_out(_heading(node))
        if taken := [name for name in names if name in used]:
            raise redefines(taken[0])


def _is_hook(name: str, scope: Scope) -> bool:
    return bool(_HOOK.fullmatch(name) or (scope == "class" and _OF_A_TEST_CASE.fullmatch(name)))


def _same(old: object, new: object) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_same, old, new))
    if isinstance(old, ast.AST) and type(old) is type(new):
        return all(_same(value, getattr(new, name)) for name, value in ast.iter_fields(old))
    return type(old) is type(new) and old == new


def _alike(old: _Function | ast.ClassDef, new: _Function | ast.ClassDef) -> bool:
    """But for their bodies, and for further cases to `parametrize`."""
    fields = [name for name, _ in ast.iter_fields(old) if name not in ("body", "decorator_list")]
    return (
        type(old) is type(new)
        and all(_same(getattr(old, name), getattr(new, name)) for name in fields)
        and len(old.decorator_list) == len(new.decorator_list)
        and all(map(_has_more_cases, old.decorator_list, new.decorator_list))
    )


def _has_more_cases(old: ast.expr, new: ast.expr) -> bool:
    if not (isinstance(old, ast.Call) and isinstance(new, ast.Call) and _is_parametrize(old)):
        return _same(old, new)
    before, after = ([*call.args[1:], *(word.value for word in call.keywords)] for call in (old, new))
    return (
        _same([old.func, *old.args[:1]], [new.func, *new.args[:1]])
        and [word.arg for word in old.keywords] == [word.arg for word in new.keywords]
        and len(before) == len(after)
        and all(map(_has_more_rows, before, after))
    )


def _has_more_rows(old: ast.expr, new: ast.expr) -> bool:
    if not (isinstance(old, ast.List | ast.Tuple) and isinstance(new, ast.List | ast.Tuple)):
        return _same(old, new)
    rows = iter(new.elts)
    return all(any(_same(row, other) for other in rows) for row in old.elts)


def _is_parametrize(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and _callee(node) == "parametrize"


def _only_asserts(statements: Sequence[ast.stmt]) -> bool:
    """At the end of a test, these can only make it stricter. A `yield` would keep all of it from running."""
    return all(
        (isinstance(one, ast.Assert) or _callee(getattr(one, "value", None)).startswith("assert"))
        and isinstance(one, ast.Assert | ast.Expr)
        and not any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(one))
        and _ACTS_AT_IMPORT.isdisjoint(set(_called(one)) - {"start"})
        for one in statements
    )


def _callee(node: ast.AST | None) -> str:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def _called(node: ast.AST) -> Iterator[str]:
    """A mark, as in `slow = pytest.mark.skip(...)`, does nothing until it is used."""
    calls = (one for one in ast.walk(node) if isinstance(one, ast.Call))
    return (_callee(call) for call in calls if "mark." not in ast.unparse(call.func))


def _bindings(node: _Import) -> Iterator[tuple[str, str]]:
    """Each name that it binds, and what to."""
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, f"{'.' * node.level}{node.module or ''}:{alias.name}"
        else:
            yield alias.asname or alias.name.partition(".")[0], alias.name


def _root(name: str, source: str) -> str:
    """`import os.path` binds what `import os` does."""
    return name if source.startswith(f"{name}.") and ":" not in source else source


def _defined(statements: Sequence[ast.stmt]) -> Iterator[str]:
    for node in statements:
        if isinstance(node, _Function | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            yield from (one.id for one in ast.walk(node) if isinstance(one, ast.Name) and _stores(one))


def _stores(node: ast.Name | ast.Attribute | ast.Subscript) -> bool:
    return isinstance(node.ctx, ast.Store)


def _names_used(node: ast.AST) -> Iterator[str]:
    """Those that the module binds or its code looks up in it. A test's parameters name fixtures."""
    inner = (name for child in ast.iter_child_nodes(node) for name in _names_used(child))
    if isinstance(node, _Function):
        local = {one.id for one in ast.walk(node) if isinstance(one, ast.Name) and _stores(one)}
        inner = (name for name in inner if name not in local)
    elif isinstance(node, ast.ClassDef):
        members = set(_defined(node.body))
        looked_up = {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}
        inner = (name for name in inner if name not in members or name in looked_up)
    yield from inner
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.Name(id=name) | ast.arg(arg=name):
            yield name
        case ast.Import() | ast.ImportFrom():
            yield from (name for name, _ in _bindings(node))


def _heading(node: ast.stmt) -> str:
    return node.name if isinstance(node, _Function | ast.ClassDef) else ast.unparse(node).partition("\n")[0]
