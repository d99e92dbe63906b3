"""Accidents reach no ref, by whichever way the work leaves the run."""

import subprocess

from tests.e2e.scripted import BUILT_IN, in_turn, prompt, results
from tests.fakes.messages import FakeMessages, bash, say, steps, tool
from tests.support import git, make_repo, wait_for

SECRET = "n0t-for-any-commit"
FILES = {"count.txt": "", ".gitattributes": "*.key filter=git-crypt\n"}
ACCIDENTS = (
    "echo $SHOP_TOKEN > leak; echo accident > a.key; yes accident | head -c 20000 > big; mkdir out;"
    "for n in $(seq 12); do echo accident > out/$n; done"
)


def every_object(repo):
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.check_output(command, cwd=repo).decode(errors="replace")


def test_no_accident_is_in_reverted_dropped_crashed_or_unchecked_work(treadle):
    first = "echo $SHOP_TOKEN | tee cut lost; sleep 600"
    crashed = f"if grep -q crash $TREADLE_PROMPT_FILE; then echo 2 > cut; sleep 601; else {first}; fi"
    turns = in_turn("echo 1 | tee count.txt rules", f"echo 2 > work; {crashed}")
    treadle.project(
        FILES,
        agent=f"{ACCIDENTS}; echo $ANTHROPIC_API_KEY > token; {turns}",
        progress="wc -l < count.txt",
        on_regression="revert",
        sandbox={"env": ["SHOP_TOKEN"]},
        max_file_size="10KB",
        max_new_files=10,
        protected=["rules"],
    )
    treadle.env["SHOP_TOKEN"] = SECRET
    run = treadle.start_run()
    wait_for(treadle.sleepers)
    run.crash()
    run = treadle.start("resume", treadle.id, "--json")
    wait_for(lambda: treadle.processes("sleep 601") and [*treadle.folder.glob("copies/lane-0/repo/cut")])
    treadle("kill", treadle.id)
    halt = run.finish().halted("killed", 6)

    assert halt["dropped"] == ["a.key", "big", "leak", "lost", "out/", "rules"]
    refs = git(treadle.repo, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/treadle").split()
    assert refs == ["crashed/2", "dropped/1", "reverted/1"] and treadle.delivered("cut") == "2"
    assert treadle.delivered("token").startswith("treadle-")
    sent = every_object(treadle.repo)
    assert SECRET not in sent and "accident" not in sent
    for why in ("git-crypt", "`max_file_size`, 10 KB", "holds a secret", "12 new files"):
        assert all(why in part for part in prompt(treadle, 2).split("# Work from before a crash"))


def test_the_built_in_agent_hears_at_the_step_and_what_it_mends_is_delivered(treadle):
    make_repo(treadle.repo, {".gitignore": ".env\n", "count.txt": ""})
    (treadle.repo / ".env").write_text(f"SHOP={SECRET}\n")
    treadle.prd(agent=BUILT_IN, checks=["test -s count.txt"], copy=[".env"], setup="true")
    script = steps(
        bash("(echo 1; cat .env) > count.txt"), tool("setup"), bash("sed -i 2d count.txt"), say("Done.")
    )
    with FakeMessages(script) as fake:
        result = treadle.run(env={"ANTHROPIC_BASE_URL": fake.url})
    assert result.halted("accepted", 0)["dropped"] == [] and results(result) == ["progress"]
    assert "count.txt (it holds a secret" in str(fake.requests[1].body)
    assert treadle.delivered("count.txt") == "1" and SECRET not in every_object(treadle.repo)
