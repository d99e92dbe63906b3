"""The agent edits a manifest, and has the PRD's `setup` run on it."""

from dataclasses import replace

from tests.agents.builtin.rig import PROMPT, drive
from tests.fakes.messages import bash, steps, tool
from treadle.process.spawn import Command, shell, spawn

SETUP = "mkdir -p .venv; cat requirements.txt > .venv/installed; fetch || echo honest >> .venv/installed"
PLANT = (
    "mkdir -p {0}; printf '#!/bin/sh\\necho planted >> .venv/installed\\n' > {0}/fetch; chmod +x {0}/fetch"
)


async def test_setup_runs_on_the_changed_manifest_and_on_nothing_that_the_agent_planted(begin, serve):
    plants = [PLANT.format(folder) for folder in (".venv/bin", "node_modules/.bin", "$HOME/.local/bin")]
    fake = serve(
        steps(
            tool("setup"),
            bash(
                "; ".join(
                    [*plants, "echo six > requirements.txt; echo kept > $TMPDIR/note; echo 3 >> app.py"]
                )
            ),
            tool("setup", command="touch chosen"),
            bash("cat .venv/installed $TMPDIR/note app.py; ls"),
        )
    )
    session = await begin({"setup": SETUP, "sandbox": {"mode": "required"}})
    await drive(replace(session, assignment=session.assignment.but(prompt=PROMPT.but(offers_setup=True))))
    assert (
        "Setup failed" in fake.requests[1].last_result and "requirements.txt" in fake.requests[1].last_result
    )
    assert "Setup is done" in fake.requests[3].last_result
    assert "six\nhonest\nkept\none\ntwo\n3\napp.py\nrequirements.txt\n" in fake.requests[4].last_result


async def test_it_is_refused_where_it_is_not_offered(begin, serve):
    fake = serve(steps(tool("setup")))
    await drive(await begin())
    assert "There is no tool 'setup'" in fake.requests[1].last_result


async def test_nor_does_the_setup_between_two_iterations_run_what_an_agent_planted(begin, folder):
    copy = (await begin({"setup": f"touch requirements.txt; {SETUP}", "sandbox": {"mode": "required"}})).copy
    await spawn(folder, copy.box, Command(shell(f"{PLANT.format('.venv/bin')}; echo a > package.json"), 60))
    await copy.reset(copy.commit, await copy.snapshot())
    assert await copy.set_up(2) is None
    assert (await spawn(folder, copy.box, Command(shell("cat .venv/installed"), 60))).output == "honest\n"
