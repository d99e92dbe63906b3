"""What is measured: the repository's settings, with the keys of an `--agent` file on top."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from treadle.agents.preflight import agents_to_run, describe_agent
from treadle.client.sentence import agent_at_hand
from treadle.prd.front_matter import keys_and_body
from treadle.prd.loader import agents_of, prd_from, under_caps
from treadle.prd.nodes import Node
from treadle.prd.problems import nearest, validated
from treadle.prd.schema import Agent, LoadedPrd, Prd
from treadle.prd.settings import SETTINGS, settings_in
from treadle.prd.source import MIB, Mistake, mistakes_in, read_source
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.text import one_line

_OF_THE_TASK = ("goal", "tasks", "acceptance_criteria", "workdir", "may_fail")
_ANY_TASK = {"goal": "Any.", "acceptance_criteria": "true"}
_ABSOLUTE_PATH = re.compile(r"""(?<=['"])~?/[^'"\n]+(?=['"])|~?/[^\s'";|&<>()]+""")


@dataclass(frozen=True)
class Contender:
    name: str
    file: Path
    settings: Mapping[str, Node]
    own: Mapping[str, Node]
    body: str
    limits: CapChanges
    """For each of its runs."""
    top: Path
    repeat: int = 0
    """How often the same file was given before."""

    def prd(self, task: Mapping[str, Any] = _ANY_TASK) -> LoadedPrd:
        below = {**self.settings, **Node.of(dict(task)).fields}
        keys = {**below, **self.own}
        # What the checks need must outlast a file that only adds a key or a pattern.
        for name in {"budget", "sandbox"} & below.keys() & self.own.keys():
            if not keys[name].text:
                keys[name] = replace(keys[name], value=below[name].fields | keys[name].fields)
        if "protected" in below and "protected" in self.own:
            keys["protected"] = Node([*below["protected"].items, *keys["protected"].items], 0, 0, 0)
        with mistakes_in(self.name):
            loaded = prd_from(Node(keys, 0, 0, 0), self.body, self.top / SETTINGS, self.name)
        prd, budget = loaded.prd, loaded.prd.budget
        if not ("budget" in self.own and self.own["budget"].get("max_cost_usd")):
            budget = budget.but(max_cost_usd=None)
        # Nobody waits to read sixty plans or pull requests.
        prd = prd.but(budget=budget, deliver="branch", plan=bool(prd.plan))
        return under_caps(loaded.but(prd=prd), self.limits)

    @property
    def stem(self) -> str:
        """Unlike its name, this is the same whatever other files are given."""
        return self.file.stem if self.own or self.body else self.name

    @property
    def described(self) -> str:
        """With any that the settings add, such as a ladder's."""
        return ", ".join(map(describe_agent, agents_to_run(self.prd().prd)))

    @property
    def is_unmetered(self) -> bool:
        """Its runs cost nothing as far as treadle sees, which must not pass for cheap."""
        return any(one.auth == "login" and one.traits.runs_command for one in agents_to_run(self.prd().prd))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that could change a result, the scripts that its commands name included."""
        loaded = self.prd()
        keys = loaded.prd.model_dump_json(exclude={"budget": {"pool"}}, exclude_defaults=True)
        digest = hashlib.sha256(repr((self.file, self.repeat, keys, loaded.body)).encode())
        for script in _scripts_of(loaded.prd):
            digest.update(script)
        return digest.hexdigest()


def read_contenders(files: Sequence[Path], top: Path, limits: CapChanges) -> list[Contender]:
    """With no file, the repository's own agent. The settings have been found sound."""
    with mistakes_in(SETTINGS):
        settings = settings_in(top / SETTINGS).fields
    given = [(name, file.resolve(), *_read(file)) for name, file in zip(_names(files), files, strict=True)]
    contenders: list[Contender] = []
    for name, file, own, body in given or [("default", top / SETTINGS, {}, "")]:
        at_hand = {} if "agent" in own or "agent" in settings else {"agent": Node.of(agent_at_hand())}
        repeat = sum(earlier.file == file for earlier in contenders)
        contenders.append(Contender(name, file, settings | at_hand, own, body, limits, top, repeat))
    return contenders


def _read(file: Path) -> tuple[dict[str, Node], str]:
    with mistakes_in(str(file)):
        root, body = keys_and_body(read_source(file, MIB))
        for key in _OF_THE_TASK:
            if key in root.fields:
                raise Mistake(root.line_of(key), f"`{key}` comes from each task. Take it out.")
        if not (root.fields or body):
            raise Mistake(None, "the file has no keys. Name an agent, such as `model: sonnet`.")
        keys = _with_the_agent_apart(root, str(file))
        prd_from(replace(root, value=Node.of(_ANY_TASK).fields | keys), body, file.resolve(), str(file))
    return keys, body


def _with_the_agent_apart(root: Node, name: str) -> dict[str, Node]:
    """An agent's keys at the top level go under `agent`. So do their misspellings, to be named as such."""
    of_a_prd, of_an_agent = Prd.fields_by_key(), Agent.fields_by_key()
    agent = {
        key: node
        for key, node in root.fields.items()
        if key not in of_a_prd and (key == "type" or nearest(key, [*of_an_agent, *of_a_prd]) in of_an_agent)
    }
    if not agent or "agent" in root.fields:
        return root.fields
    section = replace(root, value=agent)
    validated(Agent, section, name)
    return {key: node for key, node in root.fields.items() if key not in agent} | {"agent": section}


def _names(files: Sequence[Path]) -> Iterator[str]:
    """A file's stem, or its path where another has that stem too."""
    stems, seen = Counter(file.stem for file in set(files)), Counter[str]()
    for file in files:
        name = one_line(file.stem if stems[file.stem] == 1 else str(file)) or "agent"
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} ({seen[name]})"


def _scripts_of(prd: Prd) -> Iterator[bytes]:
    """Only what is outside a working copy can have changed."""
    for _, agent in agents_of(prd):
        for written in _ABSOLUTE_PATH.findall(agent.command or ""):
            with suppress(OSError, RuntimeError):
                path = Path(written).expanduser()
                if path.is_file() and path.stat().st_size <= MIB and _is_script(path):
                    yield path.read_bytes()


def _is_script(path: Path) -> bool:
    """Not a log, say, which changes with every run."""
    with path.open("rb") as file:
        return path.suffix in (".sh", ".py", ".js", ".mjs", ".ts", ".rb") or file.read(2) == b"#!"
