"""Runs that a release left behind are read and finished by today's code."""

import json
from collections import Counter

import pytest

from tests.compat.archive import PINNED, RECORD, machine, restore
from tests.compat.scenarios import (
    COPIER,
    DECISION,
    REVIEWER,
    STEERING,
    WORKER,
    copying_tasks,
    counting_tasks,
    script,
)
from tests.fakes.messages import FakeMessages
from tests.support import git, need, need_python_311

A_TURN = [(WORKER, step) for step in range(4)]
A_REVIEW = [(REVIEWER, step) for step in range(3)]
A_COPYING = [(COPIER, step) for step in range(4)]
TWO_TURNS = "a\nb\na\nb"


def pinned(*names):
    paths = [path for name in names for path in sorted(PINNED.glob(f"*/{name}.tar.xz"))]
    assert {path.name for path in paths} == {f"{name}.tar.xz" for name in names}
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}-{path.name[:-7]}")


class Upgraded:
    """A pinned run on a machine with today's treadle. `said` is what the release said of it."""

    def __init__(self, treadle, fake):
        self.treadle, self.fake = treadle, fake
        self.said = json.loads((treadle.path / RECORD).read_text())

    def reads_as_it_did(self, *, state, reason=None, iterations):
        treadle, said = self.treadle, self.said
        commands = [
            ("status", treadle.id, "--json"),
            ("logs", treadle.id, "--json"),
            ("logs", treadle.id, "--iteration", 1, "--json"),
            ("report", treadle.id, "--markdown", "-o", "-"),
        ]
        results = [started.finish() for started in [treadle.start(*command) for command in commands]]
        assert [(result.code, result.err) for result in results] == [(0, "")] * len(commands)
        [status], logs, transcript = (result.events for result in results[:3])
        report = results[3].out.replace("\\", "")

        assert (status["state"], status["reason"], status["iter"]) == (state, reason, iterations)
        lasting = {key: value for key, value in said["status"].items() if key not in _MAY_CHANGE}
        assert _as_far_as(lasting, status) == lasting
        assert said["logs"] and _as_far_as(said["logs"], logs) == said["logs"]
        assert said["transcript"] and _as_far_as(said["transcript"], transcript) == said["transcript"]
        cap, commit = status["max_iterations"], status["commit"][:10]
        for words in ("Count up.", f"{iterations} of {cap}", f"{treadle.branch} at {commit}", reason or ""):
            assert words in report

    def finishes(self, *args, iterations, files, calls=()):
        """`calls` are all the model calls that are left to make, as (model, step)."""
        treadle, before = self.treadle, self.said["status"]
        is_open = before["state"] != "halted"
        first_execution = is_open and self._first_execution()
        halt = treadle.resume(*args).halted("accepted", 0)

        assert halt["iter"] == iterations
        assert halt["commit"] == git(treadle.repo, "rev-parse", treadle.branch)
        changed = git(treadle.repo, "diff", "--name-only", "main", treadle.branch).splitlines()
        assert {name: treadle.delivered(name) for name in changed} == files
        assert Counter((request.model, request.step) for request in self.fake.requests) == Counter(calls)
        assert halt["cost_usd"] == pytest.approx(before["cost_usd"] + float(self.fake.billed_cost))
        assert halt["tokens_used"] == before["tokens_used"] + self.fake.billed_tokens
        landed = sorted(event["iter"] for event in treadle.events("iter_completed"))
        assert len(set(landed)) == len(landed) and landed[-1] == iterations
        if is_open:
            assert self._first_execution() == first_execution
            assert len(treadle.subjects()) == len(landed) == iterations
        return halt

    def _first_execution(self):
        """It outlasts a continue-as-new, but not a workflow that is started again from the checkpoint."""
        described = self.treadle.temporal("workflow", "describe", "-w", self.treadle.id, "-o", "json")
        return json.loads(described.out)["workflowExecutionInfo"]["firstRunId"]


# The clock goes on, and a sentence for people may be reworded.
_MAY_CHANGE = {"elapsed_s", "shown_at", "detail"}


