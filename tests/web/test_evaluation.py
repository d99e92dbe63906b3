"""An evaluation's page, in a browser."""

from playwright.sync_api import expect

from tests.evaluation.made_up import result_of
from tests.web.looking import look
from treadle.evaluation.results import UnusedCommits
from treadle.web.evaluation import render_evaluation

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_page_plots_cost_against_success_and_text_stays_text(page, tmp_path):
    marks = {MARKUP: "!! !! !- !! !! !! !!", "dear": "++ ++ ++ ++ +! ++ ++", "cheap": "++ +- -- ++ -! ++ -?"}
    result = result_of(marks, {MARKUP: 0.1, "dear": 1.7, "cheap": 0.4}, title=f"Escape {MARKUP} in titles")
    unused = UnusedCommits(why="flaky", sentence="Its tests are flaky.", commits=["a", "b"], example=MARKUP)
    file = tmp_path / "page.html"
    file.write_text(render_evaluation(result.but(unused=[unused])))
    page.goto(file.as_uri())

    dear, cheap, cheat = (dot.bounding_box() for dot in page.locator("circle").all())
    assert dear["x"] > cheap["x"] > cheat["x"] and dear["y"] < cheap["y"] < cheat["y"]
    expect(page.locator("#agents dd b").first).to_have_text("6.5 of 7")
    expect(page.locator("#agents .row").last).to_contain_text(f"3. {MARKUP}")
    expect(page.locator("#agents .row").last.locator(".bad b")).to_have_text("6.5")
    expect(page.locator("#tasks .id")).to_have_count(42)
    expect(page.get_by_role("heading", name="2 of 50 commits could not be used")).to_be_visible()
    expect(page.locator("img, script")).to_have_count(0)
    look(page, "evaluation")
