"""Several tries at an iteration: the best lands, and the others leave only their refs and their account."""

import json

import pytest

from tests.e2e import calculator
from tests.e2e.scripted import BUILT_IN, cases, gated, hand_off, notices, prompt, results, task
from tests.e2e.test_continuing import continue_as_new
from tests.e2e.test_crashes import RESTARTER
from tests.fakes.messages import FakeMessages, bash, greedy, steps
from tests.support import git, wait_for


def by_try(*scripts):
    return cases("TREADLE_ATTEMPT", dict(enumerate(scripts, 1)))


def outcomes(done):
    return [one["why_lost"] or "won" for one in done["tries"]]


def lines_of(log):
    return log.read_text().splitlines() if log.exists() else []


def test_tries_run_at_once_and_unseen_and_the_best_lands_whatever_the_holdout_says(treadle):
    gate, _ = gated(treadle)
    (hidden := treadle.path / "hidden").mkdir()
    all_began = f"echo >> {gate}/began; until test $(wc -l < {gate}/began) -eq 6; do sleep 0.05; done"
    first = by_try(
        f"printf 'a\\nb\\nc\\n' > one; touch secret; {hand_off(summary='Wrote <b>three</b> lines.')}",
        "echo a > one; echo b >> one",
        "echo a > one; exit 3",
        "echo a > one; echo true > guard.sh",
        f"touch wrong; {hand_off(summary='Took the wrong road.', failed='It led nowhere.')}",
        "true",
    )
    leaves_traces = (
        'touch ~/mark "mark-$TREADLE_ATTEMPT"; git add -A; git commit -qm mark; git reset -q --hard @^'
    )
    sees_nothing = "test ! -e ~/mark && ! git cat-file --batch-all-objects --batch | grep -aqE 'mark-|wrong'"
    second = by_try("true", "true", f"{sees_nothing} && touch two secret", "true", "true", "true")
    logged = f"git rev-parse HEAD >> {gate}/{{}}; "
    treadle.project(
        {"guard.sh": "test -e one\n"},
        agent=cases("TREADLE_ITERATION", {1: f"{leaves_traces}; {all_began}\n{first}", 2: second}),
        checks=[
            {"name": "one", "run": logged.format("checked") + "sh guard.sh"},
            {"name": "two", "run": "test -e two || { echo 'FAILED test_two.py::test_two'; false; }"},
            {"name": "hidden", "run": logged.format("held") + "test -e secret", "holdout": str(hidden)},
        ],
        attempts=6,
        budget={"max_tokens_total": "100k", "max_cost_usd": 1},
        protected=["guard.sh"],
        sandbox={"write": [str(gate)]},
    )
    result = treadle.run()

    assert result.halted("accepted", 0)["iter"] == 2
    done, last = result.of("iter_completed")
    assert outcomes(done) == [
        "its diff is larger",
        "won",
        "its agent failed",
        "it made changes that had to be dropped",
        "fewer checks pass",
        "fewer checks pass, and it changed nothing",
    ]
    assert outcomes(last).index("won") == 2 and len(treadle.subjects()) == 2
    assert (treadle.delivered("one"), result.halt["dropped"]) == ("a\nb", [])
    assert git(treadle.repo, "show", f"{done['tries'][0]['ref']}:one") == "a\nb\nc"
    assert done["tries"][5]["ref"] is None and not any((treadle.folder / "copies").glob("lane-*"))
    told = prompt(treadle, 2)
    assert "was not kept: fewer checks pass.\n  It did: Took the wrong road." in told
    assert "It led nowhere." in told and "Its failing tests: test_two.py::test_two" in told

    losers = {git(treadle.repo, "rev-parse", one["ref"]) for one in done["tries"] if one["ref"]}
    assert losers <= set(lines_of(gate / "checked")) and losers.isdisjoint(lines_of(gate / "held"))
    assert {event["commit"] for event in result.of("acceptance_check")}.isdisjoint(losers)
    record = "".join(path.read_text() for path in (treadle.folder / "histories").iterdir())
    assert done["commit"] in record and not any(commit in record for commit in losers)

    assert "lost: its diff is larger" in treadle("logs", treadle.id).out
    assert treadle("report", treadle.id, "--markdown", "-o", "page.md").code == 0
    assert "| 1/2 | 1 | \\+2 -0 | \\$0.00 | won |" in (treadle.repo / "page.md").read_text()
    assert treadle("report", treadle.id, "--transcripts", "-o", "page.html").code == 0
    page = (treadle.repo / "page.html").read_text()
    assert "lost: its agent failed" in page and "Wrote &lt;b&gt;three" in page
    assert "transcript, try 6" in page and "ranked without the holdouts" in page


