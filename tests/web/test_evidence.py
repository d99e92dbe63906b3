"""What a person reads the morning after, in Chromium and on real runs."""

import re

import pytest
from playwright.sync_api import expect

from tests.e2e.calculator import FILES, SUITE, in_every_role
from tests.e2e.scripted import BUILT_IN, gated, hand_off, task
from tests.fakes.messages import bash, greedy, steps, tool
from tests.luck import Luck
from tests.support import git, wait_for
from tests.web.long_night import (
    HOLDOUT_SAYS,
    MARKUP,
    QUESTIONS,
    move_main_into_conflict,
    run_through_the_night,
)
from tests.web.looking import DESK, PHONE, look, signed_in
from treadle.reporting.dashboard_access import stop_path

CHIPS = [
    "3 tasks failed",
    "7 open questions",
    "1 dropped change",
    "17 unverified tasks",
    "1 flaky check",
    "1 skipped test",
    "does not merge",
]


@pytest.fixture(scope="module")
def night(site):
    treadle = site.new("invoices")
    treadle.printed = run_through_the_night(treadle, Luck(treadle.path / "luck")).out
    move_main_into_conflict(treadle)
    treadle.report = treadle.path / "report.html"
    assert treadle("report", treadle.id, "--transcripts", "-o", treadle.report).code == 0
    return treadle


@pytest.fixture(scope="module")
def report(browser, site, night):
    """It holds 50,000 lines, so it is loaded once. Each test opens other parts of it."""
    with signed_in(browser, site) as page:
        page.goto(night.report.as_uri())
        yield page


@pytest.fixture(params=["dashboard", "report"])
def reading(request, night):
    page = request.getfixturevalue("page" if request.param == "dashboard" else "report")
    if request.param == "dashboard":
        page.goto(night.page)
    page.kind = request.param
    return page


def opened(page, title):
    row = page.locator("details.task", has=page.locator("summary", has_text=title))
    row.locator("> summary").click()
    return row


def on_the_first_screen(locator):
    return locator.evaluate("element => element.getBoundingClientRect().bottom + scrollY <= innerHeight")


def test_the_first_screen_says_what_to_review(reading):
    page = reading
    failed = page.locator("#review-failed .entry")
    assert page.locator(".tally").inner_text().split() == "31 verified 17 claimed 12 set aside".split()  # noqa: SIM905
    assert page.locator(".chips a").all_inner_texts() == CHIPS
    assert failed.locator("b").all_inner_texts() == [
        "Parse dates in every locale",
        "Round totals as the bank does",
        "Upload statements to the bank",
    ]
    assert on_the_first_screen(failed.last)
    page.set_viewport_size(PHONE)
    assert on_the_first_screen(page.locator(".chips"))
    page.set_viewport_size(DESK)

    expect(failed.first).to_contain_text("It holds up 9 tasks.")
    expect(failed.first.locator("pre.end")).to_contain_text(f"31/02/2025 {MARKUP}")
    expect(page.locator("#review-merge")).to_contain_text("conflicts with main in shop/money.py")
    top = page.locator("#verdict, #review, #figures, #last-words").all_inner_texts()
    assert not re.search(r"\b48\b|all pass|`", " ".join(top))
    assert " ".join(top).count("sandbox needs a BANK_KEY") == 1
    look(page, f"night-{page.kind}")

    # All that is folded away opens.
    for summary in page.locator("#review summary, #changes summary").all():
        summary.click()
    asked = page.locator("#review-question").inner_text()
    assert all(question.replace("`", "") in asked for question in QUESTIONS)
    assert page.locator("#review-claimed .entry:visible").count() == 17
    assert page.locator("#changes .file:visible").count() == 51
    expect(failed.first.get_by_text("checked row 1\n")).to_be_visible()
    expect(page.locator("#review-dropped .entry")).to_contain_text("tests/dates.sh it is protected")
    assert page.locator("img").count() == 0


