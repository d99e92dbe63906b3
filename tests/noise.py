"""A noisy measure whose draws are seeded, for the rule alone and for whole runs."""

import shlex

from treadle.core import comparison
from treadle.prd.schema import Progress
from treadle.protocol.gain import Comparison

AUTO = Progress(run="x", noise="auto")
UNCOMPARED = Comparison(commit="new", against="old")


def normal(dice):
    return dice.gauss(0, 1)


def skewed(dice):
    """As timings are. Its standard deviation is 1 too."""
    return dice.expovariate(1) - 1


def with_outliers(dice):
    return normal(dice) + 30 * (dice.random() < 0.05)


def compared(dice, gain, noise=normal, *, level=100, drift=0, edge=0, progress=AUTO):
    """Each sample is `drift` higher than the one before, and the first of a pair is `edge` higher."""
    spread = comparison.spread_of([level + noise(dice) for _ in range(comparison.BASELINE_SAMPLES)])
    pairs = []
    while not (found := comparison.decided(progress, spread, pairs, UNCOMPARED)):
        pair = [level, level - gain]
        for place, side in enumerate(comparison.order_in(len(pairs))):
            pair[side] += noise(dice) + drift * (2 * len(pairs) + place) + edge * (place == 0)
        pairs.append(tuple(pair))
    return found


class NoisyCommand:
    """Prints the number in the file `level`, plus the next of `draws`. A draw of None gives no number."""

    def __init__(self, path, draws):
        path.mkdir()
        self.sandbox = {"write": [str(path)]}
        self._log = path / "log"
        (path / "draws").write_text("".join(f"{draw}\n" for draw in draws))
        log, draws = shlex.quote(str(self._log)), shlex.quote(str(path / "draws"))
        add = """'NR == n { if ($1 == "None") exit 2; print level + $1; exit }'"""
        self.run = f"cat level >> {log}; awk -v n=$(($(wc -l < {log}))) -v level=$(cat level) {add} {draws}"

    @property
    def levels(self):
        """Of each run so far."""
        return [float(level) for level in self._log.read_text().split()]