def _as_far_as(old, new):
    """`new` without the fields that it has gained since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(_as_far_as, old, new))
    return new


@pytest.fixture
def run(path, forks):
    need("temporal")
    with machine(path.name.removesuffix(".tar.xz"), forks) as treadle, FakeMessages(script) as fake:
        restore(path, treadle)
        treadle.env["ANTHROPIC_BASE_URL"] = fake.url
        yield Upgraded(treadle, fake)


@pinned("accepted")
def test_an_accepted_run_takes_a_further_task_and_remembers_its_decisions(run):
    run.reads_as_it_did(state="halted", reason="accepted", iterations=2)
    assert run.said["status"]["cost_usd"] == run.said["billed_cost"] > 0
    run.treadle.prd("more.md", **counting_tasks(2, 4, 6))
    files = {"count.txt": f"{TWO_TURNS}\na\nb"}
    run.finishes("--prd", "more.md", iterations=3, files=files, calls=A_TURN + A_REVIEW)
    assert DECISION in run.fake.requests[0].prompt
    ready = run.treadle("ready", run.treadle.id, "--json").halted("accepted", 0)["ready"]["branch"]
    assert git(run.treadle.repo, "rev-list", "--count", f"main..{ready}") == "3"


@pinned("accepted-with-setup")
def test_an_accepted_run_is_set_up_again_for_a_further_task(run):
    run.reads_as_it_did(state="halted", reason="accepted", iterations=2)
    run.treadle.prd("more.md", **copying_tasks("a", "b", "c"))
    run.finishes(
        "--prd", "more.md", iterations=3, files=dict.fromkeys("abc", "ready\nready"), calls=A_COPYING
    )


@pinned("dropped")
def test_a_change_that_was_dropped_stays_out_and_is_still_named(run):
    run.reads_as_it_did(state="halted", reason="iteration_cap", iterations=1)
    halt = run.finishes("--max-iterations", 5, iterations=2, files={"count.txt": "1\n2"})
    assert halt["dropped"] == run.treadle.status()["dropped"] == ["rules.txt"]


@pinned("capped")
def test_a_capped_run_goes_on_under_a_higher_cap_and_is_held_to_its_census(run):
    run.reads_as_it_did(state="halted", reason="iteration_cap", iterations=1)
    # Iteration 2 makes the check exit 0, but drops a test that the release had counted.
    run.finishes("--max-iterations", 5, iterations=3, files={"count.txt": "1\n2\n3"})


@pinned("paused")
def test_a_paused_run_goes_on_with_its_steering_and_its_handoff(run):
    need_python_311()
    run.reads_as_it_did(state="orphaned", iterations=1)
    run.finishes(iterations=2, files={"count.txt": TWO_TURNS}, calls=A_TURN)
    first = run.fake.requests[0]
    assert all(words in first.system + first.prompt for words in (STEERING, DECISION, "Added two."))


@pinned("lanes")
def test_killed_lanes_go_on_from_the_work_under_their_refs(run):
    run.reads_as_it_did(state="halted", reason="killed", iterations=3)
    assert git(run.treadle.repo, "show", "refs/treadle/lanes/unchecked/3:c") == "half"
    run.finishes(iterations=5, files={"a": "whole", "b": "half\nrest", "c": "half\nrest"})


@pinned("crashed-in-turn")
def test_a_turn_goes_on_from_the_step_at_which_it_crashed(run):
    run.reads_as_it_did(state="orphaned", iterations=2)
    halt = run.finishes(iterations=2, files={"count.txt": TWO_TURNS}, calls=A_TURN[2:])
    assert halt["cost_usd"] == pytest.approx(run.said["billed_cost"] + float(run.fake.billed_cost))
    assert halt["cost_status"] == "exact"


@pinned("crashed-in-landing")
def test_a_landing_that_is_in_the_journal_is_delivered(run):
    run.reads_as_it_did(state="orphaned", iterations=1)
    run.finishes(iterations=2, files={"count.txt": TWO_TURNS}, calls=A_TURN)
    assert DECISION in run.fake.requests[0].prompt


@pinned("crashed-after-push")
def test_a_landing_that_was_pushed_keeps_its_commit(run):
    run.reads_as_it_did(state="orphaned", iterations=1)
    pushed = git(run.treadle.repo, "rev-parse", run.treadle.branch)
    run.finishes(iterations=2, files={"count.txt": "1\n2"})
    assert git(run.treadle.repo, "rev-parse", f"{run.treadle.branch}^") == pushed


@pinned("crashed-before-review")
def test_checked_lanes_are_still_reviewed(run):
    run.reads_as_it_did(state="orphaned", iterations=2)
    run.finishes(iterations=2, files={"a": "work", "b": "work"}, calls=A_REVIEW * 2)


@pinned("crashed-in-review")
def test_two_reviews_go_on_and_their_lost_calls_stay_charged(run):
    run.reads_as_it_did(state="orphaned", iterations=2)
    halt = run.finishes(iterations=2, files={"a": "work", "b": "work"}, calls=A_REVIEW[1:] * 2)
    assert halt["cost_usd"] > run.said["billed_cost"] + float(run.fake.billed_cost)
    assert halt["cost_status"] == "estimated"


@pinned("crashed-with-setup")
def test_two_lanes_go_on_in_mid_turn_with_what_their_setup_made(run):
    run.reads_as_it_did(state="orphaned", iterations=2)
    files = dict.fromkeys("abc", "ready\nready")
    run.finishes(iterations=3, files=files, calls=A_COPYING[1:] * 2 + A_COPYING)
