"""The reviewer."""

from tests.e2e.scripted import BUILT_IN, hand_off, prompt, results, task, turns
from tests.fakes.messages import FakeMessages, bash, tool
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
        [bash("touch meddled"), tool("handoff", status="continue", summary="One more.")],
        [tool("handoff", status="done", summary="Good.")],
    )
    with FakeMessages(script) as fake:
        result = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url})
    assert result.halted("accepted", 0)["cost_usd"] == float(fake.billed_cost) > 0
    assert [event["iter"] for event in result.of("iter_started") if event["role"] == "review"] == [2, 3]
    assert "Read-only" in fake.requests[1].last_result
    assert all(f"+{line}" in fake.requests[-1].prompt for line in "123")
