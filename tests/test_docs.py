"""The manual is true: its commands run or parse, its PRDs load, its links lead somewhere, its tables fit."""

import inspect
import json
import re
import shlex
import sys
from itertools import takewhile
from typing import get_args

import pytest
import typer

import treadle as api
from tests.e2e import calculator
from tests.e2e.harness import COUNTING_AGENT, count_reaches
from tests.fakes.messages import FakeMessages, bash, steps
from tests.manual import PAGES, anchors, blocks, commands, first_column, links, rows, section, spans
from tests.prd.test_reference import whole
from tests.prd.writing import load_text
from tests.support import ROOT, git, make_repo, wait_for
from treadle.cli.main import app
from treadle.host.namespace import SEARCH_ATTRIBUTES
from treadle.protocol.cap_changes import CapChanges
from treadle.protocol.ending import How
from treadle.protocol.events import BaseEvent, Event, IterationResult, LoopHalt
from treadle.protocol.halts import EXIT_CODES
from treadle.protocol.request import RunRequest
from treadle.protocol.status import State, Status

GUIDE, REFERENCE = "docs/guide.md", "docs/reference.md"
NEEDS_NO_SHELL = re.compile(r"""treadle( +([\w./=-]+|"[\w .,-]*"))*( +#.*)?""")
CLI = typer.main.get_command(app)
CAPS = {f"--{name.replace('_', '-')}" for name in CapChanges.model_fields}


def resolve(words):
    """The command that the words after `treadle` name, and its arguments."""
    command = CLI
    while words and hasattr(command, "commands") and words[0][0].islower():
        command, words = command.commands[words[0]], words[1:]
    return command, words


def flags(command):
    return {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}


def flags_in(text):
    return set(re.findall(r"--[a-z-]*[a-z]\b(?!-)", text))


def follow(treadle, page, heading):
    """Types each command of a section, and returns all that they printed. The README's all go to a shell."""
    printed = ""
    for line in commands(section(page, heading)):
        line = line.replace("/srv/app", str(treadle.repo))
        if page != "README.md" and NEEDS_NO_SHELL.fullmatch(line):
            done = treadle(*shlex.split(line, comments=True)[1:])
        else:
            done = treadle.start(line, program=["bash", "-ec"]).finish()
        assert done.code == int(line.partition("# exits with ")[2] or 0), (line, done.out, done.err)
        printed += done.out
    return printed


def test_the_readme_takes_a_new_user_to_a_merged_branch(treadle):
    make_repo(treadle.repo, {"test.sh": "grep -q mended importer.txt\n", "importer.txt": "broken\n"})
    with FakeMessages(steps(bash("echo mended > importer.txt"))) as fake:
        treadle.env["ANTHROPIC_BASE_URL"] = fake.url
        printed = follow(treadle, "README.md", "With a PRD")

    assert "Nothing was spent" in printed and "Accepted" in printed
    assert (treadle.repo / "importer.txt").read_text() == "mended\n"


def test_the_readme_opens_with_one_sentence_that_ends_in_a_merge(treadle):
    make_repo(treadle.repo, calculator.FILES | {"treadle.yaml": f"acceptance_criteria: {calculator.SUITE}"})
    git(treadle.repo, "config", "user.name", "Test")
    git(treadle.repo, "config", "user.email", "test@example.com")
    with FakeMessages(calculator.in_every_role) as fake:
        treadle.env["ANTHROPIC_BASE_URL"] = fake.url
        for line in commands(PAGES["README.md"])[:2]:
            done = treadle.start(line, program=["bash", "-ec"]).finish()
            assert done.code == 0, (line, done.out, done.err)

    assert git(treadle.repo, "log", "-1", "--format=%an: %s") == "Test: Add twice"
    assert "def test_twice" in (treadle.repo / "tests/test_calc.py").read_text()


