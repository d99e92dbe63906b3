"""The front page in Chromium, on real runs that need a person."""

import pytest
from playwright.sync_api import expect

from tests.e2e.scripted import BUILT_IN, hand_off
from tests.fakes.messages import bash, steps
from tests.support import wait_for
from tests.web.looking import DISMISS, look, offers, press


def lists(page, name, *runs):
    expect(page.locator(f"#{name} .name")).to_have_count(len(runs))
    assert set(page.locator(f"#{name} .name").all_inner_texts()) == {run.id for run in runs}


@pytest.mark.long
def test_runs_that_need_a_person_come_first_until_they_are_dealt_with_or_dismissed(site, page):
    blocked = site.new("blocked").project(agent=hand_off("blocked", questions=["Which <b>currency</b>?"]))
    broken = site.new("broken").project(setup="echo no such package; exit 3")
    capped = site.new("capped", steps(bash("touch done")))
    capped.project(agent=BUILT_IN, checks=["cat done"], budget={"max_cost_usd": 0.001}, body=capped.id)
    label = f"of={capped.id}"
    started = [run.start_run("--label", label) for run in (blocked, broken, capped)]
    assert [run.finish().code for run in started] == [8, 1, 3]

    page.goto(f"/?label={label}")
    press(page, "Sign out")
    expect(page.get_by_role("heading")).to_have_text("Sign in to treadle")
    page.goto(f"/?label={label}")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    look(page, "sign-in")
    page.get_by_label("Token").fill(site.token)
    press(page, "Sign in")

    lists(page, "inbox", blocked, broken, capped)
    expect(page.locator(".filters")).to_contain_text(label)
    expect(page).to_have_title("(3) Runs · treadle")
    expect(page.locator("#figures")).to_contain_text("Waiting for you3")
    expect(page.locator("#inbox")).to_contain_text("It asks: Which <b>currency</b>?")
    look(page, "inbox")

    press(page.locator(".row", has_text=broken.id), "Dismiss")
    lists(page, "inbox", blocked, capped)
    lists(page, "halted", broken)
    page.get_by_role("link", name="Setup failed").click()
    lists(page, "inbox")
    lists(page, "halted", broken)
    page.get_by_role("link", name="Out of money").click()
    lists(page, "inbox", capped)
    lists(page, "halted")
    look(page, "inbox-filtered")

    page.get_by_role("link", name=capped.id, exact=True).click()
    offers(page, DISMISS, "Raise the cap and resume", "Add as a task")
    look(page, "at-a-cap")
    before, cap = capped.events(), page.get_by_label("New cap on cost")
    assert site.ask("POST", f"{capped.page}/resume", headers=site.bearer).status_code == 409
    for typed, said in {"0.001": "a cap on cost above $0.001", "lots": "max_cost_usd"}.items():
        cap.fill(typed)
        press(page, "Raise the cap and resume")
        expect(page.get_by_role("alert")).to_contain_text(said)
    assert capped.events() == before

    cap.fill(" $5 ")
    page.context.clear_cookies()
    page.get_by_role("button", name="Close").click()
    expect(page.get_by_role("alert")).to_contain_text("You are signed out")
    look(page, "signed-out")
    page.get_by_role("link", name="Sign in").click()
    page.get_by_label("Token").fill(site.token)
    press(page, "Sign in")
    expect(cap).to_have_value(" $5 ")
    press(page, "Raise the cap and resume")
    expect(page.get_by_role("heading", level=1)).to_have_text("Accepted")
    assert capped.events("loop_halt")[-1]["max_cost_usd"] == 5

    page.goto(broken.page)
    assert " ".join(page.locator("#verdict, #review").all_inner_texts()).count("no such package") == 1
    look(page, "dismissed")
    press(page, "Put back in the inbox")
    page.goto(f"/?label={label}")
    lists(page, "inbox", blocked, broken)
    lists(page, "halted", capped)


def test_a_run_out_of_time_asks_for_hours_and_one_out_of_its_pool_offers_no_resume(site, page):
    late = site.new("late", steps(bash("sleep 600")))
    late("pool", "set", late.id, "--per-day", "5")
    run = late.project(agent=BUILT_IN, budget={"pool": late.id}, body=late.id).start_run("--label", late.id)
    wait_for(lambda: late.events("model_call"))
    # A cap that was low from the start would fall on another step each time.
    site.ask("POST", f"{late.page}/resume", headers=site.bearer, data={"max_wall_clock_hours": "0.0001"})
    run.finish().halted("time_cap", 3)
    late("pool", "set", late.id, "--per-day", "0.001")

    page.goto(late.page)
    offers(page, DISMISS, "Raise the cap and resume", "Add as a task")
    look(page, "out-of-time")
    page.get_by_label("New cap on hours").fill("2")
    press(page, "Raise the cap and resume")
    expect(page.locator(".obstacle")).to_contain_text(f"treadle pool set {late.id}")
    offers(page, DISMISS)
    look(page, "pool-spent")
    assert late.events("loop_halt")[-1]["max_wall_clock_hours"] == 2

    page.goto(f"/?label={late.id}")
    expect(page.locator(".pool", has_text=late.id)).to_contain_text("of $0.001")
    look(page, "pools")
    late("pool", "set", late.id, "--per-day", "5")
    page.goto(late.page)
    offers(page, DISMISS, "Resume", "Add as a task")
