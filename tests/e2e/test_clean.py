"""`treadle clean`, and what agents leave on the disk."""

import signal
from contextlib import suppress

import pytest

from tests.e2e.harness import COUNTING_AGENT, count_reaches
from tests.e2e.scripted import BUILT_IN, cases, task
from tests.fakes.messages import FakeMessages, bash, steps
from tests.support import disk_of, git, make_repo, wait_for

# 1,100 levels fit in a path. 2,300 do not.
DIG = """python3 -c '
import os, sys
for top, levels in zip(sys.argv[1::2], sys.argv[2::2]):
    os.chdir(os.environ["PWD"]); os.makedirs(top, exist_ok=True); os.chdir(top)
    for _ in range(int(levels)):
        os.mkdir("d"); os.chdir("d")
    open("leaf.py", "w").close()
'"""


def megabytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def test_clean_frees_an_agents_tmp_on_a_full_disk_with_no_server_and_keeps_its_work(treadle_alone):
    agent = cases(
        "TREADLE_ITERATION", {"1": 'echo 1 > count.txt; head -c 30M /dev/zero > "$TMPDIR/big"; sleep 600'}
    )
    treadle = treadle_alone.project(agent=agent, checks=[count_reaches(1)])
    with disk_of(48, treadle.home):
        run = treadle.start_run()
        wait_for(treadle.sleepers)
        assert "31.5 MB in /tmp, since it is at work" in treadle("clean").out
        run.process.send_signal(signal.SIGSTOP)
        treadle("server", "stop")
        with suppress(OSError):
            (treadle.home / "filler").write_bytes(bytes(48 << 20))
        assert "treadle clean" in treadle("kill", treadle.id).err
        run.process.send_signal(signal.SIGCONT)
        wait_for(lambda: not treadle.sleepers())

        cleaned = treadle("clean")
        assert cleaned.code == 0 and "freed 31.5 MB in /tmp" in cleaned.out
        assert "may hold work that is not committed" in cleaned.out
        run.finish().halted("killed", 6)
        treadle.resume().halted("accepted", 0)
        assert treadle.delivered("count.txt") == "1"


def test_clean_drops_dead_snapshots_loose_or_packed(treadle):
    big = "head -c 3M /dev/urandom > big"
    script = steps(bash(big), bash(big), bash(f"rm big; {COUNTING_AGENT}"))
    treadle.project(agent=BUILT_IN)
    store = treadle.folder / "store.git"
    with FakeMessages(script) as fake:
        treadle.env["ANTHROPIC_BASE_URL"] = fake.url
        treadle.run("--max-iterations=1").halted("iteration_cap", 3)
        git(store, "repack", "-dq", "--geometric=2")
        treadle.resume("--max-iterations=2").halted("accepted", 0)
    assert megabytes_in(store) > 12

    assert "MB of old snapshots" in treadle("clean").out
    assert megabytes_in(store) < 0.2
    git(store, "fsck", "--connectivity-only")
    assert treadle("clean").out == "Nothing was freed.\n" and treadle("report", treadle.id).code == 0


def test_a_pruned_run_resumes_with_its_lanes_work_and_its_submodule(treadle):
    agent = cases("TREADLE_ITERATION", {"1|2": "echo half > $TREADLE_TASK_ID; sleep 600"})
    tasks = [task(n, f"grep half {n} && cat lib/part") for n in "ab"]
    treadle.project(agent=agent, checks=["true"], tasks=tasks, parallel=2)
    library = make_repo(treadle.path / "library", {"part": "of the library"})
    git(treadle.repo, "submodule", "-q", "add", str(library), "lib")
    git(treadle.repo, "commit", "-qm", "Add a submodule")
    run = treadle.start_run()
    wait_for(lambda: len(treadle.sleepers()) == 2)
    run.process.terminate()
    run.finish()
    # So that only the checkpoint names the lanes' commits.
    for ref in treadle.folder.glob("store.git/refs/treadle/*/unchecked/*"):
        ref.unlink()

    assert treadle("clean").code == 0 and not (treadle.folder / "copies").exists()
    assert treadle.resume().halted("accepted", 0)["iter"] == 4
    assert treadle.delivered("a") == treadle.delivered("b") == "half"


@pytest.mark.long
def test_folders_of_any_depth_break_nothing(treadle, deep):
    deep(treadle.folder)
    first = f'{DIG} near 1100 far 2300 "$TMPDIR/t" 2300 "$(dirname "$TREADLE_PROMPT_FILE")" 2300'
    agent = f"{COUNTING_AGENT}; " + cases("TREADLE_ITERATION", {"1": first})
    report = "echo '<testsuite><testcase name=\"t\"/></testsuite>' > r.xml"
    checks = [{"run": f"{DIG} made 2300; {report}; {count_reaches(2)}", "junit": "**/r.xml"}]
    result = treadle.project(agent=agent, checks=checks, setup=f"test -e built || {DIG} built 2300").run()

    assert result.halted("accepted", 0)["iter"] == 2 and result.err == ""
    assert treadle.delivered(f"near/{'d/' * 1100}leaf.py") == ""
    assert treadle("clean").code == 0 and not (treadle.folder / "copies").exists()
