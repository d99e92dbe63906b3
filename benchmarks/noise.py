"""Changes that do nothing, and gains of three standard deviations, on a measure with seeded noise."""

import random
from statistics import fmean

from benchmarks.bench import AMPLE
from benchmarks.rows import Row
from tests.noise import NoisyCommand, compared, normal, skewed, with_outliers

START = 1_000
CONDITIONS = {
    "normal noise": {},
    "skewed noise": {"noise": skewed},
    "one sample in 20 is an outlier of 30 deviations": {"noise": with_outliers},
    "each sample is 0.3 deviations slower than the last": {"drift": 0.3},
}


def share(what, kept, target="", met=None):
    return Row(what, f"{fmean(kept):.1%} ({sum(kept):,} of {len(kept):,})", target, met)


def kept_rows(where, no_ops, gains):
    yield share(f"{where}: no-op changes kept", no_ops, "under 5%", fmean(no_ops) < 0.05)
    yield share(f"{where}: gains of three deviations kept", gains, "over 90%", fmean(gains) > 0.9)


def whole_run(bench, iterations):
    """Every third iteration gains, and the others add a comment."""
    machine, dice = bench.machine(), random.Random(1)
    command = NoisyCommand(machine.path / "noise", [normal(dice) for _ in range(100 * iterations)])
    machine.project(
        {"level": f"{START}\n"},
        agent='echo "# $TREADLE_ITERATION" >> notes\n'
        "if ((TREADLE_ITERATION % 3 == 0)); then echo $(($(cat level) - 3)) > level; fi",
        checks=["false"],
        progress={"run": command.run, "noise": "auto"},
        on_regression="revert",
        sandbox=command.sandbox,
        stagnation=iterations + 1,
        budget=AMPLE | {"max_iterations": iterations},
    )
    result = machine.start_run().finish(1_800)
    gain = result.halted("iteration_cap", 3)["gain"]["difference"]
    on_the_branch = {int(number) for number in machine.delivered("notes").split()[1::2]}
    no_ops, gains = (
        [number in on_the_branch for number in range(1, iterations + 1) if (number % 3 == 0) == gains]
        for gains in (False, True)
    )
    yield from kept_rows("a whole run", no_ops, gains)
    yield Row(
        "the same: the gain reported, and the true one",
        f"{gain['estimate']:.1f} ({gain['low']:.1f} to {gain['high']:.1f}), "
        f"and {START - int(machine.delivered('level'))}",
    )
    yield Row("the same: runs of the command", f"{len(command.levels) / iterations:.0f} an iteration")


def measure(bench):
    yield from whole_run(bench, bench.size(60, quick=3))
    dice, draws = random.Random(2), bench.size(5_000, quick=100)

    def kept(gain, **condition):
        return [compared(dice, gain, **condition).verdict == "better" for _ in range(draws)]

    for name, condition in CONDITIONS.items():
        yield from kept_rows(f"the rule, {name}", kept(0, **condition), kept(3, **condition))
    for gain, words in ((2, "two deviations"), (1, "one deviation")):
        yield share(f"the rule, normal noise: gains of {words} kept", kept(gain))
