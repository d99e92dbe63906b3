"""GitHub's own descriptions of its two APIs, from the npm archives that `.ci/run` puts in `.tools/github`."""

import hashlib
import json
import re
import tarfile
from functools import cache

from jsonschema import Draft4Validator

from tests.support import ROOT, missing
from treadle.storage.files import replace_file

_FOLDER = ROOT / ".tools/github"
_PROSE = ("description", "example", "examples", "title")


def _archive(package):
    found = sorted(_FOLDER.glob(f"octokit-{package}-*.tgz"))
    return found[-1] if found else missing(f"npm's @octokit/{package} is not in {_FOLDER}")


def _cut(package, member, cut, *wanted):
    """Once, since the whole takes seconds to read."""
    archive = _archive(package)
    kept = _FOLDER / f"{hashlib.sha256(repr([archive.name, wanted]).encode()).hexdigest()[:16]}.json"
    if not kept.exists():
        with tarfile.open(archive, "r|gz") as files:
            whole = next(
                json.load(files.extractfile(one)) for one in files if one.name == f"package/{member}"
            )
        replace_file(kept, json.dumps(cut(whole, *wanted)).encode())
    return json.loads(kept.read_text())


def _operations(whole, *names):
    def plain(node, is_a_schema=True):
        """With references followed, and OpenAPI's `nullable` as JSON Schema has it."""
        if not isinstance(node, dict):
            return [plain(item) for item in node] if isinstance(node, list) else node
        if "$ref" in node:
            _, _, section, name = node["$ref"].split("/")
            return plain(whole["components"][section][name])
        kept = {k: plain(v, k != "properties") for k, v in node.items() if not (is_a_schema and k in _PROSE)}
        return {"anyOf": [{"type": "null"}, kept]} if is_a_schema and kept.pop("nullable", False) else kept

    return {
        one["operationId"]: {"method": method.upper(), "path": path, **plain(one)}
        for path, methods in whole["paths"].items()
        for method, one in methods.items()
        if isinstance(one, dict) and one.get("operationId") in names
    }


class Operation:
    def __init__(self, name, described):
        self.name, self.method, self._described = name, described["method"], described
        self.path = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", described["path"]))

    def arguments(self, in_path, query, body):
        """Raises for a request that the description does not allow."""
        schemas = {one["name"]: one["schema"] for one in self._described["parameters"]}
        found = {}
        for name, text in (in_path | query).items():
            found[name] = int(text) if schemas[name].get("type") == "integer" else text
            Draft4Validator(schemas[name]).validate(found[name])
        if body is not None or "requestBody" in self._described:
            schema = self._described["requestBody"]["content"]["application/json"]["schema"]
            Draft4Validator(schema | {"additionalProperties": False}).validate(body)
        return found | (body or {})

    def answer(self, status, given):
        """`given`, with all else that is required. Raises unless the description allows it."""
        schema = self._described["responses"][str(status)]["content"]["application/json"]["schema"]
        Draft4Validator(schema).validate(whole := _filled(schema, given))
        return whole


def _filled(schema, given):
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        for choice in choices:
            if (given is None or choice.get("type") != "null") and _knows(choice, given):
                return _filled(choice, given)
        raise AssertionError(f"the description has nothing like {given}")
    if isinstance(given, list):
        return [_filled(schema["items"], item) for item in given]
    if schema.get("type") == "object":
        assert _knows(schema, given), f"the description lacks a field of {given}"
        fields = dict.fromkeys(schema.get("required", ())) | (given or {})
        return {name: _filled(schema["properties"][name], value) for name, value in fields.items()}
    blank = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}.get(schema.get("type"))
    return schema.get("enum", [blank])[0] if given is None else given


def _knows(schema, given):
    if not isinstance(given, dict) or "anyOf" in schema or "oneOf" in schema:
        return True
    return given.keys() <= schema.get("properties", {}).keys()


@cache
def operations(*names):
    described = _cut("openapi", "generated/api.github.com.json", _operations, *names)
    return [Operation(name, described[name]) for name in names]


def _types(whole, *names):
    """Those objects, with the fields that lead to no other, and the inputs and enums that these take."""
    types = {one["name"]: one for one in whole.get("data", whole)["__schema"]["types"]}
    kept = {}

    def named(reference):
        return types[reference["name"]] if reference["name"] else named(reference["ofType"])

    def keep(one):
        if one["name"] not in kept:
            kept[one["name"]] = one
            fields = [f for f in one["fields"] or () if is_wanted(named(f["type"]))]
            one |= {
                "fields": fields,
                "interfaces": [i for i in one["interfaces"] or () if i["name"] in names],
            }
            one["possibleTypes"] = [t for t in one["possibleTypes"] or () if t["name"] in names]
            for part in [*fields, *(one["inputFields"] or ()), *(a for f in fields for a in f["args"])]:
                keep(named(part["type"]))

    def is_wanted(one):
        return one["name"] in names or one["kind"] in ("SCALAR", "ENUM")

    for name in names:
        keep(types[name])
    roots = {"queryType": {"name": "Query"}, "mutationType": {"name": "Mutation"}}
    return {"__schema": {**roots, "types": [*kept.values()]}}


@cache
def graphql_schema(*names):
    from graphql import build_client_schema

    return build_client_schema(_cut("graphql-schema", "schema.json", _types, *names), assume_valid=True)
