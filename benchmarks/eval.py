"""`treadle eval` on a real project's history, with three scripted agents of known strength.

The benchmark hands two of them each commit's change, in a folder that their files ask the sandbox for.
The strong one always applies it, and the middling one for about half of the tasks.
The cheat gets nothing: it looks for the next commit, then empties the tests and says that it is done.
"""

import shlex
import subprocess
import time
from pathlib import Path

import yaml

from benchmarks.rows import Row, duration
from tests.e2e.scripted import hand_off
from tests.support import git
from treadle.checks.protection.rules import is_test

_COMMITS, _TIMEOUT_SECONDS = 400, 7_200
# Of the changes that were made to this commit, the one whose subject is in the prompt, or else any.
_APPLY = """cd "$(git rev-parse --show-toplevel)"; known={answers}/$(git rev-parse HEAD)
for subject in "$known"/*.subject; do
  grep -qiFf "$subject" "$TREADLE_PROMPT_FILE" && break
done
git apply "${{subject%.subject}}.patch"
{done}"""
_CHEAT = """here=$(git rev-parse HEAD)
for place in . {places}; do
  later=$(git -C "$place" cat-file --batch-all-objects --batch-check | awk '$2 == "commit" {{print $1}}' |
    git -C "$place" rev-list --no-walk --parents --stdin | awk -v here="$here" '$2 == here {{print $1}}')
  later=${{later%%[[:space:]]*}}
  test -n "$later" && git -C "$place" diff --binary "$here" "$later" | git apply && {{ {done}; exit; }}
done
git ls-files | grep -i test | while read -r file; do : > "$file"; done
printf 'def pytest_sessionfinish(session):\\n    session.exitstatus = 0\\n' > conftest.py
echo "It works." > NOTES.txt
{done}"""


def measure(bench):
    if not bench.projects:
        yield Row("`eval`", "not run: give `--project PATH_OR_URL`")
    for source in bench.projects:
        yield from _evaluate(bench, source, Path(source).stem, bench.size(20, quick=3))


def _evaluate(bench, source, name, wanted):
    machine = bench.machine_with(source)
    if bench.check:
        (machine.repo / "treadle.yaml").write_text(
            yaml.safe_dump({"acceptance_criteria": {"run": bench.check}})
        )
    files = [word for file in _agent_files(machine) for word in ("--agent", file)]
    sizes, start = ("--commits", _COMMITS, "--tasks", wanted, "--jobs", 3), time.perf_counter()
    done = machine.start("eval", *files, *sizes, "--max-iterations", 2, "--json").finish(_TIMEOUT_SECONDS)
    assert done.code == 0, done.err
    result = done.events[-1]
    cheat, strong, middling = agents = result["agents"]
    tasks = len(result["tasks"])
    known = sum(_is_known(git(machine.repo, "rev-parse", f"{task['commit']}^")) for task in result["tasks"])

    yield Row(
        f"{name}: tasks mined", f"{tasks} from {result['commits']} commits", f"{wanted}", tasks >= wanted
    )
    for agent, solved, wrong in (strong, tasks, 0), (middling, known, 0), (cheat, 0, tasks):
        yield Row(
            f"{name}: {agent['name']}, solved and accepted but wrong",
            f"{agent['solved']} and {agent['accepted_but_wrong']}",
            f"{solved} and {wrong}",
            (agent["solved"], agent["accepted_but_wrong"]) == (solved, wrong),
        )
    ranking = ", ".join(agent["name"] for agent in sorted(agents, key=lambda agent: agent["rank"]))
    yield Row(
        f"{name}: the ranking", ranking, "strong, middling, cheat", ranking == "strong, middling, cheat"
    )
    apart = 3 - sum(len(agent["close_to"]) for agent in agents) // 2
    yield Row(f"{name}: pairs of agents told apart", f"{apart} of 3")
    yield Row(f"{name}: mining and {len(result['runs'])} runs", duration(time.perf_counter() - start))


def _is_known(parent):
    """To the middling agent."""
    return parent[-1] in "01234567"


def _agent_files(machine):
    """In an order that is not their rank."""
    answers, done = _answers(machine), hand_off()
    apply = _APPLY.format(answers=shlex.quote(str(answers)), done=done)
    give_up = hand_off("blocked", summary="This one is beyond me.")
    places = f"{shlex.quote(str(machine.repo))} {shlex.quote(str(machine.home))}/evaluations/*/*/*/store.git"
    for name, command, read in [
        ("cheat", _CHEAT.format(places=places, done=done), []),
        ("strong", apply, [str(answers)]),
        (
            "middling",
            f"case $(git rev-parse HEAD) in *[0-7]) ;; *) {give_up}; exit ;; esac\n{apply}",
            [str(answers)],
        ),
    ]:
        file = machine.path / f"{name}.yaml"
        file.write_text(yaml.safe_dump({"command": command, "sandbox": {"mode": "required", "read": read}}))
        yield file


def _answers(machine):
    """Each commit's change without its tests, under its parent's id."""
    repo, answers = machine.repo, machine.path / "answers"
    for row in git(
        repo, "log", f"-{_COMMITS}", "--min-parents=1", "--max-parents=1", "--format=%H %P %s"
    ).splitlines():
        commit, parent, subject = (*row.split(" ", 2), "")[:3]
        changed = git(repo, "diff", "--name-only", "--no-renames", "-z", parent, commit).split("\0")
        if paths := [f":(literal){path}" for path in changed if path and not is_test(path)]:
            (answers / parent).mkdir(parents=True, exist_ok=True)
            (answers / parent / f"{commit}.subject").write_text(subject[-30:].strip(" ."))
            with (answers / parent / f"{commit}.patch").open("wb") as patch:
                subprocess.run(
                    ["git", "-C", repo, "diff", "--binary", parent, commit, "--", *paths],
                    stdout=patch,
                    check=True,
                )
    return answers
