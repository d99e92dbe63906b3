"""What one iteration passes to the next."""

from tests.e2e.scripted import hand_off, in_turn, prompt, task


def test_notes_and_decisions_reach_the_next_prompt_and_outlast_an_error(treadle):
    def deciding(decision):
        return [{"topic": "Store", "decision": decision}]

    agent = in_turn(
        hand_off("continue", summary="Read it.", next="Write a.", decisions=deciding("Use CSV.")),
        "echo Out of memory; exit 1",
        hand_off("blocked", summary="No a today.", decisions=deciding("Use SQLite.")),
        "touch b",
        hand_off(),
    )
    result = treadle.project(agent=agent, checks=["true"], tasks=[task("a", "cat a"), task("b")]).run()
    assert result.halted("blocked", 8)["tasks"] == {"verified": 0, "claimed": 1, "open": 0, "set_aside": 1}
    assert all("Next: Write a." in prompt(treadle, number) for number in (2, 3))
    assert "Out of memory" in prompt(treadle, 3)
    assert "- (superseded) Store: Use CSV.\n- Store: Use SQLite." in prompt(treadle, 4)
    assert "a: No such file" in prompt(treadle, 3) and "a: No such file" not in prompt(treadle, 4)
    assert "did: Changed b." in prompt(treadle, 5)
