"""The examples, the manual and the editors' schema agree with the loader."""

import json
import re

import jsonschema
import pytest
import yaml

from scripts.json_schema import json_schema
from tests.prd.writing import BASE, load, load_text
from tests.support import ROOT
from treadle.prd.problems import key_paths
from treadle.prd.schema import Agent, Criterion, McpServer, Prd, Task

MANUAL = {name: (ROOT / "docs" / name).read_text() for name in ("prd.md", "guide.md")}
EDITOR = jsonschema.Draft202012Validator(json_schema())
SHOWN = [block for page in MANUAL.values() for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
EXAMPLES = [path.read_text() for path in sorted((ROOT / "prds").glob("*.md"))]
# Where each heading of the key reference is found in a PRD.
TABLES = {
    "The top level": Prd,
    "A criterion": Criterion,
    "An agent": Agent,
    "An MCP server": McpServer,
    "A task": Task,
}


def whole(text):
    """A fragment gets the required keys that it lacks."""
    lacking = "".join(line for line in BASE.splitlines(True) if line.split()[0] not in text.split("\n  ")[0])
    return text if text.startswith("---") else f"---\n{lacking}{text}---\n"


@pytest.mark.parametrize("text", SHOWN + EXAMPLES, ids=lambda text: text[:40])
def test_every_prd_that_is_shown_loads_and_suits_an_editor(tmp_path, text):
    (tmp_path / "hidden-tests").mkdir()
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/tasks.md").write_text("- [ ] One\n")
    assert load_text(tmp_path / "repo", whole(text)).warnings == ()
    EDITOR.validate(yaml.safe_load(whole(text).split("---\n")[1]))


def test_the_schema_file_is_current():
    jsonschema.Draft202012Validator.check_schema(json_schema())
    remedy = "python -m scripts.json_schema > prd.schema.json"
    assert json.loads((ROOT / "prd.schema.json").read_text()) == json_schema(), remedy


@pytest.mark.parametrize(
    "keys",
    [
        "budget: {max_cost_usd: $200, max_tokens_total: 8e6, max_wall_clock_hours: 90m}",
        "sandbox: {mode: off, network: example.com}",
        "review: {kind: codex, max_rounds: 1}",
        "attempts: [codex, {model: opus}]\nescalation: {agents: [{attempts: 3}]}",
        "tasks: [A, {id: 1, title: B, priority: high, acceptance_criteria: [true]}]",
        "setup: [a, b]\nprotected:\nagent: codex\nprogress: ./count.sh",
    ],
)
def test_an_editor_accepts_the_short_forms(tmp_path, keys):
    assert load(tmp_path, keys).prd != load(tmp_path, "").prd
    EDITOR.validate(yaml.safe_load(BASE + keys))


@pytest.mark.parametrize(
    "keys",
    [
        "budget: {max_cost: 1}",
        "attempts: 0",
        "parallel: -1",
        "parallel: many",
        "agent: gemini",
        "tasks: [{id: a}]",
    ],
)
def test_an_editor_marks_mistakes(keys):
    assert not EDITOR.is_valid(yaml.safe_load(BASE + keys))


def table(heading):
    section = MANUAL["prd.md"].split(f"## {heading}\n")[1].split("\n#")[0]
    return dict(re.findall(r"^\| `([\w.]+)` \| *(.*?) *\|", section, re.MULTILINE))


@pytest.mark.parametrize(("heading", "model"), TABLES.items())
def test_the_reference_has_every_key_and_no_other(heading, model):
    stops = {"acceptance_criteria", "agent", "agents", "attempts", "mcp", "tasks"}
    paths = [path for path in key_paths(model) if stops.isdisjoint(path[:-1])]
    leaves = {".".join(path) for path in paths if not any(other[:-1] == path for other in paths)}
    assert set(table(heading)) == leaves


@pytest.mark.parametrize(
    ("heading", "model", "least"),
    [
        (
            "The top level",
            Prd,
            {"goal": "x", "acceptance_criteria": "x", "progress": {"run": "x"}, "review": {}},
        ),
        ("A criterion", Criterion, {"run": "x"}),
        ("An agent", Agent, {}),
        ("An MCP server", McpServer, {"command": "x"}),
        ("A task", Task, {"title": "x"}),
    ],
)
def test_the_defaults_in_the_reference_are_the_real_ones(heading, model, least):
    spelt_out = json.loads(json.dumps(least))
    for key, default in table(heading).items():
        if default.startswith("`"):
            section, _, name = key.rpartition(".")
            (spelt_out.setdefault(section, {}) if section else spelt_out)[name] = yaml.safe_load(
                default.strip("`")
            )
    assert spelt_out != least
    assert model.model_validate(spelt_out) == model.model_validate(least)
