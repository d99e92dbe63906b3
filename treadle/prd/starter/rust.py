"""Rust: cargo, with a report where cargo-nextest is installed."""

import shutil

from treadle.prd.starter.project import Check, Place, Project

# nextest takes the report's path from a file only.
_NEXTEST = """\
echo "profile.default.junit.path = '{report}'" > "$TMPDIR/nextest.toml"
cargo nextest run --workspace --no-fail-fast --tool-config-file "treadle:$TMPDIR/nextest.toml\""""


def detect(place: Place) -> Project | None:
    """cargo finds a member's workspace by itself. All of that is checked, since members use each other."""
    if not (place.folder / "Cargo.toml").is_file():
        return None
    notes: tuple[str, ...] = ()
    if shutil.which("cargo-nextest"):
        # A relative path leads into `target`, which lies at the workspace's root.
        may_be_member = any((folder / "Cargo.toml").is_file() for folder in place.upwards[1:])
        command = _NEXTEST.format(report="$PWD/junit.xml" if may_be_member else "junit.xml")
        doctests = "\ncargo test --workspace --doc" if (place.folder / "src/lib.rs").is_file() else ""
        report = "junit.xml" if may_be_member else "target/nextest/default/junit.xml"
        tests = Check("tests", command + doctests, report)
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
