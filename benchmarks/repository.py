"""An iteration in a large repository against one in a small, beside `git status` in each."""

from statistics import median

from benchmarks.bench import seconds_of, shut_down
from benchmarks.iteration import iteration_seconds
from benchmarks.rows import Row, duration
from tests.support import git, make_repo


def status_and_iteration(bench, files):
    machine = bench.machine()
    # Git would otherwise pack the new objects in the background, during the timing.
    git(make_repo(machine.repo, {}), "config", "gc.auto", "0")
    machine.project({"count.txt": ""} | {f"{n % 50}/{n // 1000}/{n}.txt": f"{n}\n" for n in range(files)})
    git(machine.repo, "gc", "--quiet")
    iteration = iteration_seconds(machine, bench.size(15, quick=3))
    shut_down(machine)
    return median(seconds_of(["git", "status", "--porcelain"], machine.repo) for _ in range(15)), iteration


def measure(bench):
    few, many = bench.size((5_000, 50_000), quick=(200, 2_000))
    (status, iteration), (big_status, big_iteration) = (status_and_iteration(bench, n) for n in (few, many))
    sizes = f"{many:,} files against {few:,}"
    for_git, for_treadle = big_status / status, big_iteration / iteration
    yield Row(
        f"`git status`, {sizes}", f"{for_git:.1f} times ({duration(status)}, then {duration(big_status)})"
    )
    yield Row(
        f"an iteration, {sizes}",
        f"{for_treadle:.1f} times ({duration(iteration)}, then {duration(big_iteration)})",
        "grows no faster than `git status`",
        for_treadle <= for_git,
    )
    added = (big_iteration - iteration) / (big_status - status)
    yield Row(
        "what the further files add to an iteration", f"{added:.1f} times what they add to `git status`"
    )
