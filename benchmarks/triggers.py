"""Triggers with duplicates, of each kind: does each start exactly one run?"""

from benchmarks import deliveries


def measure(bench):
    yield from deliveries.measure(bench)
