"""The dashboard in Chromium, on a real run."""

from playwright.sync_api import expect

from tests.fakes.messages import bash, say
from tests.support import wait_for
from tests.web.looking import PHONE, look, press

NOTE = "Leave <b>the CSV</b> alone."
COMMAND = f"# <b>look</b>\n\n  touch  asked-$RANDOM {'a' * 200} {'. ' * 1000}the-end"


def test_a_run_is_watched_and_controlled_from_a_phone(site, page):
    def script(request):
        return bash(COMMAND) if request.step == 0 else say("<img src=x> " + "long" * 80)

    treadle = site.new("phone", script)
    treadle.project(agent={"kind": "anthropic"}, policy={"confirm": ["touch *"]}, body=treadle.id)
    run = treadle.start_run()
    page.set_viewport_size(PHONE)
    heading = page.get_by_role("heading", level=1)

    page.goto(site.printed)
    assert site.token not in page.url
    page.get_by_role("link", name=treadle.id).click()
    expect(heading).to_have_text("Needs approval")
    assert page.locator(".approval li code").all_inner_texts() == COMMAND.split("\n")
    look(page, "phone")

    press(page, "Pause")
    wait_for(lambda: treadle.events("intervention"))
    # The page changes under a half-written note: the run pauses, and the buttons around the note change.
    note = page.get_by_label("A note for the agent")
    note.fill(NOTE)
    site.ask("POST", f"/runs/{treadle.id}/approve", headers=site.bearer)
    expect(heading).to_have_text("Paused")
    expect(note).to_be_focused()
    note.blur()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(note).to_have_value(NOTE)
    look(page, "phone")

    press(page, "Steer")
    press(page, "Resume")
    wait_for(lambda: len(treadle.events("approval_requested")) == 2)
    assert NOTE in str(site.model.requests[-1].body)
    press(page, "Deny")
    wait_for(lambda: len(treadle.events("approval_requested")) == 3)
    third = treadle.events("approval_requested")[-1]["request"]
    expect(page.locator("[name=request]")).to_have_value(third)
    press(page, "Approve")
    wait_for(lambda: len(treadle.events("approval_requested")) == 4)

    page.get_by_text("Kill…").click()
    page.get_by_label("Why").fill("Enough.")
    look(page, "phone")
    press(page, "Kill the run")
    expect(heading).to_have_text("Killed")
    assert "Enough." in run.finish().halted("killed", 6)["detail"]

    actions = [(event["action"], event["actor"]) for event in treadle.events("intervention")]
    wanted = ["pause", "approve", "steer", "resume", "deny", "approve", "kill"]
    assert sorted(actions) == sorted((action, "dashboard") for action in wanted)
    assert page.locator("img").count() == 0

    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("may be out of date")
