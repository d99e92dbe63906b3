import json

from tests.agents.builtin.rig import drive
from tests.fakes.messages import bash, steps
from treadle.prd.schema import Criterion, Sandbox
from treadle.storage.files import save
from treadle.storage.frozen import frozen_run


async def test_an_amendment_during_a_turn_is_told_once_and_hides_a_holdouts_command(begin, serve, folder):
    changes = {
        "protected": ("!ci.yml",),
        "setup": "make deps",
        "acceptance_criteria": (Criterion(name="unseen", run="swordfish", holdout="/nowhere"),),
        "sandbox": Sandbox(mode="off"),
    }

    def script(request):
        if request.step == 1:
            run = frozen_run(folder)
            amended = {"goal": 0, "protected": 1, "setup": 1, "acceptance_criteria": 1, "sandbox.mode": 1}
            save(folder.prd, run.but(loaded=run.loaded.but(prd=run.prd.but(**changes), amended=amended)))
        return steps(bash(":"), bash("true"), bash(":"))(request)

    fake = serve(script)
    await drive(await begin())

    sent = [json.dumps(request.body["messages"]) for request in fake.requests]
    assert [text.count("has amended the run") for text in sent[:4]] == [0, 0, 1, 1]
    assert all(words in sent[2] for words in ("change: ci.yml", "make deps", "unseen", "reach the network"))
    assert "swordfish" not in sent[2] and "The goal is now" not in sent[2]
