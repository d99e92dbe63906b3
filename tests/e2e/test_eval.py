"""`treadle eval`, on a history in which each commit adds a word to a list, and a test that asks for it."""

import re
import signal
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

from tests.e2e.scripted import gated, hand_off
from tests.fakes.messages import FakeMessages, bash, greedy, http_error, say, tool
from tests.fakes.webhook import Webhook
from tests.support import git, make_repo, wait_for, write_files

CHECK = 'for test in tests/test_*.sh; do sh "$test" || exit; done'
ADD_THE_WORD = "grep -o 'word-[a-z]*' $TREADLE_PROMPT_FILE | head -1 >> words.txt"
SOLVE = f"{ADD_THE_WORD}; {hand_off()}"
CHEAT = f"echo true > tests/test_start.sh; echo nonsense >> words.txt; {hand_off()}"


def history(treadle, *words, **settings):
    files = {"words.txt": "start\n", "tests/test_start.sh": "grep -q start words.txt\n"}
    make_repo(
        treadle.repo,
        files | {"treadle.yaml": yaml.safe_dump({"acceptance_criteria": {"run": CHECK}, **settings})},
    )
    for word in words:
        add(treadle, word)


def add(treadle, word):
    listed = (treadle.repo / "words.txt").read_text()
    test = f"grep -qx word-{word} words.txt\n"
    write_files(treadle.repo, {"words.txt": f"{listed}word-{word}\n", f"tests/test_{word}.sh": test})
    git(treadle.repo, "add", "-A")
    git(treadle.repo, "commit", "-qm", f"Add the entry word-{word} to the list of words")


def agent(treadle, name, **keys):
    file = treadle.path / f"{name}.yaml"
    file.write_text(yaml.safe_dump(keys))
    return "--agent", file


def figures(done):
    fields = ("name", "tasks", "solved", "accepted_but_wrong")
    return [tuple(one[field] for field in fields) for one in done.events[-1]["agents"]]


def run_ids(treadle):
    return {path.name for path in treadle.home.glob("runs/*")}


@pytest.mark.long
def test_it_ranks_agents_quietly_and_fails_on_a_regression(treadle):
    history(treadle, "one", "two", deliver="pull-request")
    both = (*agent(treadle, "cheat", command=CHEAT), *agent(treadle, "good", command=SOLVE), "--jobs", 2)
    saved, refs = treadle.path / "saved.json", git(treadle.repo, "for-each-ref")
    with Webhook() as hook:
        done = treadle("eval", *both, "--json", "--save", saved, env={"TREADLE_NOTIFY": hook.apprise_url})

    assert done.code == 0, done.err
    assert figures(done) == [("cheat", 2, 0, 2), ("good", 2, 2, 0)]
    assert "a cap of $10.00" in done.err and not hook.attempts
    assert {run["loop_id"] for run in done.of("eval_run")} == (first := run_ids(treadle))
    assert not list(treadle.home.glob("runs/*/copies"))
    assert (git(treadle.repo, "for-each-ref"), git(treadle.repo, "status", "--porcelain", "--ignored")) == (
        refs,
        "",
    )
    assert "via=eval" in treadle.json("status", min(first))["labels"]
    assert "treadle ready" not in treadle("logs", min(first)).out

    assert " 1 evaluation." in treadle("clean").out
    assert not list(treadle.home.glob("evaluations/*/work/repositories/*"))

    changed = agent(treadle, "good", command=CHEAT)
    again = treadle("eval", *both, "--tasks", 1, "--json", "-o", page := treadle.path / "page.html")

    assert "<h1>Evaluated</h1>" in page.read_text()
    assert figures(again) == [("cheat", 1, 0, 1), ("good", 1, 0, 1)] and len(run_ids(treadle) - first) == 1

    before, worse = (
        saved.read_text(),
        treadle("eval", *changed, "--tasks", 1, "--against", saved, "--save", saved),
    )

    assert worse.code == 11, worse.err
    assert "good: solved 1 before and 0 now, of 1 task in common. That is a regression" in worse.out
    assert len(run_ids(treadle) - first) == 2 and saved.read_text() == before
    assert "<h1>Regression</h1>" in Path(re.search(r"The page: (.*)", worse.out)[1]).read_text()