def test_the_terminal_and_a_pull_request_lead_with_the_same(night):
    status, closing = night("status", night.id).out, night.printed.partition("\nBlocked (blocked).")[2]
    markdown = night("report", night.id, "--markdown", "-o", "-").out
    for text in (status, closing, markdown.partition("## The run")[0]):
        for words in ("Parse dates", "Round totals", "Upload statements", "ValueError: day is out of range"):
            assert words in text
        for words in (QUESTIONS[0], "tests/dates.sh", "17 unverified tasks", "smoke", "1 test of the check"):
            assert words in text
        assert text.count("sandbox needs a") == 1 and "Sort invoices" not in text
    assert "fast-forwards main" in closing and "conflicts with main" in status
    assert [concern["brief"] for concern in night.status()["to_review"]] == CHIPS


def test_a_task_opens_to_its_tests_its_verdicts_and_its_diff(reading):
    page = reading
    row = opened(page, "Keep the cents")

    expect(row.locator(".proof", has_text="test_cents")).to_contain_text(
        re.compile(r"red at \w+\s+→\s+green at")
    )
    verdicts = [" ".join(text.split()) for text in row.locator(".review").all_inner_texts()]
    assert verdicts == [
        "sent back by the reviewer, in iteration 1 1.5 is read as 105 cents.",
        "approved by the reviewer, in iteration 2 It does what the task says.",
    ]
    tests, code = row.locator("[data-kind=tests]"), row.locator("[data-kind=code]")
    expect(tests.locator(".file")).to_contain_text(["tests/test_cents.py"])
    expect(tests).to_contain_text(MARKUP)
    # Two iterations changed this line, and it shows once.
    assert code.locator(".del, .add").all_inner_texts() == [
        "    return int(whole) * 100",
        '    return int(whole) * 100 + int(cents.ljust(2, "0"))',
    ]
    # The lines shown start inside a docstring.
    assert code.locator(".k").all_inner_texts() == ["return", "return"]
    colour = "element => getComputedStyle(element).color"
    assert code.locator(".k").first.evaluate(colour) != code.locator(".add").evaluate(colour)
    expect(opened(page, "Parse dates").locator("pre.end")).to_contain_text("ValueError")
    look(page, f"tasks-{page.kind}")


def test_fifty_thousand_lines_weigh_on_no_page_and_each_can_be_read(page, night, report):
    assert len(page.goto(night.page).body()) < 300_000
    page.get_by_role("link", name="the whole diff").click()
    page.wait_for_url("**/changes")
    assert 0 < page.locator(".diff div").count() < 100
    look(page, "whole-diff")
    page.get_by_text("30 more files").click()
    page.get_by_role("link", name="shop/rates.py").click()
    expect(page.locator(".add")).to_have_count(1_000)
    page.get_by_role("link", name="Last").first.click()
    expect(page.locator(".add").last).to_have_text('RATE_50000 = {"id": 50000}')
    look(page, "file")

    assert night.report.read_text().count("RATE_") >= 50_000
    assert (
        report.evaluate("[...document.querySelectorAll('.add')].filter(e => e.checkVisibility()).length")
        < 100
    )


def test_a_holdouts_output_is_on_one_signed_in_page_and_in_nothing_shared(page, site, night):
    page.goto(night.page)
    shared = [page.content(), night.report.read_text(), night.printed, str(night.events())]
    page.locator("#review-failed").get_by_role("link", name="iteration 6").click()
    page.wait_for_url("**/iterations/6")
    expect(page.locator("#transcript")).to_contain_text("Round totals as the bank does")
    shared += [page.content(), night("report", night.id, "--markdown", "-o", "-").out]
    assert not any(HOLDOUT_SAYS in text for text in shared)
    page.get_by_role("link", name="Read it").click()
    expect(page.locator("pre")).to_contain_text(HOLDOUT_SAYS)
    look(page, "holdouts")
    assert site.ask("GET", f"{night.page}/iterations/6/holdouts").status_code == 401


def test_an_address_that_names_nothing_is_refused(site, night):
    head = git(night.repo, "rev-parse", night.branch)
    for path in [
        "task?id=none",
        "iterations/8",
        f"iterations/{'9' * 400}/holdouts",
        f"file?old=--output=x&new={head}",
        f"file?old={'0' * 40}&new={head}",
        f"file?old={head}&new={head}&file=61",
    ]:
        assert site.ask("GET", f"{night.page}/{path}", headers=site.bearer).status_code == 404, path


