"""Memory across runs."""

from tests.e2e.scripted import hand_off, in_turn, prompt, results
from tests.git.repos import commit_files
from tests.support import git
from treadle.protocol.memory import MEMORY_FILE


def test_a_fact_reaches_the_branch_on_acceptance_and_the_ready_branch_beside_another_runs(treadle):
    def line(text, run):
        return f"- {text} (`rules` at {git(treadle.repo, 'rev-parse', 'main:rules')[:12]}, from run {run})\n"

    lessons = [{"fact": "Count\nby ones.", "file": "rules"}, "It rests on nothing."]
    counts = "echo 1 >> count.txt"
    agent = in_turn(f"{counts}; {hand_off('continue', remember=lessons, forget=2)}", counts)
    treadle.project({"count.txt": "", "rules": "ones\n"}, agent=agent, memory=True)
    old, wrong, others = line("Start at one.", "a"), line("Count down.", "a"), line("End at two.", "b")
    commit_files(treadle.repo, {MEMORY_FILE: old + wrong})

    treadle.run("--max-iterations", 1).halted("iteration_cap", 3)
    assert treadle.delivered(MEMORY_FILE) == (old + wrong).strip()
    commit_files(treadle.repo, {MEMORY_FILE: old + wrong + others})
    resumed = treadle.resume("--max-iterations", 2)
    resumed.halted("accepted", 0)
    new = line("Count by ones.", treadle.id)
    assert treadle.delivered(MEMORY_FILE) == (old + new).strip() and results(resumed)[-1] == "progress"
    assert "Start at one." in prompt(treadle, 2)
    assert not any(words in prompt(treadle, 2) for words in ("Count down.", "End at two.", "by ones"))

    assert treadle("ready", treadle.id, "--json").halted("accepted", 0)["iter"] == 2
    assert git(treadle.repo, "show", f"{treadle.branch}-ready:{MEMORY_FILE}") == (old + others + new).strip()
    assert git(treadle.repo, "rev-list", "--count", f"main..{treadle.branch}-ready") == "1"
