"""The JSON Schema that editors use. It takes the forms that people write, not only the resolved ones.

`python -m scripts.json_schema > prd.schema.json` writes it again.
"""

import json
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import Field
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from treadle.prd.problems import section_in
from treadle.prd.schema import MAX_ATTEMPTS, PRIORITY_WORDS, Agent, Prd, Review, Section
from treadle.prd.spellings import SWITCHES

Schema = dict[str, Any]

# An editor's YAML reader turns `true` and `3` into a boolean and a number; treadle reads them as text.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_SWITCH: Schema = {"enum": [True, False, *SWITCHES]}
_NULL: Schema = {"type": "null"}
_SPELT_NUMBER: Schema = {"type": "string", "pattern": r"^[^-\d]{0,4}\d"}
_SCRIPT: Schema = {"type": "array", "items": _TEXT}
_FURTHER_FORMS: dict[str, list[Schema]] = {
    "setup": [_SCRIPT],
    "run": [_SCRIPT],
    "command": [_SCRIPT],
    "mode": [{"const": False}],
    "review": [_SWITCH],
    "priority": [{"enum": list(PRIORITY_WORDS)}],
    "max_cost_usd": [{"enum": ["none", "unlimited"]}],
}


def json_schema() -> Schema:
    sections: dict[str, Schema] = {}
    top = _object(Prd, sections)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "treadle PRD",
        **top,
        "$defs": sections,
    }


def _object(model: type[Section], sections: dict[str, Schema]) -> Schema:
    fields = model.fields_by_key() | (Agent.model_fields if model is Review else {})
    implied = model.completed({})
    return {
        "type": "object",
        "properties": {key: _key(key, field, sections) for key, field in fields.items()},
        "required": [key for key, field in fields.items() if field.is_required() and key not in implied],
        "additionalProperties": False,
    }


def _key(key: str, field: FieldInfo, sections: dict[str, Schema]) -> Schema:
    forms = _forms(field.annotation, field, sections) + _FURTHER_FORMS.get(key, [])
    if not field.is_required() and (field.default == () or isinstance(field.default, Section)):
        forms.append(_NULL)
    schema = {"description": field.description, **_any_of(forms)}
    if not field.is_required() and not isinstance(field.default, Section):
        schema["default"] = to_jsonable_python(field.default)
    return schema


def _forms(annotation: Any, field: FieldInfo, sections: dict[str, Schema]) -> list[Schema]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return [{"enum": list(arguments)}]
    if origin is tuple:
        one = _forms(arguments[0], field, sections)
        return [{"type": "array", "items": _any_of(one)}, *one]
    if origin is dict:
        return [
            {"type": "object", "additionalProperties": _any_of(_forms(arguments[1], field, sections))},
            _NULL,
        ]
    if annotation == int | tuple[Agent, ...]:
        count = _forms(int, Field(gt=0, le=MAX_ATTEMPTS), sections)
        return [*count, _forms(tuple[Agent, ...], field, sections)[0]]
    if origin is Annotated:
        return _forms(arguments[0], arguments[1] if isinstance(arguments[1], FieldInfo) else field, sections)
    if arguments:
        return [form for argument in arguments for form in _forms(argument, field, sections)]
    if model := section_in(annotation):
        sections[model.__name__] = _object(model, sections)
        short = model.model_fields[model.short_for] if model.short_for else None
        return [
            {"$ref": f"#/$defs/{model.__name__}"},
            *(_forms(short.annotation, short, sections) if short else []),
        ]
    if plain := {str: _TEXT, bool: _SWITCH, type(None): _NULL}.get(annotation):
        return [plain]
    names = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
    bounds = {
        name: getattr(rule, key)
        for rule in field.metadata
        for key, name in names.items()
        if hasattr(rule, key)
    }
    return [{"type": "integer" if annotation is int else "number", **bounds}, _SPELT_NUMBER]


def _any_of(forms: list[Schema]) -> Schema:
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