def test_a_commands_transcript_is_live_and_a_stalled_run_shows_why(page, site):
    treadle = site.new("stalls")
    gate, wait = gated(treadle)
    agent = (
        f"{wait}; echo 'Reading {MARKUP}'; {wait.replace('/open', '/end')}; echo 2 > count.txt; {hand_off()}"
    )
    check = {"name": "count", "run": 'echo "expected 1, found $(cat count.txt)"; grep -q 1 count.txt'}
    treadle.project(
        agent=agent,
        checks=[check],
        progress={"run": "echo 0"},
        stagnation=1,
        sandbox={"read": [str(gate)]},
    )
    treadle.start_run()
    wait_for(lambda: treadle.events("iter_started"))

    page.goto(stop_path(site.token, treadle.id))
    look(page, "stop")
    page.goto(f"{treadle.page}/iterations/9")
    look(page, "message")

    page.goto(treadle.page)
    expect(page.locator("#verdict")).to_contain_text("Iteration 1: The agent's command is running")
    look(page, "running")
    page.locator("#verdict").get_by_role("link", name="Iteration 1").click()
    (gate / "open").touch()
    expect(page.locator(".passage.agent")).to_contain_text(f"Reading {MARKUP}")
    assert not treadle.events("iter_completed")
    look(page, "live")
    (gate / "end").touch()
    expect(page.locator("#outcome")).to_contain_text("expected 1, found 2")
    expect(page.locator("#work .add")).to_have_text("2")

    page.goto(treadle.page)
    expect(page.locator("#review-failing pre")).to_have_text("expected 1, found 2")
    look(page, "stalled")
    assert "│ expected 1, found 2" in treadle("status", treadle.id).out


def test_written_tests_go_from_red_to_green(page, site):
    def script(request):
        approve = steps(tool("handoff", status="done", summary="Doubles, as asked."))
        return approve(request) if request.system.startswith("You review") else in_every_role(request)

    treadle = site.new("twice", script)
    keys = {"test_first": True, "review": {}}
    treadle.project(FILES, body=treadle.id, agent=BUILT_IN, checks=["true"], tasks=[task("twice")], **keys)
    [evidence] = treadle.run().halted("accepted", 0)["evidence"]

    page.goto(treadle.page)
    expect(page.locator("#review")).to_contain_text("Nothing is flagged")
    row = opened(page, "1 test red to green · approved")
    for words in (
        f"red at {evidence['red'][:8]}",
        f"green at {evidence['green'][:8]}",
        "test_twice",
        SUITE[-9:],
    ):
        expect(row.locator(".proof")).to_contain_text(words)
    row.get_by_text("How it failed").click()
    expect(row.locator(".proof pre")).to_contain_text("has no attribute 'twice'")
    look(page, "accepted")

    page.goto(f"{treadle.page}/task?id=twice")
    expect(page.locator("[data-kind=tests] .add").last).to_contain_text("calc.twice(2) == 4")
    look(page, "task")
    page.get_by_role("link", name="iteration 2").click()
    expect(page.locator("#transcript h2")).to_have_text(
        ["The agent's transcript", "The reviewer's transcript"]
    )
    expect(page.locator(".tool_call").first).to_contain_text("def twice(n)")
    look(page, "iteration")


def test_amounts_are_money_and_backticks_are_code(page, site):
    treadle = site.new("spends", lambda request: greedy(bash("true")))
    treadle.project(body=treadle.id, goal="Mend `parse`.", agent=BUILT_IN, budget={"max_cost_usd": 0.5})
    printed = treadle("run", "prd.md", "--id", treadle.id).out

    page.goto(treadle.page)
    expect(page.locator(".goal code")).to_have_text("parse")
    shown = page.locator("main").inner_text()
    assert "`" not in shown
    for text in (shown, printed):
        assert re.search(r"sed \$0\.\d\d of \$0\.50", text) and not re.search(r"\b0\.5\b|0\.\d{3}", text)
