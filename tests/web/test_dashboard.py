"""Who gets in, against a real dashboard and a real run that none of these requests may disturb."""

import re
import socket
from contextlib import closing

import pytest

from tests.e2e.harness import Treadle
from tests.support import clean_environment, wait_for
from tests.web.serving import Served
from treadle.reporting.dashboard_access import stop_path
from treadle.web.actions import CONFIRMATIONS

ACTIONS = list(CONFIRMATIONS)


@pytest.fixture(scope="module")
def site(tmp_path_factory, shared_server, forks):
    path = tmp_path_factory.mktemp("site")
    settings = {
        "TEMPORAL_ADDRESS": shared_server,
        "TREADLE_DASHBOARD_URL": "https://treadle.example.com",
        "TREADLE_UI_URL": "https://temporal.example.com",
    }
    with closing(Treadle(path, clean_environment(path) | settings, forks)) as treadle:
        treadle.project(agent="sleep 600").start_run("--label", f"of={treadle.id}")
        site = Served(treadle)
        wait_for(treadle.sleepers)
        site.treadle, site.page = treadle, f"/runs/{treadle.id}"
        site.session = {
            "Cookie": site.ask("GET", f"/?token={site.token}").headers["set-cookie"].split(";")[0]
        }
        yield site
        treadle("kill", treadle.id)


@pytest.fixture(autouse=True)
def run_is_undisturbed(site):
    yield
    assert site.treadle.sleepers()
    assert not (site.treadle.folder / "stop.json").exists()
    assert not site.treadle.events("intervention")


def form_of(site):
    page = site.ask("GET", site.page, headers=site.session).text
    return {"form_token": re.search(r'name="form_token" value="(\w+)"', page)[1]}


def test_it_listens_on_loopback_and_links_to_temporal(site):
    assert site.url.startswith("http://127.0.0.1:")
    page = site.ask("GET", site.page, headers=site.bearer)
    assert f"https://temporal.example.com/namespaces/default/workflows/{site.treadle.id}" in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert site.token not in page.text


def test_the_front_page_shows_each_pool(site):
    site.treadle("pool", "set", site.treadle.id, "--per-day", "12.5")
    wait_for(lambda: "$0.00 of $12.50" in site.ask("GET", "/", headers=site.bearer).text)


def test_a_label_selects_runs(site):
    assert site.page[1:] in site.ask("GET", f"/?label=of={site.treadle.id}", headers=site.bearer).text
    assert "No runs with that label" in site.ask("GET", "/?label=other", headers=site.bearer).text


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}])
def test_nothing_is_shown_or_done_without_the_token(site, headers):
    for path in ["/", "/?token=", "/?token=wröng", site.page, f"{site.page}/report.html"]:
        answer = site.ask("GET", path, headers=headers)
        assert (answer.status_code, "Count up" in answer.text) == (401, False)
    for action in ACTIONS:
        assert (
            site.ask("POST", f"{site.page}/{action}", headers=headers, data={"text": "x"}).status_code == 401
        )


def test_signing_in_trades_the_token_for_a_cookie_and_stays_on_the_site(site):
    answer = site.ask("POST", "/sign-in", data={"token": f" {site.token}\n", "run": "//other.example"})
    assert answer.headers["location"] == "./runs/%2F%2Fother.example"
    elsewhere = site.ask("POST", "/sign-in", data={"token": site.token, "back": "//other.example"})
    assert elsewhere.headers["location"].startswith("./")
    assert "HttpOnly" in answer.headers["set-cookie"]
    assert site.token not in answer.headers["set-cookie"]
    assert "set-cookie" not in site.ask("POST", "/sign-in", data={"token": "wrong"}).headers


def test_a_get_changes_nothing(site):
    for action in ACTIONS:
        code = site.ask("GET", f"{site.page}/{action}?text=x", headers=site.bearer).status_code
        assert code == (404 if action == "task" else 405)  # a task also has a page
    assert "Stop this run" in site.ask("GET", stop_path(site.token, site.treadle.id)).text


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_post_from_another_site_is_refused(site, headers):
    answer = site.ask("POST", f"{site.page}/kill", headers=site.session | headers, data=form_of(site))
    assert answer.status_code == 403


def test_a_cookie_alone_does_not_authorise_a_post(site):
    assert site.ask("POST", f"{site.page}/kill", headers=site.session).status_code == 403


@pytest.mark.parametrize(
    ("host", "code"),
    [
        ("rebound.example", 400),
        ("127.0.0.1.rebound.example:8377", 400),
        ("[", 400),
        ("localhost:9000", 200),
        ("[::1]:8377", 200),
        ("Treadle.Example.com", 200),
    ],
)
def test_it_answers_only_to_its_own_names(site, host, code):
    assert site.ask("GET", site.page, headers=site.bearer | {"Host": host}).status_code == code


def test_a_stop_link_opens_nothing_else_and_a_forged_one_stops_nothing(site):
    ticket = stop_path(site.token, site.treadle.id).split("/")[2]
    cookie = f"{site.session['Cookie'].partition('=')[0]}={ticket}"
    headers = {"Cookie": cookie, "Authorization": f"Bearer {ticket}"}
    assert site.ask("GET", f"{site.page}?token={ticket}", headers=headers).status_code == 401
    assert site.ask("POST", stop_path("another token", site.treadle.id)).status_code == 403


@pytest.mark.parametrize(
    ("action", "text", "code", "said"),
    [
        ("approve", "", 409, "not waiting for an approval"),
        ("steer", " ", 400, "Write what"),
        ("steer", "x" * 70_000, 413, "at most 64,000 bytes"),
        ("steer", "word " * 4_000, 409, "readonly>word word"),
        ("task", "", 400, "Write what the task is"),
        ("ready", "", 409, "Only an accepted run"),
        ("dismiss", "", 409, "no halt or pause"),
        ("explode", "", 404, "The actions are"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_an_action_that_cannot_be_done_is_explained(site, action, text, code, said):
    answer = site.ask("POST", f"{site.page}/{action}", headers=site.bearer, data={"text": text})
    assert (answer.status_code, said in answer.text) == (code, True)


@pytest.mark.parametrize(
    ("run_id", "said"), [("nobody", "There is no run nobody"), ("a'b", "cannot be a run id")]
)
def test_an_unknown_run_is_explained(site, run_id, said):
    answer = site.ask("GET", f"/runs/{run_id}", headers=site.bearer)
    assert (answer.status_code, said in answer.text) == (404, True)


def test_a_port_in_use_is_explained(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = site.treadle("dashboard", "--port", taken.getsockname()[1])
    assert result.code == 2
    assert "Try another --port" in result.err
