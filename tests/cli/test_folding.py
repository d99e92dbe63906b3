"""What people read fits their terminal, and what a pipe reads stays whole."""

import sys
from datetime import UTC, datetime

import pytest

from tests.support import make_repo
from treadle.cli.check import check
from treadle.cli.init import init
from treadle.cli.view import View, print_runs
from treadle.prd.loader import load_prd
from treadle.protocol import events as e
from treadle.protocol.standing import CheckMark
from treadle.protocol.text import plain

RUN = "invoice-importer-pass-6c2570"
PROSE = "Mended one function in src/shop/totals.py, and looked at the others, which need the same change."
NOW = datetime(2030, 1, 1, tzinfo=UTC)
CHECKS = (CheckMark(name="tests", passed=False),)
CAPS = {"max_iterations": 5, "max_tokens_total": 9, "max_cost_usd": 1, "max_wall_clock_hours": 1}
SPEND = {"duration_s": 1, "tokens": 0, "cost_usd": 0, "cumulative_tokens": 0, "cumulative_cost_usd": 0}
ITERATION = e.IterCompleted(
    iter=1,
    ending="finished",
    result="progress",
    progress_metric=1,
    checks=CHECKS,
    handoff={"summary": PROSE},
    **SPEND,
)
HALT = e.LoopHalt(
    state="halted",
    reason="cost_cap",
    exit_code=3,
    goal=PROSE,
    detail=PROSE,
    last_summary=PROSE,
    started_at=NOW,
)
EVENTS = [
    e.LoopStarted(goal=PROSE, repo="/srv/shop", branch="b", base_commit="0" * 40, agent=PROSE, **CAPS),
    e.Notice(text=PROSE),
    e.Baseline(commit="0", progress_metric=0, checks=CHECKS),
    e.AcceptanceCheck(iter=1, name="pytset", commit="0", passed=False, exit_code=127),
    ITERATION,
    ITERATION.but(iter=2, ending="errored", result="no_progress", detail=f"{PROSE} It ran out of disk."),
    e.ApprovalRequested(
        iter=3, request="3.1.0", command=f"# list\n{PROSE}", whole=True, rule="rm *", timeout_s=1
    ),
    HALT,
]


@pytest.fixture
def printed(capsys, monkeypatch):
    def show(columns, action):
        monkeypatch.setenv("COLUMNS", str(columns or 80))
        monkeypatch.setattr(sys.stdout, "isatty", lambda: columns is not None)
        action()
        return plain(capsys.readouterr().out).splitlines()

    return show


def replay(events, *, steps=False):
    view = View(as_json=False, steps=steps)
    for event in events:
        view.show(event.but(loop_id=RUN, time=NOW))
    view.__exit__()  # which prints the summary. Entering would start the live line.


@pytest.mark.parametrize("columns", [80, 120])
@pytest.mark.parametrize("steps", [False, True])
def test_a_run_fits_the_terminal_and_keeps_commands_and_errors_whole(printed, columns, steps):
    lines = printed(columns, lambda: replay(EVENTS, steps=steps))

    assert max(map(len, lines)) <= columns and lines == [line.rstrip() for line in lines]
    assert f"treadle approve {RUN} 3.1.0" in map(str.strip, lines)
    assert lines[-1].endswith(f"treadle resume {RUN} --max-cost-usd N")
    words = " ".join(" ".join(lines).split())
    assert f"warning: {PROSE}" in words and f"{PROSE} It ran out of disk." in words
    assert ("✗ pytset exit code 127" in words) == steps


def test_a_folded_command_loses_no_character(printed):
    command = "rm " + "ab  c " * 60 + "end"
    request = e.ApprovalRequested(iter=1, request="1", command=command, whole=True, rule="rm", timeout_s=1)
    rows = [line[10:] for line in printed(80, lambda: replay([request])) if line[8:9] in ("│", "┆")]
    assert len(rows) > 1 and "".join(rows).replace("␣", " ") == command


@pytest.mark.parametrize(("columns", "count"), [(80, 2), (120, 1), (None, 1)])
def test_an_iteration_takes_one_line_where_there_is_room(printed, columns, count):
    lines = printed(columns, lambda: replay([ITERATION]))

    assert len(lines) == count and PROSE[:55] in lines[-1]
    assert (PROSE in lines[-1]) == (columns is None)


@pytest.mark.parametrize(("columns", "last"), [(60, "COST"), (80, "STARTED"), (120, "GOAL")])
def test_the_list_drops_columns_rather_than_wrap(printed, columns, last):
    heading, row = printed(columns, lambda: print_runs([HALT.but(loop_id=RUN)]))

    assert heading.split()[-1] == last and len(row) <= columns


def test_init_and_check_fit_the_terminal_and_the_starters_hints_stay_out_of_the_prompt(
    printed, tmp_path, monkeypatch
):
    monkeypatch.chdir(make_repo(tmp_path / "repo", {"Cargo.toml": ""}))

    for command in (lambda: init(tasks=[PROSE]), check):
        whole = printed(80, command)
        assert max(map(len, whole)) <= 80
    assert " ".join(whole).split() == " ".join(printed(None, check)).split()
    assert load_prd("prd.md").body.strip() == ""
