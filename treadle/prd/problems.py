"""Validating nodes against the schema, and saying what is wrong in the writer's terms."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from treadle.prd.nodes import Node
from treadle.prd.schema import Agent, Prd, Review, Section
from treadle.prd.source import Mistake

KeyPath = tuple[str | int, ...]
S = TypeVar("S", bound=Section)

_SHOWN = 8
_OTHER_NAMES = {
    "command": "run",
    "cmd": "run",
    "checks": "acceptance_criteria",
    "objective": "goal",
    "name": "title",
    "dependencies": "depends_on",
    "type": "kind",
}
_PHRASES = {
    "greater_than": "must be positive, and {value} is {sign}",
    "greater_than_equal": "must not be negative, and {value} is",
    "less_than": "must be less than {lt} (5% is 0.05), and {value} is not",
    "less_than_equal": "must be at most {le}, and {value} is more",
    "literal_error": "must be {expected}, not {value}",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
    "string_too_long": "must be at most {max_length} characters long",
    "too_long": "must be at most {max_length} characters long",
    "string_type": "must be text, not {value}",
    "model_type": "must be keys with values, not {value}",
    "dict_type": "must be keys with values, not {value}",
    "int_type": "must be a number, not {value}",
    "float_type": "must be a number, not {value}",
    "decimal_type": "must be a number, not {value}",
    "bool_type": "must be true or false, not {value}",
    "value_error": "{error}",
}


def validated(model: type[S], node: Node, name: str) -> S:
    """`name` is the file's, for all mistakes but the first, which gets it from `mistakes_in`."""
    try:
        return model.model_validate(node.data())
    except ValidationError as error:
        errors = error.errors()
    # A misspelt key also shows as a missing one, which would only confuse.
    misspelt = {e["loc"][:-1] for e in errors if e["type"] == "extra_forbidden"}
    errors = [e for e in errors if e["type"] != "missing" or e["loc"][:-1] not in misspelt]
    errors = [e for e in errors if e["loc"][-1:] != ("bool",)]
    errors.sort(key=lambda e: node.line_of(*e["loc"]))
    first, *others = (
        Mistake(node.line_of(*e["loc"]), explain(model, e) + _command_hint(node, e["loc"]))
        for e in errors[:_SHOWN]
    )
    more = [f"... and {len(errors) - _SHOWN} more."] if len(errors) > _SHOWN else []
    raise Mistake(first.line, "\n".join([str(first), *(other.located(name) for other in others), *more]))


def explain(model: type[Section], error: ErrorDetails) -> str:
    path = error["loc"]
    if error["type"] == "extra_forbidden":
        return f"unknown key `{dotted(path)}`. {_suggestion(model, path)}"
    if error["type"] == "missing":
        about = _section_at(model, path[:-1]).fields_by_key()[str(path[-1])].description
        return f"`{dotted(path)}` is missing. {about}"
    given = error["input"]
    value = {list: "a list", dict: "keys with values", type(None): "null"}.get(type(given), repr(given)[:60])
    sign = "negative" if str(given).strip().startswith(("-", "$-")) else "not"
    phrase = _PHRASES.get(error["type"], "{message}")
    return (
        f"`{dotted(path)}`: "
        + phrase.format(value=value, sign=sign, message=error["msg"], **error.get("ctx", {}))
        + "."
    )


def _command_hint(node: Node, path: KeyPath) -> str:
    """For a command written where the kind of agent goes."""
    typed = node.nearest(path).text or ""
    if path[-1:] != ("kind",) or not re.search(r"[./ ]", typed):
        return ""
    command = typed if re.fullmatch(r"[\w./~= -]{1,60}", typed) else "..."
    return f" To run a command, write `agent: {{command: {command}}}`."


def dotted(path: KeyPath) -> str:
    steps = (
        f"[{step + 1}]" if isinstance(step, int) else f".{step[:80]}" for step in path if "[" not in str(step)
    )
    return "".join(steps).removeprefix(".")


def nearest(word: str, known: Iterable[str]) -> str | None:
    known = list(known)
    close = get_close_matches(word[:100], known, n=1, cutoff=0.65)
    parts = set(word.split("_"))
    return next(iter(close or [key for key in known if parts <= set(key.split("_"))]), None)


def _suggestion(model: type[Section], path: KeyPath) -> str:
    key, section = str(path[-1]), _section_at(model, path[:-1])
    known: Sequence[str] = [*section.fields_by_key(), *(Agent.model_fields if section is Review else ())]
    elsewhere = {inner[-1]: inner for inner in reversed(list(key_paths(Prd))) if len(inner) <= 2}
    if key in known:
        return "Put it under `agent`."
    if _OTHER_NAMES.get(key) in known:
        return f"Did you mean `{_OTHER_NAMES[key]}`?"
    if (near := nearest(key, known)) and key not in elsewhere:
        return f"Did you mean `{near}`?"
    if far := nearest(key, elsewhere):
        *parents, _ = elsewhere[far]
        place = f"under `{parents[0]}`" if parents else "at the top level"
        return f"Did you mean `{near}`, or `{far}` {place}?" if near else f"Did you mean `{far}`, {place}?"
    return f"The keys here are: {', '.join(known)}."


def key_paths(model: type[Section]) -> Iterator[tuple[str, ...]]:
    for key, field in model.fields_by_key().items():
        yield (key,)
        if inner := section_in(field.annotation):
            yield from ((key, *path) for path in key_paths(inner))


def section_in(annotation: object) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def _section_at(model: type[Section], path: KeyPath) -> type[Section]:
    for step in path:
        if isinstance(step, str) and (field := model.fields_by_key().get(step)):
            model = section_in(field.annotation) or model
    return model
