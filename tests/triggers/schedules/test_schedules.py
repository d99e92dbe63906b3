"""Schedules on one encrypted server, with a standing worker and a dashboard."""

import asyncio
import base64
import json
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.client import Client, ScheduleBackfill

from tests.e2e.harness import COUNTING_AGENT, Treadle, count_reaches
from tests.e2e.test_pools import CALLER
from tests.fakes.webhook import Webhook
from tests.support import clean_environment, git, need, wait_for
from tests.triggers.schedules.signing import post
from tests.web.serving import Served
from treadle.protocol.halts import Halt, Reason
from treadle.protocol.schedule import Fired, why_quiet

KEY = base64.b64encode(bytes(range(32))).decode()


@pytest.fixture(scope="module")
def hook():
    with Webhook() as hook:
        yield hook


@pytest.fixture(scope="module")
def office(tmp_path_factory, forks, hook):
    need("temporal")
    path = tmp_path_factory.mktemp("schedules")
    env = clean_environment(path) | {"TREADLE_ENCRYPTION_KEYS": KEY, "TREADLE_NOTIFY": hook.apprise_url}
    with closing(Treadle(path, env, forks)) as treadle:
        (path / "gate").mkdir()
        # Its first call meets a spent pool.
        call = f'test "$TREADLE_ITERATION" != 1 || exec {sys.executable} caller.py'
        agent = f"until test -e '{path}/gate/open'; do sleep 0.1; done; {call}; {COUNTING_AGENT}"
        keys = {"checks": [count_reaches(1)], "sandbox": {"read": [str(path / "gate")]}}
        treadle.project({"count.txt": "green\n", "caller.py": CALLER}, agent=agent, **keys).start_worker()
        yield treadle


@pytest.fixture(scope="module")
def served(office):
    return Served(office)


def line(office, name):
    return next(one for one in office.json("schedule", "list") if one["name"] == name)


def at_rest(office, name, firings):
    return wait_for(lambda: (one := line(office, name))["firings"] >= firings and not one["firing"] and one)


def runs(office, name):
    """Oldest first."""
    return office.json("list", "--label", f"schedule={name}")[::-1]


def commit(office, count):
    (office.repo / "count.txt").write_text(count)
    git(office.repo, "commit", "-qm", "Change the count", "count.txt")
    return git(office.repo, "rev-parse", "HEAD")


async def fall_due_together(address, schedule_id, start, end):
    """As they do after a time off, and under the schedule's own policy."""
    handle = (await Client.connect(address)).get_schedule_handle(schedule_id)
    assert (await handle.describe()).schedule.policy.catchup_window > end - start
    await handle.backfill(ScheduleBackfill(start, end))


def alerts(hook, name):
    return [alert for alert in hook.alerts if name in alert["title"]]


@pytest.mark.long
def test_deliveries_start_one_run_each_from_the_newest_base_and_never_overlap(office, served, hook):
    office("pool", "set", "nightly", "--per-day", "5")
    added = office("schedule", "add", "Green", "prd.md", "--pool", "nightly")
    assert added.out.startswith("green: when triggered\n"), added.err
    secret, red = office("schedule", "secret", "green").out.strip(), commit(office, "")

    def outcome(body, **headers):
        return post(served, "green", secret, body, **headers).json()["outcome"]

    assert post(served, "green", "another secret", b"1").status_code == 401
    assert post(served, "absent", secret, b"1").status_code == 401
    assert served.ask("POST", "/schedules/green/trigger", content=b"1").status_code == 401
    assert post(served, "green", secret, bytes(5_000_001)).status_code == 413
    assert outcome(b"{}", **{"X-GitHub-Event": "ping"}) == "ignored"
    assert outcome(b'{"ref": "refs/heads/treadle/green-1"}') == "ignored"
    assert [outcome(b"1"), outcome(b"1", **{"X-GitHub-Delivery": "new"})] == ["triggered", "duplicate"]

    wait_for(office.sleepers)
    git(office.repo, "commit", "-qm", "Go on, still red", "--allow-empty")
    moved = git(office.repo, "rev-parse", "HEAD")
    assert [outcome(b"2"), outcome(b"3")] == ["triggered", "triggered"]
    assert line(office, "green")["firings"] == 1
    office("pool", "set", "nightly", "--per-day", "0")
    (office.path / "gate/open").touch()
    [waiting] = wait_for(lambda: [run for run in runs(office, "green") if run["shortfall"]])
    assert (waiting["state"], waiting["iter"]) == ("waiting", 1)
    office("pool", "set", "nightly", "--per-day", "5")
    assert at_rest(office, "green", 2)["last_reason"] == "already_passing"
    assert outcome(b"1") == "duplicate"

    green = commit(office, "green again\n")
    assert outcome(b"4") == "triggered"
    at_rest(office, "green", 3)

    mended, unmerged, quiet = runs(office, "green")
    assert [(run["reason"], run["base_commit"]) for run in (mended, unmerged, quiet)] == [
        ("accepted", red),
        ("already_passing", moved),
        ("already_passing", green),
    ]
    assert unmerged["iter"] == 0 and f"once {mended['branch']} is merged" in unmerged["detail"]
    assert (quiet["iter"], quiet["cost_usd"]) == (0, 0) and "nothing to do" in quiet["detail"]
    assert quiet["loop_id"] not in git(office.repo, "for-each-ref")
    assert not {"copies", "store.git"} & {p.name for p in (office.home / "runs" / quiet["loop_id"]).iterdir()}
    assert served.ask("GET", f"/runs/{quiet['loop_id']}", headers=served.bearer).status_code == 200
    assert [alert["title"] for alert in wait_for(lambda: alerts(hook, "green"))] == [
        f"treadle {mended['loop_id']}: Accepted"
    ]

    stored = json.loads(office.temporal("schedule", "describe", "-s", "schedule:green", "-o", "json").out)
    payloads = [*stored["schedule"]["action"]["startWorkflow"]["input"]["payloads"]]
    payloads += stored["memo"]["fields"].values()
    assert {base64.b64decode(one["metadata"]["encoding"]) for one in payloads} == {b"binary/encrypted"}
    # Or Temporal would delete it after an idle week.
    assert stored["info"]["futureActionTimes"]


