"""JSON into nodes. The standard parser judges the text; this only finds where each value lies."""

import json
import re
from collections.abc import Iterator

from treadle.prd.nodes import MAX_DEPTH, Node
from treadle.prd.source import Mistake

_TOKEN = re.compile(r'"(?>(?:[^"\\]++|\\.)*)"|[\[\]{}\n]|[^\s\[\]{},:]+')


def parse_json(text: str) -> Node:
    try:
        json.loads(text, strict=False, parse_int=str)
    except json.JSONDecodeError as error:
        if "trailing comma" in error.msg:  # from Python 3.13, the place is the comma and not the bracket
            error = json.JSONDecodeError(error.msg, text, len(text) - len(text[error.pos + 1 :].lstrip()))
        around = text[: error.pos].rstrip()[-1:] + text[error.pos : error.pos + 1]
        cause = {",]": "a comma ends a list", ",}": "a comma ends an object"}.get(around, error.msg)
        cause = "JSON has no comments" if around.endswith("/") else cause
        raise Mistake(error.lineno, f"this is not valid JSON, at column {error.colno}: {cause}.") from None
    except RecursionError:
        raise Mistake(1, f"this is nested more than {MAX_DEPTH} levels deep.") from None
    tokens = _tokens(text)
    return _node(next(tokens), tokens, 0)


def _tokens(text: str) -> Iterator[Node]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match[0] != "\n":
            yield Node(match[0], line, *match.span())
        line += match[0].count("\n")


def _node(node: Node, tokens: Iterator[Node], depth: int) -> Node:
    token = node.text
    if depth > MAX_DEPTH:
        raise Mistake(node.line, f"this is nested more than {MAX_DEPTH} levels deep.")
    if token.startswith('"'):
        # Half of a surrogate pair is valid in JSON, and cannot be stored.
        node.value = json.loads(token, strict=False).encode(errors="replace").decode()
    elif token == "null":
        node.value = None
    elif token in {"[", "{"}:
        children = []
        while (child := next(tokens)).value not in ("]", "}"):
            children.append(_node(child, tokens, depth + 1))
        node.end = child.end
        node.value = children if token == "[" else {}
        for key, value in zip(children[::2], children[1::2], strict=True) if token == "{" else ():
            node.add(key, value)
    return node