@pytest.mark.long
def test_tries_take_turns_and_the_reviewer_breaks_a_tie_through_a_crash_at_each_of_their_steps(treadle):
    gate, _ = gated(treadle)
    note = f"echo {{}} $TREADLE_ATTEMPT >> {gate}/log"
    work = by_try("echo a > out", "seq 2 > out", "seq 3 > out", "touch wrong")
    reviewer = f"if grep a out; then {hand_off('continue', summary='Use digits.')}; else {hand_off()}; fi"
    treadle.project(
        agent=f"{note.format('began')}; {work}\n{note.format('ended')}",
        checks=[f"git rev-parse HEAD >> {gate}/checked; test -s out"],
        attempts=4,
        parallel=1,
        review={"command": f"{note.format('review')}; {reviewer}"},
        sandbox={"write": [str(gate)]},
    )
    env = {"TREADLE_FAULT_LOG": str(treadle.path / "crashed"), "TREADLE_FAULT": "new:cho"}
    commands = ["run", "prd.md", "--id", treadle.id, "--json", "--", "resume", treadle.id, "--json"]
    treadle.start(*commands, program=RESTARTER, env=env).finish().halted("accepted", 0)

    assert {"choose_try:finished", "choice:done"} <= set(lines_of(treadle.path / "crashed"))
    (done,) = treadle.events("iter_completed")
    assert outcomes(done) == ["the reviewer sent it back", "won", "its diff is larger", "fewer checks pass"]
    in_turn = [f"{step} {n}" for n in range(1, 5) for step in ("began", "ended")]
    assert lines_of(gate / "log") == [*in_turn, "review 1", "review 2"]
    commits = [git(treadle.repo, "rev-parse", one["ref"] or treadle.branch) for one in done["tries"]]
    # Once each, and the confirmation.
    assert [lines_of(gate / "checked").count(commit) for commit in commits] == [1, 2, 1, 1]
    assert (done["review"]["verdict"], treadle.delivered("out")) == ("approved", "1\n2")


def test_a_kill_ends_every_try_that_was_carried_over_and_keeps_their_work(treadle):
    work = 'seq "$TREADLE_ATTEMPT" > out; test "$TREADLE_ATTEMPT" = 1 || sleep 600'
    agent = cases("TREADLE_ITERATION", {1: work, 2: "mv out done"})
    run = treadle.project(agent=agent, checks=["test -e done"], attempts=4, parallel=2).start_run()
    wait_for(lambda: len(treadle.sleepers()) == 2)
    continue_as_new(treadle, by_size=True)
    treadle("kill", treadle.id)
    result = run.finish()

    assert result.halted("killed", 6)["iter"] == 1 and not treadle.processes()
    (done,) = result.of("iter_completed")
    kept = [git(treadle.repo, "show", f"{one['ref']}:out") for one in done["tries"]]
    assert (kept, treadle.subjects()) == (["1", "1\n2", "1\n2\n3"], [])
    assert not any((treadle.folder / "copies").glob("lane-*"))
    treadle.resume().halted("accepted", 0)
    assert treadle.delivered("done") == "1\n2\n3"