def test_the_guide_takes_a_user_through_a_first_run_a_cap_tasks_and_a_merge(treadle_alone):
    treadle = treadle_alone
    files = {"test.sh": "grep -q mended importer.txt\n", "importer.txt": "broken\n"}
    make_repo(treadle.repo, files | {"tasks.md": "- [ ] Store tags\n- [ ] Filter by tag\n"})
    with FakeMessages(steps(bash("echo mended > importer.txt"))) as fake:
        treadle.env["ANTHROPIC_BASE_URL"] = fake.url
        assert "Accepted" in follow(treadle, GUIDE, "First run")
        assert "Accepted" in follow(treadle, GUIDE, "Cap the spend")

    assert "2 open" in follow(treadle, GUIDE, "Split into tasks")
    assert "+mended" in follow(treadle, GUIDE, "Review and merge")
    assert (treadle.repo / "importer.txt").read_text() == "mended\n"


def test_the_examples_that_need_a_standing_worker_work(treadle_alone):
    treadle, treadle.id = treadle_alone, "fix-importer"
    hang_at_first = 'case "$TREADLE_RUN_ID/$TREADLE_ITERATION" in fix-importer/1 | nightly/1) sleep 600; esac'
    treadle.project(agent=f"{COUNTING_AGENT}; {hang_at_first}", checks=[count_reaches(1)])
    git(treadle.repo, "config", "user.name", "Test")
    git(treadle.repo, "config", "user.email", "test@example.com")
    treadle.start_worker()
    treadle.env["TEMPORAL_ADDRESS"] = treadle.json("server", "status")["address"]
    treadle("submit", "prd.md", "--id", treadle.id)
    wait_for(treadle.sleepers)

    assert "Running" in follow(treadle, GUIDE, "Watch")
    assert "has halted (killed)" in follow(treadle, GUIDE, "Steer or stop")
    assert "Accepted" in follow(treadle, GUIDE, "Take an iteration back")
    assert treadle.delivered("count.txt") == "2"
    assert "[unchecked]" in follow(treadle, GUIDE, "Find out what happened")
    assert "Accepted" in follow(treadle, GUIDE, "Run it on a server")

    assert treadle.id in follow(treadle, REFERENCE, "With `temporal`")
    (request,) = blocks(PAGES[REFERENCE], "json")
    start = [
        "--type",
        "AutonomousAgentLoop",
        "--task-queue",
        "treadle",
        "--workflow-id",
        "asked",
        "-o",
        "json",
    ]
    ended = treadle.temporal(
        "workflow", "execute", *start, "-i", request.replace("/srv/app", str(treadle.repo))
    )
    status = json.loads(ended.out)["result"]
    assert (status["reason"], status["max_cost_usd"], status["labels"]) == ("accepted", 20, ["team=billing"])

    (example,) = blocks(PAGES[REFERENCE], "python")
    done = treadle.start(example, program=[sys.executable, "-c"]).finish()
    assert done.out.startswith("1 progress 0.0\naccepted treadle/"), done.err
    wait_for(lambda: treadle.json("status", "nightly")["detail"] == "Wrong branch.")


@pytest.mark.parametrize("page", PAGES)
def test_every_command_on_the_page_is_a_real_one(page):
    targets = re.search(r"\.PHONY:(.*)", (ROOT / "Makefile").read_text())[1].split()
    for line in commands(PAGES[page]):
        words = list(takewhile(lambda word: word not in ("|", ">", "&&"), shlex.split(line, comments=True)))
        if words[1:3] == ["mcp", "add"]:
            words = words[words.index("--") + 1 :]
        if "treadle" in words and words[0] not in ("temporal", "tctl"):
            command, arguments = resolve(words[words.index("treadle") + 1 :])
            command.make_context("treadle", arguments)
        elif "make" in words:
            assert words[words.index("make") + 1] in targets, line
    for span in spans(PAGES[page]):
        if re.match(r"treadle (?:[a-z]+\b|--)", span):
            assert flags_in(span) <= {*flags(resolve(span.split()[1:])[0]), "--help"}, span


