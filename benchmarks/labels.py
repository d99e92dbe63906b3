"""Labelled issues, each seen again at every look, through kills of the watcher and a GitHub that fails."""

import random
import time
from collections import Counter

import yaml

from benchmarks.rows import Row, within
from tests.e2e.scripted import hand_off
from tests.fakes.github import FakeGitHub, Refused
from tests.support import make_repo, wait_for

_FAULTS = ("watch-start:before", "watch-start:done", "watch-comment:done")


def measure(bench):
    issues, luck, faults = bench.size(100, quick=6), random.Random(1), Counter()
    agent = {"command": hand_off("blocked", summary="Too vague.", questions=["Which?"])}
    settings = {"acceptance_criteria": ["true"], "agent": agent}

    def trouble(name, when):
        """A fault after the operation loses only its answer."""
        if luck.random() < 0.02:
            refusal = luck.choice(
                [(502, "Bad Gateway"), (None, ""), (502, ""), (429, "", {"Retry-After": 1})]
            )
            faults["api"] += 1
            raise Refused(*refusal)

    def have_comments():
        return sum(bool(github.said(number)) for number in github.issues)

    def is_done():
        return all(any("asks" in one["body"] for one in github.said(n)) for n in list(github.issues))

    with FakeGitHub(bench.folder / "github") as github:
        machine = bench.machine(**github.env)
        github.publish(make_repo(machine.repo, {"treadle.yaml": yaml.safe_dump(settings)}))
        watcher = machine.start("watch", "--no-pool")
        wait_for(lambda: "issues/list-for-repo" in github.calls)
        start = time.monotonic()
        github.label(github.open_issue("The first, just after a look"))
        wait_for(lambda: any(machine.home.glob("runs/*/events.jsonl")), 120)
        yield within("a label to its run, just after a look", time.monotonic() - start, 60)
        watcher.crash()

        for number in range(2, issues + 1):
            github.label(github.open_issue(f"Issue {number}"))
        github.trouble, deadline = trouble, time.monotonic() + 1_800
        while not is_done():
            assert time.monotonic() < deadline, watcher.out
            fault, enough = (
                f"{luck.choice(_FAULTS)}@{luck.randint(1, 16)}",
                have_comments() + luck.randint(4, 20),
            )
            watcher = machine.start("watch", "--no-pool", "--interval=1", env={"TREADLE_FAULT": fault})
            while watcher.process.poll() is None and have_comments() < enough and not is_done():
                time.sleep(0.5)
            watcher.crash()
            faults["kills"] += watcher.process.returncode < 0

    runs = machine.json("list", "--limit", 10 * issues)
    each = Counter(label for run in runs for label in run["labels"] if label.startswith("issue="))
    comments = Counter(len(github.said(number)) for number in github.issues)
    is_exact = [*each.values()] == [run["iter"] for run in runs] == [1] * issues and comments == {1: issues}
    measured = (
        f"{len(runs)} runs for {len(each)} issues, {sum(n * k for n, k in comments.items())} comments; "
        f"{faults['kills']} kills, {faults['api']} API faults"
    )
    yield Row(f"{issues} labelled issues", measured, "one run and one comment each", is_exact)
    assert is_exact
