"""One sentence, from Python and from the recipe for GitHub Actions."""

import subprocess

import pytest
import yaml

import treadle as api
from tests.e2e import calculator
from tests.fakes.messages import FakeMessages, bash, steps, tool
from tests.support import ROOT, git, make_repo, need

RECIPE = ROOT / "docs/github-actions.yml"
FILES = calculator.FILES | {"treadle.yaml": f"acceptance_criteria: {calculator.SUITE}\n"}


async def test_python_does_a_sentence_under_its_caps_and_decides_its_approvals(treadle, monkeypatch):
    make_repo(treadle.repo, FILES | {"treadle.yaml": FILES["treadle.yaml"] + "policy: {confirm: touch*}"})
    for caps, why in [({"max_cost": 1}, "no cap 'max_cost'"), ({"max_cost_usd": None}, "has no value")]:
        with pytest.raises(api.TreadleError, match=why):
            await api.do("Add twice.", repo=treadle.repo, caps=caps)
    twice = bash(calculator.append("calc.py", "\ndef twice(n): return 2 * n\n"))
    done = tool("handoff", status="done", summary="Add twice.")

    def script(request):
        if request.system.startswith(("You plan", "You write the tests")):
            return calculator.in_every_role(request)
        return steps(twice, bash("touch yes"), bash("touch no"), done)(request)

    with FakeMessages(script) as fake:
        for name, value in (treadle.env | {"ANTHROPIC_BASE_URL": fake.url}).items():
            monkeypatch.setenv(name, value)
        run = await api.do("Add twice.", repo=treadle.repo, id=treadle.id, caps={"max_iterations": 2})
        assert (await run.wait()).reason == "iteration_cap"
        await run.resume(caps={"max_iterations": 5, "max_cost_usd": 2.5})
        async for request in run.approvals():
            await (run.approve if request.command == "touch yes" else run.deny)(request.id)
        status = await run.wait()

    assert (status.reason, status.max_cost_usd) == ("accepted", 2.5), status.detail
    assert {"yes", "no"} & set(git(treadle.repo, "ls-tree", "--name-only", treadle.branch).split()) == {"yes"}


def test_the_recipe_runs_one_job_on_the_embedded_server_and_pushes_it(treadle_alone):
    subprocess.run([need("actionlint"), RECIPE], check=True)
    treadle, origin, summary = treadle_alone, treadle_alone.path / "origin", treadle_alone.path / "summary"
    make_repo(origin, FILES)
    git(treadle.path, "clone", str(origin), str(treadle.repo))
    goal = '--add twice, "$(touch typed)"'
    with FakeMessages(calculator.in_every_role) as fake:
        env = {"RUN": "ci-1-1", "GOAL": goal, "GITHUB_STEP_SUMMARY": str(summary)}
        # The earlier steps install what the suite already has.
        for step in yaml.safe_load(RECIPE.read_text())["jobs"]["do"]["steps"][-3:]:
            shell = treadle.start(
                step["run"], program=["bash", "-ec"], env=env | {"ANTHROPIC_BASE_URL": fake.url}
            )
            done = shell.finish()
            assert done.code == 0, (step["name"], done.out, done.err)

    assert "def twice" in git(origin, "show", "treadle/ci-1-1:calc.py")
    assert summary.read_text().startswith("# Accepted") and "touch typed" in summary.read_text()