def test_as_many_tries_as_the_pool_pays_for_have_their_own_agents_and_approvals(treadle):
    agents = [{"model": "haiku"}, {"model": "sonnet"}, {"model": "haiku"}]
    treadle("pool", "set", treadle.id, "--per-day", "0.7")
    budget = {"max_tokens_per_iteration": "100k", "pool": treadle.id}
    policy = {"confirm": ["touch *"]}
    treadle.project(agent=BUILT_IN, checks=["ls try-*"], attempts=agents, budget=budget, policy=policy)
    with FakeMessages(steps(bash("touch try-$TREADLE_ATTEMPT"))) as fake:
        run = treadle.start_run(env={"ANTHROPIC_BASE_URL": fake.url})
        wait_for(lambda: len(treadle.events("approval_requested")) == 2)
        wait_for(lambda: len(treadle.status()["approvals"]) == 2)
        first, second = sorted(event["request"] for event in treadle.events("approval_requested"))[::-1]
        assert treadle("approve", treadle.id, second).code == treadle("deny", treadle.id, first).code == 0
        result = run.finish()

    halt, (done,) = result.halted("accepted", 0), result.of("iter_completed")
    assert treadle.delivered("try-2") == "" and "sonnet" in done["tries"][1]["agent"]
    assert {request.model.split("-")[1] for request in fake.requests} == {"haiku", "sonnet"}
    assert (
        halt["cost_usd"]
        == float(fake.billed_cost)
        == pytest.approx(sum(t["cost_usd"] for t in done["tries"]))
    )
    assert notices(treadle, "Iteration 1 gets 2 of its 3 tries")


def test_tries_that_take_all_they_can_stay_under_the_cap(treadle):
    budget = {"max_cost_usd": 0.9, "max_tokens_per_iteration": "50k"}
    treadle.project(agent=BUILT_IN, checks=["false"], attempts=3, budget=budget, stagnation=20)
    with FakeMessages(lambda request: greedy(bash("true"))) as fake:
        result = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url})

    assert result.halted("cost_cap", 3)["cost_usd"] == float(fake.billed_cost)
    assert 0.8 < fake.billed_cost <= 0.9
    assert len(result.of("iter_completed")[0]["tries"]) == 3 and notices(treadle, "gets 1 of its 3 tries")


def test_only_a_stuck_task_pays_for_tries_and_one_that_sleeps_is_waited_for_through_a_pause(treadle):
    gate, wait = gated(treadle)
    limited = hand_off("usage_limit", until="2000-01-01T00:00:00Z")
    sleeps = f"if test -e slept; then mv slept hard; else {wait}; touch slept; {limited}; fi"
    hard = by_try(f"test $TREADLE_ITERATION = 1 || {{ {wait}; sleep 1; }}", sleeps)
    treadle.project(
        agent=cases("TREADLE_TASK_ID", {"easy": "touch easy", "hard": hard}),
        checks=["true"],
        tasks=[task("hard", "cat hard"), task("easy", "cat easy")],
        parallel=2,
        stagnation=1,
        escalation={"agents": [{"attempts": 2}]},
        sandbox={"read": [str(gate)]},
    )
    run = treadle.start_run()
    wait_for(lambda: len(treadle.events("iter_started")) == 4)
    treadle("pause", treadle.id)
    (gate / "open").touch()
    wait_for(lambda: treadle.status()["state"] == "paused")
    assert treadle.resume("--detach").code == 0
    result = run.finish()

    assert result.halted("accepted", 0)["iter"] == 3
    tries = sorted((done["task_id"], len(done["tries"])) for done in result.of("iter_completed"))
    assert tries == [("easy", 0), ("hard", 0), ("hard", 2)]
    assert notices(treadle, "moves up the ladder, to 2 tries") and notices(treadle, "usage limit")


def test_tests_are_written_once_and_a_losers_wish_to_change_one_is_never_filed(treadle):
    asks = hand_off(test_changes=[{"path": "tests/test_calc.py", "why": "It is in the way."}])
    work = by_try(
        f"{calculator.implements('twice', '2 * n')}; echo > tests/test_calc.py; {asks}",
        calculator.implements("twice", "3 * n"),
        calculator.implements("twice", "n + n"),
    )
    scripts = {
        "test:*": calculator.writes("twice", "calc.twice(2) == 4", "tests/test_new.py"),
        "work:*": work,
    }
    treadle.project(
        calculator.FILES,
        agent=calculator.by_role(scripts),
        checks=[calculator.SUITE],
        tasks=[task("twice", attempts=3)],
        test_first=True,
    )
    result = treadle.run()

    result.halted("accepted", 0)
    written, done = result.of("iter_completed")
    assert (results(result), written["tries"]) == (["tested", "progress"], [])
    assert outcomes(done)[1:] == ["fewer checks pass", "won"] and done["tries"][0]["checks_failing"] == 0
    assert json.loads((treadle.folder / "tests.json").read_text())["requests"] == {}