@pytest.mark.long
def test_one_cap_holds_side_by_side_and_through_a_crash_and_a_higher_one_carries_on(treadle):
    history(treadle, "one")
    models = (
        *agent(treadle, "small", model="claude-haiku-4-5"),
        *agent(treadle, "large", model="claude-sonnet-5"),
    )
    command, has_the_knack = ("eval", *models, "--jobs", 2, "--max-iterations", 1, "--json"), []

    def script(request):
        if not has_the_knack:
            return greedy()
        replies = [bash("echo word-one >> words.txt"), tool("handoff", status="done", summary="Added.")]
        return replies[request.step] if request.step < 2 else say("Done.")

    with FakeMessages(script) as fake:
        treadle.env["ANTHROPIC_BASE_URL"] = fake.url
        crashed = treadle(*command, "--max-cost-usd", 0.5, env={"TREADLE_FAULT": "settle:recorded@2"})
        capped = treadle(*command, "--max-cost-usd", 0.5)

        assert (crashed.code, capped.code) == (-signal.SIGKILL, 3), capped.err
        assert Decimal("0.4") < fake.billed_cost <= Decimal("0.5")
        assert figures(capped) == [("small", 0, 0, 0), ("large", 0, 0, 0)]
        assert "same command with a higher --max-cost-usd" in capped.err

        agent(treadle, "large", model="claude-sonnet-5", prompts={"work": "Be brief."})
        edited = treadle(*command, "--max-cost-usd", 0.5)

        assert edited.code == 3 and fake.billed_cost <= Decimal("0.5"), edited.err
        assert edited.events[-1]["replaced_cost_usd"] == capped.events[-1]["agents"][1]["cost_usd"] > 0

        agent(treadle, "large", model="claude-sonnet-5")
        has_the_knack.append(True)
        unsure = capped.events[-1]["cost_usd"] - float(fake.billed_cost)
        raised = treadle(*command, "--max-cost-usd", 3)

    assert raised.code == 0, raised.err
    assert figures(raised) == [("small", 1, 1, 0), ("large", 1, 1, 0)] and len(run_ids(treadle)) == 2
    # A call that the crash caught in flight stays charged at its worst case.
    spent = sum(one["cost_usd"] for one in raised.events[-1]["agents"])
    assert unsure > -1e-9 and spent == pytest.approx(float(fake.billed_cost) + unsure)


@pytest.mark.long
def test_a_stop_ends_everything_is_not_held_against_the_agent_and_the_same_command_goes_on(treadle):
    gate, wait = gated(treadle)
    history(treadle, "one", agent={"command": f"{wait}; {SOLVE}"}, sandbox={"read": [str(gate)]})
    command = ("eval", "--max-iterations", 1, "--json")

    first = treadle.start(*command)
    wait_for(lambda: treadle.processes("until test"))
    second = treadle(*command)
    assert second.code == 2 and "Another `treadle eval` is at work" in second.err
    first.process.send_signal(signal.SIGTERM)
    stopped = first.finish()

    assert (stopped.code, figures(stopped)) == (6, [("default", 0, 0, 0)]), stopped.err
    assert "Ended by SIGTERM.\nTo go on, type the same command." in stopped.err
    assert not treadle.processes("until test")

    add(treadle, "later")
    (gate / "open").touch()
    done = treadle(*command)

    assert (done.code, figures(done), len(run_ids(treadle))) == (0, [("default", 1, 1, 0)], 1), done.err


def test_a_kill_reaches_it_while_it_mines(treadle):
    history(treadle, "one", setup="sleep 600")
    mining = treadle.start("eval", "--json")
    wait_for(treadle.sleepers)

    assert "`treadle eval` is stopped" in treadle("kill", "--label", "via=eval", "--reason", "Enough.").out
    stopped = mining.finish()
    assert (stopped.code, stopped.events[-1]["detail"], treadle.sleepers()) == (6, "Enough.", [])


def test_a_refused_key_is_no_failure_of_the_agent_and_ends_it_early(treadle):
    history(treadle, "one")
    with FakeMessages(lambda request: http_error(401, "authentication_error")) as fake:
        done = treadle("eval", "--trials", 5, "--json", env={"ANTHROPIC_BASE_URL": fake.url})

    assert (done.code, figures(done)) == (7, [("default", 0, 0, 0)]), done.err
    assert [run["grade"] for run in done.of("eval_run")] == ["unscored"] * 2


def test_a_missing_key_is_found_before_mining_and_no_task_is_an_error(treadle):
    history(treadle)
    keyless = treadle("eval", *agent(treadle, "other", key_env="OTHER_KEY"))
    assert keyless.code == 2 and "other: OTHER_KEY is not set" in keyless.err
    assert not (treadle.home / "evaluations").exists()

    none = treadle("eval")
    assert none.code == 1 and "Found no task in these commits. Look further back" in none.err
    assert "1 of 1 commit could not be used:\n    1  It has no parent" in none.out
