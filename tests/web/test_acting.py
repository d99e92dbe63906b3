"""Acting on real runs from their pages, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.e2e.calculator import by_role, plans
from tests.e2e.scripted import BUILT_IN, hand_off, prompt, task
from tests.e2e.test_changed_tests import FILES, PATH, SUITE, price
from tests.fakes.messages import bash, steps, tool
from tests.support import git, wait_for
from tests.web.looking import DISMISS, PHONE, look, offers, press
from tests.web.serving import Served

NOTE = "Leave <b>the CSV</b> alone."
QUESTION = 'Is "tabs & spaces" <u>fine</u>?'
COMMAND = f"# <b>look</b>\n\n  touch  asked-$RANDOM {'a' * 200} {'. ' * 300}the-end"
HANDOFF = tool("handoff", status="continue", summary="<img src=x> " + "long" * 80, questions=[QUESTION])
WHILE_OPEN = ("Steer", "Add as a task", "Pause", "Kill…")


def is_headed(page, text):
    expect(page.get_by_role("heading", level=1)).to_have_text(text)


def halts(treadle, count, reason):
    assert wait_for(lambda: treadle.events("loop_halt")[count - 1 :])[0]["reason"] == reason


@pytest.mark.long
def test_a_run_is_taken_from_its_plan_to_a_ready_branch_without_a_terminal(site, page, monkeypatch):
    treadle = site.new("reprice")
    monkeypatch.setenv("TREADLE_HOME", str(treadle.home))
    planned = {"id": "raise", "title": "Raise the <b>price</b>", "description": "Change PRICE in price.py."}
    scripts = {
        "plan:*": plans(planned, assumptions=["Prices are whole numbers."]),
        "work:raise:2": hand_off("blocked", summary="The goal names no price.", questions=["To how much?"]),
        "work:raise:3": price(2),
        "work:*": f"touch NEWS; {hand_off(summary='Announced it.')}",
    }
    treadle.project(FILES, agent=by_role(scripts), checks=[SUITE], goal="Raise the price.", plan="review")
    git(treadle.repo, "config", "user.name", "Ada")
    git(treadle.repo, "config", "user.email", "ada@example.com")
    treadle.run("--max-iterations", 3).halted("needs_review", 10)

    page.goto(treadle.page)
    for text in (planned["title"], planned["description"], "Prices are whole numbers."):
        expect(page.locator("#plan")).to_contain_text(text)
    offers(page, DISMISS, "Approve the plan")
    look(page, "plan")
    file = treadle.folder / "plan.yaml"
    written = file.read_text()
    file.write_text("tasks: []")
    expect(page.locator(".obstacle")).to_contain_text("Leave at least one")
    offers(page, DISMISS)
    file.write_text(written)
    press(page, "Approve the plan")

    offers(page, DISMISS, "Resume", "Add as a task")
    look(page, "blocked")
    press(page, DISMISS)
    press(page, "Answer and resume")
    expect(page.get_by_role("alert")).to_contain_text("Write an answer")
    page.get_by_label("Your answer to: To how much?").fill("To 2, <i>flat</i>.")
    press(page, "Answer and resume")

    halts(treadle, 3, "needs_review")
    assert 'To "To how much?": To 2, <i>flat</i>.' in prompt(treadle, 3)
    expect(page.locator("#changed-tests")).to_contain_text(PATH)
    expect(page.locator("#review")).to_contain_text("1 changed test to approve")
    # A new halt is in the inbox again, and a resume would only halt on the same test.
    offers(page, DISMISS)
    look(page, "changed-test")
    press(page, "Approve")
    again = {"data": {"request": PATH}, "headers": site.bearer}
    codes = [site.ask("POST", f"{treadle.page}/{verb}", **again).status_code for verb in ("approve", "deny")]
    assert codes == [303, 409]
    look(page, "changed-test-approved")
    press(page, "Resume")

    offers(page, "Make it ready", "Add the task")
    page.get_by_label("Ask for more").fill("Announce the price")
    page.get_by_label("New cap on iterations").fill("3")
    press(page, "Add the task")
    expect(page.get_by_role("alert")).to_contain_text("Give a cap on iterations above 3.")
    look(page, "follow-up")
    page.get_by_label("New cap on iterations").fill("4")
    press(page, "Add the task")
    halts(treadle, 5, "accepted")

    expect(page.get_by_placeholder("Above 4")).to_be_visible()
    page.get_by_label("As one commit").check()
    press(page, "Make it ready")
    halts(treadle, 6, "accepted")
    offers(page, "Add the task")
    look(page, "ready")
    ready = f"{treadle.branch}-ready"
    assert git(treadle.repo, "log", "--format=%an", f"main..{ready}") == "Ada"
    assert git(treadle.repo, "diff", "--name-only", "main", ready).split() == ["NEWS", "price.py", PATH]


@pytest.mark.long
def test_two_lanes_are_watched_and_controlled_from_a_phone(site, page):
    treadle = site.new("lanes", steps(bash(COMMAND), HANDOFF))
    tasks = [task("north", "false"), task("south", "false")]
    treadle.project(agent=BUILT_IN, policy={"confirm": ["touch *"]}, tasks=tasks, parallel=2, body=treadle.id)
    run, keyless = treadle.start_run(), Served(treadle, env={"ANTHROPIC_API_KEY": ""})
    page.set_viewport_size(PHONE)
    wait_for(lambda: treadle.events("approval_requested"))
    page.goto(treadle.page)

    cards = page.locator("#approvals .card")
    expect(cards).to_have_count(2)
    for name in ("north", "south"):
        facts = re.compile(rf"Task Do {name}\s*Iteration \d\s*Rule touch \*\s*Denied at .*\d:\d\d")
        expect(cards.filter(has_text=facts)).to_have_count(1)
    assert cards.first.locator("li code").all_inner_texts() == COMMAND.split("\n")
    offers(page, *WHILE_OPEN)
    look(page, "approvals")

    press(page, "Pause")
    offers(page, "Steer", "Cancel the pause", "Kill…")
    expect(page.locator("#verdict")).to_contain_text("It pauses once")
    look(page, "pausing")
    press(page, "Cancel the pause")
    offers(page, *WHILE_OPEN)

    note, too_long = page.get_by_label("A note for the agent"), "word " * 4_000
    note.fill(too_long)
    press(page, "Steer")
    expect(page.get_by_role("alert")).to_contain_text("Shorten it")
    expect(note).to_have_value(too_long)
    look(page, "refused-note")
    note.fill(NOTE)
    press(page, "Steer")
    expect(note).to_have_value("")

    press(page, "Pause")
    north = cards.filter(has_text="Do north")
    request = {"request": north.locator("[name=request]").input_value()}
    north.get_by_role("button", name="Approve").dblclick(delay=50)
    expect(page.locator(".sent.shown")).to_have_text("Approved.")
    assert site.ask("POST", f"{treadle.page}/approve", data=request, headers=site.bearer).status_code == 303
    expect(cards).to_have_count(1)
    expect(page.get_by_role("alert")).to_have_count(0)
    history = page.locator("#happenings")
    expect(history).to_contain_text(re.compile(r"Approved by dashboard: .*touch +asked-.*Do north"))
    expect(history).to_contain_text(re.compile(r"Do north.* asked"))

    page.get_by_label(f"Your answer to: {QUESTION}").fill("Tabs.")
    look(page, "question")
    press(page, "Answer")
    expect(page.locator("#review-question")).to_have_count(0)

    run.crash()
    is_headed(page, "Lost its worker")
    expect(cards).to_contain_text("The worker is gone")
    expect(history).to_contain_text("lost its worker")
    offers(page, "Steer", "Add task and resume", "Resume", "Kill…")
    look(page, "orphaned")
    press(page, "Deny")
    press(page, "Resume")
    expect(history).to_contain_text("another has taken over")
    expect(cards).to_have_count(2)
    # The other lane may still be finishing the turn that it began before the note.
    wait_for(lambda: any(NOTE in sent.prompt and "Tabs." in sent.prompt for sent in site.model.requests))

    page.get_by_text("Kill…").click()
    page.get_by_label("Why").fill("Enough.")
    look(page, "kill")
    with page.context.new_page() as other:
        other.goto(treadle.page)
        draft = other.get_by_label("A note for the agent")
        draft.fill("Half a thou")
        press(page, "Kill the run")
        offers(other, "Resume", "Add as a task")
        expect(draft).to_be_focused()
        other.keyboard.type("ght")
        expect(draft).to_have_value("Half a thought")
    is_headed(page, "Killed")
    look(page, "killed")
    assert "Enough." in treadle.events("loop_halt")[0]["detail"] and page.locator("img").count() == 0
    actions = [(event["action"], event["actor"]) for event in treadle.events("intervention")]
    wanted = ["pause", "resume", "steer", "pause", "approve", "steer", "deny", "resume", "kill"]
    assert sorted(actions) == sorted((action, "dashboard") for action in wanted)

    (treadle.repo / "LOOP_KILL").touch()
    expect(page.locator(".obstacle")).to_contain_text("LOOP_KILL would kill the run again")
    (treadle.repo / "LOOP_KILL").unlink()

    before = treadle.events()
    page.goto(keyless.url + treadle.page)
    expect(page.locator(".obstacle")).to_contain_text("ANTHROPIC_API_KEY is not set")
    offers(page)
    look(page, "no-key")
    refused = keyless.ask("POST", f"{treadle.page}/resume", headers=keyless.bearer)
    assert (refused.status_code, "ANTHROPIC_API_KEY is not set" in refused.text) == (409, True)
    assert treadle.resume("--detach", env={"ANTHROPIC_API_KEY": ""}).code == 2
    assert (treadle.status()["reason"], treadle.events()) == ("killed", before)

    keyless.command.crash()
    expect(page.get_by_role("alert")).to_contain_text("No answer from the dashboard")
