"""The benchmarks still run. What they measure is not judged here."""

import importlib
import os
import subprocess
import sys

import psutil

from benchmarks.__main__ import NAMES
from tests.support import ROOT, need


def test_a_benchmark_prints_its_row_and_leaves_nothing_behind(tmp_path):
    need("temporal")
    assert all(callable(importlib.import_module(f"benchmarks.{name}").measure) for name in NAMES)
    command = [sys.executable, "-m", "benchmarks", "cache", "--quick"]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    [row] = result.stdout.splitlines()[2:]
    assert row.startswith("| input read from cache") and row.endswith("% | met |")
    assert not list(tmp_path.glob("treadle-cache-*"))
    assert not [p for p in psutil.process_iter(["cwd"]) if str(tmp_path) in (p.info["cwd"] or "")]