@pytest.mark.parametrize("page", PAGES)
def test_every_prd_on_the_page_loads(page, tmp_path):
    for folder in ("hidden-tests", "repo"):
        (tmp_path / folder).mkdir()
    (tmp_path / "repo/tasks.md").write_text("- [ ] One\n")
    for text in blocks(PAGES[page], "yaml"):
        text = f"acceptance_criteria:\n{text}" if text.lstrip().startswith("- ") else text
        assert load_text(tmp_path / "repo", whole(text)).warnings == (), text


@pytest.mark.parametrize("page", PAGES)
def test_every_link_on_the_page_resolves(page):
    for link in links(PAGES[page]):
        path, _, anchor = link.partition("#")
        if "://" not in path:
            target = (ROOT / page).parent / path if path else ROOT / page
            assert target.exists() and (not anchor or anchor in anchors(target.read_text())), link


def test_the_readme_lists_every_page():
    assert set(links(section("README.md", "The manual"))) >= PAGES.keys() - {"README.md"}


def test_the_reference_has_every_command_with_exactly_its_flags():
    shown = {}
    for usage in first_column(section(REFERENCE, "Commands")):
        if usage.startswith("treadle "):
            shown[resolve(usage.split()[1:])[0]] = flags_in(usage) | (CAPS if "[CAPS]" in usage else set())
    real = [leaf for top in CLI.commands.values() for leaf in getattr(top, "commands", {"": top}).values()]

    assert shown == {command: flags(command) for command in real if not command.hidden}
    assert set(spans(PAGES[REFERENCE])) >= CAPS


def test_the_reference_has_every_halt_with_its_exit_code():
    table = rows(section(REFERENCE, "Halts and exit codes"))

    assert {reason.strip("`"): int(code) for code, reason, _ in table} == EXIT_CODES


def test_the_reference_has_every_event_and_field():
    events, status = section(REFERENCE, "Events"), section(REFERENCE, "Status")
    real = {
        kind.model_fields["event"].default: kind.model_fields.keys()
        - BaseEvent.model_fields.keys()
        - (Status.model_fields.keys() if kind is LoopHalt else set())
        for kind in get_args(get_args(Event)[0])
    }

    assert {name.strip("`"): set(spans(fields)) for name, fields in rows(events)} == real
    assert set(first_column(status)) == Status.model_fields.keys()
    assert set(spans(events)) >= {*get_args(IterationResult), *How}
    assert set(spans(status)) >= set(get_args(State))


def test_the_manual_names_every_variable_of_treadles_and_no_other():
    source = "".join(path.read_text() for path in (ROOT / "treadle").rglob("*.py"))
    elsewhere = "".join(
        (ROOT / name).read_text()
        for name in ("docker-compose.yml", "tests/test_live.py", "tests/web/looking.py")
    )
    used, shown = (set(re.findall(r"TREADLE_[A-Z_]+", text)) for text in (source, "".join(PAGES.values())))

    assert used <= shown <= used | set(re.findall(r"TREADLE_[A-Z_]+", elsewhere))


def test_the_reference_names_temporals_real_fields_and_attributes():
    assert set(first_column(section(REFERENCE, "The request"))) <= RunRequest.model_fields.keys()
    assert first_column(section(REFERENCE, "Search attributes")) == list(SEARCH_ATTRIBUTES)


def test_the_reference_has_every_public_name_and_parameter():
    def names(heading):
        usages = first_column(section(REFERENCE, heading))
        return {usage.partition("(")[0]: re.findall(r"(?:\(|, )(\w+)", usage) for usage in usages}

    def parameters(function):
        return [name for name in inspect.signature(function).parameters if name != "self"]

    methods = {name: parameters(method) for name, method in vars(api.Run).items() if name[0] != "_"}
    assert names("Names").keys() == set(api.__all__)
    assert names("Names")["submit"] == parameters(api.submit)
    assert names("Names")["do"] == parameters(api.do)
    assert names("A run's methods") == methods
