"""The real gh, against the fake."""

import time

import pytest
from temporalio.client import Client

from tests.fakes.github import STRANGER, URL, FakeGitHub, Refused
from tests.support import git, make_repo
from treadle.client.control import Control
from treadle.errors import TreadleError
from treadle.triggers.github.api import RateLimited
from treadle.triggers.github.checkout import Checkout
from treadle.triggers.github.repository import Repository
from treadle.triggers.github.runs import Runs
from treadle.triggers.github.watcher import Options, Watcher

pytestmark = pytest.mark.offline


@pytest.fixture
def github(tmp_path, monkeypatch):
    with FakeGitHub(tmp_path) as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        yield fake


async def test_a_comment_after_a_full_page_that_has_not_changed_is_found(github, tmp_path):
    repository, number = await Repository.of(tmp_path, URL, "Treadle"), github.open_issue("One")
    for _ in range(100):
        github.comment(number, "Me too.", by=STRANGER)
    assert not any(comment.trusted for comment in await repository.comments(number))
    github.comment(number, "Go on.")

    assert [one.trusted for one in await repository.comments(number)] == [False] * 100 + [True]
    assert github.calls.count("unchanged") == 1

    github.label(number)
    assert await repository.why_unlisted(number) == ""
    github.rename(number, "Two")
    github.close(number)
    labelling = await repository.labelling(number)
    assert labelling.renamed_since and labelling.closed_since
    assert [await repository.why_unlisted(n) for n in (number, 9)] == [
        "The issue was closed.",
        "The issue is gone.",
    ]


async def test_a_limit_gives_its_wait_and_an_outage_is_never_taken_for_an_answer(github):
    async def failure(*refusal):
        def refuse(*_):
            raise Refused(*refusal)

        github.trouble = refuse
        with pytest.raises(TreadleError) as raised:
            await Repository(URL, "main", "treadle").why_unlisted(1)
        return raised.value

    spent = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3_000}
    assert 2_700 < (await failure(403, "API rate limit exceeded", spent)).seconds <= 3_000
    assert (await failure(429, "Slow down", {"Retry-After": 7})).seconds == 7
    assert (await failure(403, "You have exceeded a secondary rate limit")).seconds == 60
    for status, said in (502, "HTTP 502"), (401, "gh auth status"), (None, "cannot reach GitHub"):
        assert said in str(error := await failure(status, "No")) and not isinstance(error, RateLimited)


async def test_a_token_that_may_not_read_check_runs_still_gets_the_review_and_the_statuses(
    github, tmp_path, caplog
):
    github.publish(make_repo(tmp_path / "app", {"README": ""}))
    number = github.open_issue("A pull request")
    github.pulls[number] = {"headRefName": "main", "baseRefName": "main"}
    github.comment(number, "Shout it.")
    github.statuses[github.head(number)] = [{"id": 1, "context": "ci", "state": "error", "description": None}]

    def refuse(name, when):
        if name == "checks/list-for-ref":
            raise Refused(403, "Resource not accessible by personal access token")

    github.trouble = refuse
    pull = await Repository(URL, "main", "treadle").pull(number)

    assert [one.body for one in pull.comments] == ["Shout it."]
    assert [one.name for one in pull.failures] == ["ci"]
    assert "may not read the check runs" in caplog.text


async def test_an_error_names_its_path_in_the_terminal_but_not_on_the_issue(github, tmp_path, shared_server):
    top, said = make_repo(tmp_path / "_my [app]", {"README": ""}), []
    git(top, "remote", "add", "origin", str(top / "gone"))
    github.label(number := github.open_issue("One"))
    runs = Runs(Control(await Client.connect(shared_server)), await Checkout.around(top), "main", None, True)
    options = Options(label="treadle", max_rounds=1, max_runs=1)
    watcher = Watcher(await Repository.of(top, URL, "treadle"), runs, tmp_path, options, said.append)

    assert not await watcher.look()

    (comment,) = github.said(number)
    assert "fatal: '…/gone' does not" in comment["body"]
    assert str(top / "gone") in said[-1]
