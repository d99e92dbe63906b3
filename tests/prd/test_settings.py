from decimal import Decimal

import pytest

from tests.support import make_repo
from treadle.errors import TreadleError
from treadle.prd.settings import prd_for

GO = {"go.mod": "module a\n"}


def load(tmp_path, files, folder="."):
    repo = make_repo(tmp_path / "repo", files)
    keys = {"goal": "No: 1e3", "plan": True, "test_first": True}
    return prd_for(repo / folder, keys, None, lambda: {"kind": "codex"}).prd


@pytest.mark.parametrize("settings", [None, "", "# Nothing yet.\r\n---\r\n\r\n"])
def test_with_no_settings_it_takes_what_init_finds(tmp_path, settings):
    files = {"svc/go.mod": "module a\n"} | ({} if settings is None else {"treadle.yaml": settings})
    prd = load(tmp_path, files, "svc")

    assert (prd.goal, prd.workdir, prd.setup.splitlines()[0], prd.agent.kind) == (
        "No: 1e3",
        "svc",
        "go mod download",
        "codex",
    )
    assert (prd.budget.max_cost_usd, prd.review.of, prd.tasks) == (10, "claimed", ())


def test_settings_outrank_what_is_found_and_the_rest_is_filled_in(tmp_path):
    settings = (
        "\ufeffSetup: make deps\r\nBudget:\r\n  Max Iterations: 7\r\nreview: no\r\nagent: claude-code\r\n"
    )
    prd = load(tmp_path, GO | {"treadle.yaml": settings + "plan: false\r\n"})

    assert (prd.setup, prd.review, prd.agent.kind, prd.plan) == ("make deps", None, "claude-code", True)
    assert (prd.budget.max_iterations, prd.budget.max_cost_usd) == (7, 10)
    assert "go" in prd.acceptance_criteria[0].run


def test_its_own_checks_get_no_setup_that_was_guessed(tmp_path):
    prd = load(
        tmp_path, GO | {"treadle.yaml": "acceptance_criteria: make test\nbudget: {max_cost_usd: $2.50}\n"}
    )
    assert (prd.setup, prd.budget.max_cost_usd) == (None, Decimal("2.50"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("setup: make\ngoal: Win.\n", "treadle.yaml:2: `goal` belongs to one run"),
        ("setup: make\nparalel: 2\n", "treadle.yaml:2: unknown key `paralel`. Did you mean `parallel`"),
        ("budget: 5\n", "treadle.yaml:1: `budget`: must be keys with values"),
        ("make test\n", "treadle.yaml:1: .* keys with values"),
    ],
)
def test_a_mistake_in_the_settings_is_named_with_its_line(tmp_path, settings, message):
    with pytest.raises(TreadleError, match=message):
        load(tmp_path, GO | {"treadle.yaml": settings})
