"""The reviewer."""

import json

from tests.e2e.harness import count_reaches
from tests.e2e.scripted import BUILT_IN, hand_off, in_turn, prompt, results, task, turns
from tests.fakes.messages import FakeMessages, bash, greedy, say, steps, tool
from tests.support import git


def test_a_reviewer_sends_work_back_only_so_often_and_changes_nothing(treadle):
    reviewer = f"touch meddled; {hand_off('continue', summary='Count higher.')}"
    result = treadle.project(
        review={"command": reviewer, "max_rounds": 2}, out_of_scope=["No letters."]
    ).run()
    result.halted("accepted", 0)
    assert results(result) == ["progress", "sent_back", "sent_back", "progress"]
    assert "sent the work back: Count higher." in prompt(treadle, 3)
    assert "+1\n+2" in prompt(treadle, 2, "review") and "No letters." in prompt(treadle, 2, "review")
    assert "meddled" not in git(treadle.repo, "ls-tree", treadle.branch)
    assert "used its rounds" in result.of("notice")[-1]["text"]


def test_the_built_in_reviewer_sees_only_work_that_passes_and_is_paid_from_the_budget(treadle):
    treadle.project(checks=["true"], tasks=[task("two", "grep 2 count.txt")], review=BUILT_IN)
    script = turns(
        [bash("touch meddled && ls"), tool("handoff", status="continue", summary="One more.")],
        [tool("handoff", status="done", summary="Good.")],
    )
    with FakeMessages(script) as fake:
        result = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url})
    assert result.halted("accepted", 0)["cost_usd"] == float(fake.billed_cost) > 0
    assert [event["iter"] for event in result.of("iter_started") if event["role"] == "review"] == [2, 3]
    verdicts = [notice["text"] for notice in result.of("notice") if "reviewer" in notice["text"]]
    assert verdicts == ["The reviewer sent the work back: One more.", "The reviewer approved the work."]
    assert "meddled" in fake.requests[1].last_result and "Exit code 0" in fake.requests[1].last_result
    assert "meddled" not in git(treadle.repo, "ls-tree", treadle.branch)
    assert all(f"+{line}" in fake.requests[-1].prompt for line in "123")


def test_a_reviewer_with_a_bad_key_halts_the_run_and_the_work_waits_for_it(treadle):
    treadle.project(checks=[count_reaches(1)], review=BUILT_IN | {"max_rounds": 1})
    with FakeMessages(steps(tool("handoff", status="done", summary="Good.")), key="right") as fake:
        treadle.env["ANTHROPIC_BASE_URL"] = fake.url
        refused = treadle.run()
        assert "The reviewer gave no verdict" in refused.halted("provider_error", 7)["detail"]
        assert "sent_back" not in results(refused)

        treadle.resume(env={"ANTHROPIC_API_KEY": "right"}).halted("accepted", 0)

    assert "+1" in fake.requests[-1].prompt and treadle.delivered("count.txt") == "1"


def test_a_reviewer_that_never_gives_a_verdict_never_passes_the_work(treadle):
    reviewer = in_turn("exit 3", "true", hand_off("blocked", summary="No diff."), "exit 3", "exit 3")
    result = treadle.project(checks=[count_reaches(1)], review={"command": reviewer, "max_rounds": 1}).run()

    assert "The reviewer gave no verdict" in result.halted("error_rate", 7)["detail"]
    assert treadle.delivered("count.txt") == "1"


def test_money_is_kept_back_for_the_reviewer_however_greedy_the_lanes(treadle):
    def script(request):
        if "You review" in json.dumps(request.body["system"]):
            return say("Seen.") if request.step else tool("handoff", status="done", summary="Good.")
        return greedy(bash("touch $TREADLE_TASK_ID"))

    tasks = [task(name, f"cat {name}") for name in "ab"]
    treadle.project(
        agent=BUILT_IN, checks=["true"], tasks=tasks, parallel=2, review=True, budget={"max_cost_usd": 1}
    )
    with FakeMessages(script) as fake:
        result = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url})

    assert 0.8 < result.halted("accepted", 0)["cost_usd"] == float(fake.billed_cost) <= 1
    approvals = [call for call in result.of("tool_call") if call["role"] == "review"]
    assert len(approvals) == 2 and "sent_back" not in results(result)
