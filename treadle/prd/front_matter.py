"""Splitting a PRD into its YAML and its Markdown."""

import re

from treadle.prd.nodes import Node
from treadle.prd.source import Mistake
from treadle.prd.yaml_nodes import parse_yaml

_FENCE = re.compile(r"^(?:-{3,}|\.\.\.)[^\S\n]*$", re.MULTILINE)
_REQUIRED_KEY = re.compile(
    r"""^[ {]*["']?(?:goal|acceptance.?criteria)["']? *:""", re.MULTILINE | re.IGNORECASE
)
_FIRST_IS_KEY = re.compile(r"""\A(?>(?:[^\S\n]*(?:#.*)?\n)*)[ {]*["']?[\w-]+(?: \w+){0,3}["']? *:""")
_EXAMPLE = "\n\n  ---\n  goal: Make the tests pass.\n  acceptance_criteria:\n    - pytest -q\n  ---"
_NOT_KEYS = f"the front matter must be keys with values, like this:{_EXAMPLE}"


def split_prd(text: str, *, bare_yaml: bool = False) -> tuple[Node, str]:
    """The front matter and the body. A title above the front matter belongs to the body."""
    fences = list(_FENCE.finditer(text))
    # A rule under a title, or in the body, is also a line of dashes.
    for opening, closing in zip(fences, [*fences[1:], None], strict=False):
        inside = text[opening.end() : closing.start() if closing else None]
        at_top = opening is fences[0] and not text[: opening.start()].strip()
        if not at_top and not _REQUIRED_KEY.search(inside):
            continue
        above = text[: opening.start()]
        line = text.count("\n", 0, opening.start()) + 1
        if closing is None and not bare_yaml:
            raise Mistake(line, "the front matter that starts here never ends. Close it with a line `---`.")
        below = text[closing.end() :] if closing else ""
        body = "\n\n".join(part.strip() for part in (above, below) if part.strip())
        return _mapping(inside, line), body
    if bare_yaml and _FIRST_IS_KEY.match(text):
        return _mapping(text, 1), ""
    raise Mistake(
        1, f"there is no YAML front matter. `treadle init` writes a PRD; one starts like this:{_EXAMPLE}"
    )


def keys_in(yaml: str) -> Node:
    """Of a file that holds some of a PRD's keys, and no body."""
    return _mapping(yaml, 1, "the file must hold keys with values, as a PRD's front matter does.")


def keys_and_body(text: str) -> tuple[Node, str]:
    """Of a file that holds some of a PRD's keys: bare, or as front matter."""
    return split_prd(text, bare_yaml=True) if _FENCE.match(text.lstrip()) else (keys_in(text), "")


def _mapping(yaml: str, line: int, otherwise: str = _NOT_KEYS) -> Node:
    root = parse_yaml(yaml, line)
    if not isinstance(root.value, dict):
        raise Mistake(root.line, otherwise)
    _restore_texts(root, yaml)
    return root


def _restore_texts(section: Node, yaml: str) -> None:
    """Take back as text the commands and sentences that YAML read as a list or a mapping."""
    for key, value in section.fields.items():
        holds_texts = key in {"acceptance_criteria", "out_of_scope", "tasks", "run", "setup", "command"}
        for node in [value, *value.items] if holds_texts else []:
            written = yaml[node.start : node.end]
            if _is_text(node, written, key):
                node.value = written
        for item in value.items:
            _restore_texts(item, yaml)


def _is_text(node: Node, written: str, key: str) -> bool:
    if "\n" in written or not isinstance(node.value, list | dict):
        return False
    if isinstance(node.value, list):
        return bool(re.match(r"\[\[? [-!$][^,]* \]\]?$", written))  # [ -f done ]
    if written.startswith("{"):
        return bool(re.search(r"; *\}$", written))  # { make; make test; }
    # `grep "a: b" file`, `Auth: add a login page`. One lower-case word is a key, though perhaps misspelt.
    name, _, _ = written.partition(": ")
    if key == "tasks":
        return (not name.islower() and name.lower() not in {"id", "title"}) or " " in name
    return key == "out_of_scope" or " " in name
