import json
import subprocess
import sys

import pytest

from tests.support import make_repo, write_files
from treadle.cli.check import check
from treadle.errors import TreadleError

PRD = "---\ngoal: Work.\nacceptance_criteria: [pytest -q, python app.py]\n{}\n---\nContext.\n"


@pytest.fixture
def checked(tmp_path, monkeypatch, capsys):
    repo = make_repo(
        tmp_path / "repo", {"app.py": "", "tests/test_app.py": "", "t.md": "- [x] A\n- [ ] B\n- [?] C"}
    )
    monkeypatch.chdir(repo)
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    def run(keys="", *, path=repo / "prd.md", **options):
        path.write_text(PRD.format(keys))
        check(path, **options)
        return capsys.readouterr().out

    return run


def test_the_summary_shows_caps_tasks_protected_files_and_warnings(checked):
    shown = " ".join(checked("tasks: t.md\nbudget: {max_cost_usd: $5}").split())
    for words in ("is valid", "$5, 8,000,000 tokens", "2 in t.md: 1 done, 1 open", "tests/test_app.py"):
        assert words in shown
    for warning in (
        "passed over 1 item",
        "runs app.py, which nothing protects",
        "No census for 'python app.py'",
    ):
        assert warning in shown
    assert "Uncommitted" not in shown


def test_json_is_the_resolved_prd_under_its_own_keys(checked):
    resolved = json.loads(
        checked("tasks: t.md\nbudget: {max_cost_usd: $2.50, max_tokens_total: 1M}", as_json=True)
    )
    assert (resolved["budget"]["max_cost_usd"], resolved["budget"]["max_tokens_total"]) == (2.5, 1_000_000)
    assert [(t["id"], t["title"], t["done"]) for t in resolved["tasks"]] == [
        ("a", "A", True),
        ("b", "B", False),
    ]
    assert (resolved["goal"], resolved["acceptance_criteria"][0]["run"]) == ("Work.", "pytest -q")
    assert "sonnet" in resolved["agent"]["model"]
    assert "tests/test_app.py" in resolved["protected_files"]


def test_it_warns_of_a_login_and_of_a_model_with_no_price(checked):
    assert "overshot by a call" in " ".join(checked("agent: {kind: claude-code, auth: login}").split())
    assert "A run would be refused. The model home-made" in checked("review: {model: home-made}")


def test_the_repository_is_the_one_around_you_or_the_prd_or_none(checked, tmp_path, monkeypatch):
    outside = tmp_path / "prd.md"
    assert "tests/test_app.py" in checked(path=outside)
    monkeypatch.chdir(tmp_path)
    assert "tests/test_app.py" in checked()
    assert "no git repository here" in checked(path=outside)
    assert "tests/test_app.py" in checked(path=outside, repo="repo")
    with pytest.raises(TreadleError, match="no folder"):
        checked(repo="absent")


def test_text_from_the_prd_cannot_steer_the_terminal(checked):
    assert "echo red" in checked('setup: "echo \\e[31mred"')


def test_it_loads_no_server_client_model_sdk_or_price_table(tmp_path):
    write_files(make_repo(tmp_path / "repo", {"a": ""}), {"prd.md": PRD.format("")})
    script = "import sys; from treadle.cli.check import check; check(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path / "repo", capture_output=True, text=True
    )
    assert "is valid" in done.stdout
    assert {"temporalio", "anthropic", "genai_prices"}.isdisjoint(done.stdout.splitlines()[-1].split())
