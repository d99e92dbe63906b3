"""Records workflow histories from real runs: `python -m tests.workflows.record NAME`.

They go into `histories/NAME-*.json.gz`, and replay in CI for ever. Record under a new name after a change
behind `workflow.patched`, and never delete or replace an old one.
"""

import asyncio
import base64
import gzip
import json
import re
import socket
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from temporalio.client import Client

from tests.e2e.harness import COUNTING_AGENT, Treadle, count_reaches
from tests.fakes.messages import FakeMessages, bash, http_error, steps
from tests.support import clean_environment, wait_for

HISTORIES = Path(__file__).with_name("histories")
DONE = """echo '{"status": "done"}' > "$TREADLE_HANDOFF_FILE" """


def accepted(treadle):
    """The built-in agent, with a back-off and an approval."""
    script = steps(bash("touch risky"), bash("echo a >> count.txt"))
    treadle.project(agent={"kind": "anthropic"}, checks=[count_reaches(1)], policy={"confirm": ["touch *"]})
    busy = http_error(529, "overloaded_error", retry_after=0.1)
    with FakeMessages(lambda request: script(request) if len(fake.requests) > 1 else busy) as fake:
        run = treadle.start_run(env={"ANTHROPIC_BASE_URL": fake.url})
        wait_for(lambda: treadle.events("approval_requested") and treadle.status()["approvals"])
        treadle("approve", treadle.id)
        run.finish().halted("accepted", 0)


def killed(treadle):
    """And then resumed."""
    run = treadle.project(agent=f"{COUNTING_AGENT}; test $TREADLE_ITERATION != 1 || sleep 600").start_run()
    wait_for(treadle.sleepers)
    treadle.temporal("workflow", "cancel", "-w", treadle.id)
    run.finish().halted("killed", 6)
    treadle.resume().halted("accepted", 0)


def paused(treadle):
    """On a standing worker; steered, and resumed with a new cap."""
    treadle.project(agent=f"{COUNTING_AGENT}; sleep 3", checks=[count_reaches(3)]).start_worker()
    treadle("submit", "prd.md", "--id", treadle.id)
    treadle("pause", treadle.id)
    wait_for(lambda: treadle.status()["state"] == "paused")
    treadle("steer", treadle.id, "Count faster.")
    treadle.resume("--max-iterations", "1").halted("iteration_cap", 3)


def continued(treadle):
    """As new, with two lanes and a reviewer."""
    treadle.project(
        agent=f'touch "task-$TREADLE_TASK_ID"; {DONE}',
        checks=["true"],
        tasks=[f"Task {n}" for n in range(45)],
        parallel=2,
        review={"kind": "command", "command": DONE},
    )
    treadle.start_run().finish(600).halted("accepted", 0)


async def save(address, name, scratch):
    client = await Client.connect(address)
    runs = sorted([run async for run in client.list_workflows()], key=lambda run: run.start_time)
    # Of the iterations, a few are enough.
    runs = [run for run in runs if not re.search(r"iteration-([3-9]|\d\d)", run.id)]
    histories = []
    for run in runs:
        history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        histories.append({"id": run.id, "history": _anonymous(history.to_json_dict(), scratch)})
    (HISTORIES / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(histories).encode(), mtime=0))


def _anonymous(value, scratch):
    """Without the recording machine's name and paths."""

    def clean(text):
        return text.replace(scratch, "/home/user").replace(f"@{socket.gethostname()}", "@host")

    if isinstance(value, list):
        return [_anonymous(item, scratch) for item in value]
    if not isinstance(value, dict):
        return clean(value) if isinstance(value, str) else value
    if "metadata" in value and "data" in value:
        return {
            **value,
            "data": base64.b64encode(clean(base64.b64decode(value["data"]).decode()).encode()).decode(),
        }
    return {key: _anonymous(item, scratch) for key, item in value.items() if key != "stackTrace"}


def main(name):
    for scenario in (accepted, killed, paused, continued):
        with (
            tempfile.TemporaryDirectory() as scratch,
            closing(Treadle(Path(scratch), clean_environment(Path(scratch)))) as treadle,
        ):
            treadle.id = scenario.__name__
            scenario(treadle)
            address = treadle.json("server", "status")["address"]
            asyncio.run(save(address, f"{name}-{scenario.__name__}", scratch))


if __name__ == "__main__":
    main(sys.argv[1])
