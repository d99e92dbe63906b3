import json
from contextlib import closing

import httpx2
import pytest

from tests.containers.compose import Compose
from tests.support import git, make_repo, wait_for

TOKEN = "a-token-for-the-dashboard-of-this-test"
PRD = """\
goal: Write the file.
acceptance_criteria: [{run: cat done}]
agent:
  kind: command
  command: test $TREADLE_ITERATION -gt 1 || sleep 600; id -u > done
sandbox: {mode: required}
"""


@pytest.mark.long
@pytest.mark.offline
def test_the_dashboard_stops_and_resumes_a_run_that_a_new_worker_container_has_taken(tmp_path, environment):
    def status():
        return json.loads(compose.exec("dashboard", "treadle", "status", "night", "--json"))

    def logged(kind):
        log = compose.volume("state") / "runs/night/events.jsonl"
        return log.read_text().count(f'"event": "{kind}"') if log.exists() else 0

    def post(action):
        with httpx2.Client(trust_env=False, headers={"Authorization": f"Bearer {TOKEN}"}) as client:
            answer = client.post(f"http://127.0.0.1:8377/runs/night/{action}", timeout=60)
        assert answer.status_code == 303, answer.text

    settings = {"TREADLE_DASHBOARD_TOKEN": TOKEN, "TEMPORAL_NAMESPACE": "team"}
    with closing(Compose(tmp_path, environment | settings)) as compose:
        repo = make_repo(compose.volume("repos") / "app", {"prd.yaml": PRD})
        compose.up("temporal")
        for _ in range(2):
            compose.run("namespace")
        namespace = compose.exec(
            "namespace", "temporal", "operator", "namespace", "describe", "--output=json"
        )
        assert f'"{3650 * 86400}s"' in namespace and '"treadle-pace": "quick"' in namespace
        compose.up("worker")
        compose.up("dashboard")
        compose.exec("worker", "treadle", "submit", "/repos/app/prd.yaml", "--repo=/repos/app", "--id=night")
        wait_for(lambda: logged("iter_started"))
        compose.assert_healthy("worker")
        compose.assert_healthy("dashboard")
        assert status()["state"] == "running"

        compose.kill("worker")
        compose.up("worker")
        post("kill")
        wait_for(lambda: logged("loop_halt") and status()["reason"] == "killed")
        post("resume")
        wait_for(lambda: logged("loop_halt") == 2)

    assert git(repo, "show", "treadle/night:done") == "1000"