@pytest.mark.long
def test_a_missed_week_fires_once_and_three_failures_pause_it_with_an_alert(office, served, hook):
    """Its repository is gone, so no run has a folder or an alert of its own."""
    git(office.path, "clone", "-q", "--bare", str(office.repo), "gone.git")
    add = ("schedule", "add", "lost", "prd.md", "--no-pool", "--repo", office.path / "gone.git")
    assert office(*add).code == 0
    secret, now = office("schedule", "secret", "lost").out.strip(), datetime.now(UTC)
    assert office(*add, "--replace", "--cron", f"0 {(now.hour + 12) % 24} * * *").code == 0
    (office.path / "gone.git").rename(office.path / "moved.git")
    asyncio.run(fall_due_together(office.address, "schedule:lost", now - timedelta(days=7), now))
    assert at_rest(office, "lost", 1).items() >= {"firings": 1, "failures": 1, "paused": False}.items()

    assert office("schedule", "trigger", "lost").out.startswith("Started lost-")
    assert at_rest(office, "lost", 2).items() >= {"firings": 2, "failures": 2, "paused": False}.items()
    hook.refusals = hook.attempts + 1
    assert post(served, "lost", secret, b"1").status_code == 202
    paused = at_rest(office, "lost", 3)
    assert paused["paused"] and paused["note"].startswith("3 firings in a row failed.")
    [alert] = alerts(hook, "lost")
    assert "gone.git" in alert["message"] and "treadle schedule unpause lost" in alert["message"]
    assert "3 firings in a row failed." in served.ask("GET", "/", headers=served.bearer).text

    assert post(served, "lost", secret, b"2").status_code == 409
    office.temporal("schedule", "trigger", "-s", "schedule:lost")
    at_rest(office, "lost", 4)
    assert [run["reason"] for run in runs(office, "lost")] == ["setup_failed"] * 3
    office("schedule", "unpause", "lost")
    assert line(office, "lost").items() >= {"paused": False, "failures": 0}.items()
    assert office("schedule", "remove", "lost").out == "Removed lost.\n"
    assert post(served, "lost", secret, b"2").status_code == 401


def test_a_mistake_is_refused_and_leaves_no_schedule(office):
    for arguments, why in [
        ((), "need a pool"),
        (("--no-pool", "--cron", "every day"), "Temporal refuses --cron"),
        (("--no-pool", "--cron", "0 0 30 2 *"), "never comes"),
        (("--no-pool", "--base", git(office.repo, "rev-parse", "HEAD")), "newest commit of a branch"),
    ]:
        refused = office("schedule", "add", "wrong", "prd.md", *arguments)
        assert refused.code == 2 and why in refused.err, refused.err
    assert "There is no schedule wrong" in office("schedule", "pause", "wrong").err


def test_only_failures_in_a_row_count_and_a_kill_is_none():
    fired, counts = Fired(), []
    for reason in ("drift", "killed", "cost_cap", "already_passing", "blocked", "accepted"):
        fired = fired.then("run", Halt(reason=Reason(reason)))
        counts.append(fired.failures)
    assert counts == [1, 1, 2, 0, 1, 0]


def test_a_fix_is_remembered_until_the_base_passes_without_it():
    fired = Fired().then("fix", Halt(reason=Reason.ACCEPTED)).then("next", Halt(reason=Reason.DRIFT))
    passing = [Halt(reason=Reason.ALREADY_PASSING, detail=why_quiet(fix)) for fix in ("fix", "")]
    assert [fired.then("last", halt).fix for halt in passing] == ["fix", ""]
