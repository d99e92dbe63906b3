"""YAML into nodes, without its traps."""

import re
from dataclasses import replace

import yaml

from treadle.prd.nodes import MAX_DEPTH, Node
from treadle.prd.source import Mistake

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MAX_ALIASED = 2_000_000
_VALUE_ON_LINE = re.compile(r"(\s*(?:- +)?(?:[\w-]+: +)?)(\S.*)")
_BEFORE_VALUE = re.compile(r"^[ \xa0-]*+(?:[\w-]+:[ \xa0]*)?", re.MULTILINE)
_ISSUE_NUMBER = re.compile(r" #\d[^\r\n]*")


def parse_yaml(text: str, first_line: int = 1) -> Node:
    # Text copied from a web page has no-break spaces where YAML needs plain ones.
    text = _BEFORE_VALUE.sub(lambda match: match[0].replace("\xa0", " "), text) if "\xa0" in text else text
    try:
        return _Builder(text, first_line).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        if error.context_mark and re.search("quoted scalar|simple key", error.context or ""):
            mark = error.context_mark
        raise _not_yaml(text, mark.line if mark else 0, first_line, error.problem or "") from None
    except yaml.YAMLError:
        control = re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]", text)
        line = first_line + text.count("\n", 0, control.start() if control else 0)
        raise Mistake(line, "there is a control character in the text. Remove it.") from None


def _not_yaml(text: str, index: int, first_line: int, problem: str) -> Mistake:
    written = "".join(text.split("\n")[index : index + 1]).rstrip()[:300]
    parts = _VALUE_ON_LINE.fullmatch(written)
    if re.match(r" *\t", written):
        advice = "Indent with spaces, not tabs."
    elif parts and parts[1].strip() and re.search(r"""^[^\w./]|: |:$|['"]""", parts[2]):
        quoted = parts[2].replace("'", "''")
        advice = f"If the value is plain text, put it in quotes:\n  {parts[1].lstrip()}'{quoted}'"
    else:
        advice = f"Check the indentation, and that each key has a colon and a space after it:\n  {written}"
    return Mistake(first_line + index, f"this is not valid YAML ({problem}). {advice}")


class _Builder:
    def __init__(self, text: str, first_line: int) -> None:
        self.text = text
        self.first_line = first_line
        self.events = yaml.parse(text, Loader=_LOADER)
        self.anchors: dict[str, tuple[Node, int]] = {}
        # Sizes in characters, with each alias counted as all that it stands for.
        self.size = 0
        self.aliased = 0

    def document(self) -> Node:
        roots = [self.node(event, 0) for event in self.events if isinstance(event, yaml.NodeEvent)]
        roots = [root for root in roots if root.value]
        if len(roots) > 1:
            raise Mistake(roots[1].line, "a second YAML document starts here. Keep one.")
        return roots[0] if roots else Node({}, self.first_line, 0, 0)

    def node(self, event: yaml.NodeEvent, depth: int) -> Node:
        assert event.start_mark and event.end_mark
        line = self.first_line + event.start_mark.line
        node = Node(None, line, event.start_mark.index, event.end_mark.index)
        if depth > MAX_DEPTH:
            raise Mistake(line, f"this is nested more than {MAX_DEPTH} levels deep.")
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event.anchor or "", node)
        before = self.size
        self.size += 10
        if isinstance(event, yaml.ScalarEvent):
            node.value = self.scalar(event, node)
            self.size += len(event.value)
        else:
            self.collection(node, depth, mapping=isinstance(event, yaml.MappingStartEvent))
        if event.anchor:
            self.anchors[event.anchor] = (node, self.size - before)
        return node

    def alias(self, name: str, place: Node) -> Node:
        if name not in self.anchors:
            raise _not_yaml(self.text, place.line - self.first_line, self.first_line, f"no anchor &{name}")
        node, size = self.anchors[name]
        self.size += size
        self.aliased += size
        if self.aliased > _MAX_ALIASED:
            raise Mistake(place.line, "the YAML aliases expand to too much (an alias bomb). Use fewer.")
        return replace(place, value=node.value)

    def scalar(self, event: yaml.ScalarEvent, node: Node) -> str | None:
        if event.tag and event.tag.startswith("!"):
            # YAML takes the `!` of `! grep TODO` or `!tests/old.py` for a tag, and would drop it.
            return " ".join(line.strip() for line in self.text[node.start : node.end].splitlines())
        value: str = event.value
        if event.style:
            return value
        if " " in value and (rest := _ISSUE_NUMBER.match(self.text, node.end)):
            # `Fix issue #12` holds no comment.
            node.end = rest.end()
            return value + rest[0]
        return None if value in {"null", "Null", "NULL", "~"} else value

    def collection(self, node: Node, depth: int, *, mapping: bool) -> None:
        children = []
        while isinstance(event := next(self.events), yaml.NodeEvent):
            children.append(self.node(event, depth + 1))
        assert event.start_mark and event.end_mark
        closed_by_bracket = event.end_mark.index > event.start_mark.index
        node.end = event.end_mark.index if closed_by_bracket or not children else children[-1].end
        node.value = {} if mapping else children
        if not mapping:
            return
        inherited: dict[str, Node] = {}
        last = node
        for key, value in zip(children[::2], children[1::2], strict=True):
            if key.value == "<<":
                for parent in value.items:
                    inherited = parent.fields | inherited
            elif (
                key.start == last.end + 1
                and key.text[:1].isdigit()
                and 0 < len(last.text) < 30
                and not value.value
            ):
                # Between braces, YAML splits `8,000,000` at each comma.
                last.value, last.end = f"{last.text},{key.text}", key.end
            else:
                node.add(key, value)
                last = value
        node.value = node.fields | {key: value for key, value in inherited.items() if key not in node.fields}
