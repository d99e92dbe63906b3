"""Rust: cargo, with a report where cargo-nextest is installed."""

import shutil
from pathlib import Path

from treadle.prd.starter.project import Check, Project

# nextest takes the report's path from a file only.
_NEXTEST = """\
echo 'profile.default.junit.path = "junit.xml"' > "$TMPDIR/nextest.toml"
cargo nextest run --workspace --no-fail-fast --tool-config-file "treadle:$TMPDIR/nextest.toml\""""


def detect(root: Path) -> Project | None:
    if not (root / "Cargo.toml").is_file():
        return None
    notes: tuple[str, ...] = ()
    if shutil.which("cargo-nextest"):
        doctests = "\ncargo test --workspace --doc" if (root / "src/lib.rs").is_file() else ""
        tests = Check("tests", _NEXTEST + doctests, "target/nextest/default/junit.xml")
    else:
        tests = Check("tests", "cargo test --workspace --no-fail-fast")
        notes = (
            "With cargo-nextest installed, `init` sets up a report, so that treadle can count the tests.",
        )
    checks = (
        tests,
        Check("types", "cargo check --workspace --all-targets"),
        Check("lint", "cargo clippy --workspace --all-targets -- -D warnings"),
        Check("build", "cargo build --workspace"),
    )
    return Project("Rust", ("cargo fetch",), checks, ("cargo",), notes)
