"""`--agent` files, on top of the repository's settings."""

from pathlib import Path

import pytest

from tests.support import write_files
from treadle.errors import TreadleError
from treadle.evaluation.contenders import read_contenders
from treadle.protocol.cap_changes import CapChanges

SETTINGS = """agent: {model: haiku}
deliver: pull-request
sandbox: {network: [localhost:5432]}
budget: {max_cost_usd: 30, max_iterations: 7}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(files, names=None, **limits):
        write_files(tmp_path, {"treadle.yaml": SETTINGS, **files})
        return read_contenders([*map(Path, names or files)], tmp_path, CapChanges(**limits))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "command: ./go\ntest_first: true\n",
        "\ufeffKind: Command\r\n\r\nCommand: ./go\r\nTest-First: yes",
        "agent: {command: ./go}\ntest_first: true\n",
        '{"command": "./go", "testFirst": true}',
        "---\ncommand: ./go\ntest_first: true\n",
        "# Mine\n---\ncommand: ./go\ntest_first: true\n---\n",
    ],
)
def test_a_file_holds_an_agents_keys_or_a_prds_or_both(read, text):
    [contender] = read({"a.yaml": text})
    prd = contender.prd().prd

    assert (prd.agent.kind, prd.agent.command, prd.agent.model, prd.test_first) == (
        "command",
        "./go",
        None,
        True,
    )


def test_a_file_keeps_the_settings_that_it_does_not_name_but_for_the_cap_and_the_pull_request(read):
    text = "---\nsandbox: {read: /opt}\nbudget: {max_cost_usd: 2}\nprotected: mine\n---\nBe brief.\n"
    loaded = read({"a.md": text})[0].prd({"goal": "Go.", "acceptance_criteria": "true", "protected": ["its"]})
    prd, own = loaded.prd, read({}, max_iterations="3")[0].prd().prd

    assert (prd.agent.model, loaded.body, prd.protected) == ("haiku", "Be brief.", ("its", "mine"))
    assert (prd.sandbox.read, prd.sandbox.network) == (("/opt",), ("localhost:5432",))
    assert (prd.budget.max_cost_usd, prd.budget.max_iterations) == (2, 7)
    assert (own.budget.max_cost_usd, own.budget.max_iterations, own.deliver, own.review) == (
        None,
        3,
        "branch",
        None,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: anthropic\nmodle: opus\n", "a.yaml:2: unknown key `modle`. Did you mean `model`?"),
        ("model: opus\ntest_frist: true\n", "a.yaml:2: unknown key `test_frist`. Did you mean `test_first`?"),
        ("\nkind: command\n", "a.yaml:2: `agent`: `kind: command` needs a `command`"),
        ("model: opus\ngoal: Win.\n", "a.yaml:2: `goal` comes from each task"),
        ("agent: codex\nmodel: opus\n", "a.yaml:2: unknown key `model`"),
        ("# nothing\n", "a.yaml: the file has no keys"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, text, message):
    with pytest.raises(TreadleError) as error:
        read({"a.yaml": text})

    assert str(error.value).startswith(message)


def test_files_of_one_name_stay_apart(read):
    files = dict.fromkeys(["x/a.yaml", "y/a.yaml", "b.yaml"], "model: opus")
    contenders = read(files, [*files, "b.yaml"])

    assert [one.name for one in contenders] == ["x/a.yaml", "y/a.yaml", "b", "b (2)"]
    assert len({one.fingerprint for one in contenders}) == 4


def test_a_change_to_the_keys_or_the_script_is_another_agent_and_a_comment_or_a_log_is_not(read, tmp_path):
    def fingerprint(more="", script="true", log=""):
        write_files(tmp_path, {"my agent": f"#!/bin/sh\n{script}", "log": log})
        return read({"a.yaml": f"command: sh '{tmp_path}/my agent' >> {tmp_path}/log\n{more}"})[0].fingerprint

    assert fingerprint() == fingerprint("# A comment.", log="ran")
    assert len({fingerprint(), fingerprint("model: opus"), fingerprint(script="false")}) == 3
