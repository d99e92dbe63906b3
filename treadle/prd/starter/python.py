"""Python: uv, or a virtual environment and pip. The copy's `.venv/bin` comes first on PATH."""

import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from treadle.prd.starter.project import Check, Place, Project, settings_of, text_of
from treadle.prd.starter.workspaces import members_of, workspace_of

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "pytest.ini", "tox.ini")
_LOOSE_TESTS = ("test_*.py", "*_test.py", "test*/test*.py", "test*/*_test.py", "test*/*/test_*.py")
_FOR_TESTS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = re.compile(
    r"requirements(?:[-_/](?:base|dev|tests?|testing))?\.txt|(?:dev|test)[-_]requirements\.txt|tests/requirements\.txt"
)
_PIP, _UV_PIP = ".venv/bin/python -m pip install -q", "uv pip install -q"


def detect(place: Place) -> Project | None:
    folder = place.folder
    if not (has_tests(folder) or any(any(folder.glob(pattern)) for pattern in _MANIFESTS)):
        return None
    pyproject, top = settings_of(folder / "pyproject.toml"), workspace_of(place, _members)
    tools, install = pyproject.get("tool", {}), installer(place)
    if _uses_uv(place):
        setup = [place.run_in(top, _sync(top, pyproject)), f"{install} pytest"]
    elif shutil.which("uv"):
        setup = ["uv venv -q --allow-existing .venv", f"{install} {_to_install(folder, pyproject)}"]
    else:
        fetch_uv = [f"{_PIP} uv"] if install == _UV_PIP else []
        setup = ["python3 -m venv .venv", *fetch_uv, f"{install} {_to_install(folder, pyproject)}"]

    has_src = (folder / "src").is_dir()
    on_path = "PYTHONPATH=src " if has_src and not _is_package(folder, pyproject) else ""
    checks = [Check("tests", f"{on_path}python -m pytest -q")]
    # Members of a workspace have test modules of the same name, which one pytest cannot load together.
    if members := [member for member in _members(folder) if has_tests(member)]:
        checks = [Check("tests", f"{checks[0].run} {path.name}") for path in folder.glob("test*/")][:1]
        for member in members:
            name = member.relative_to(folder).as_posix()
            checks.append(Check("tests", place.run_in(member, "python -m pytest -q"), member=name))
    if "mypy" in tools or any(folder.glob("*mypy.ini")) or "[mypy]" in text_of(folder / "setup.cfg"):
        names_targets = {"files", "packages", "modules"} & set(tools.get("mypy", {}))
        target = "" if names_targets else " src" if has_src else " ."
        checks.append(Check("types", f"mypy{target}", setup=f"{install} mypy"))
    elif "pyright" in tools or (folder / "pyrightconfig.json").is_file():
        checks.append(Check("types", "pyright", setup=f"{install} 'pyright[nodejs]'"))
    if "ruff" in tools or any(folder.glob("*ruff.toml")):
        checks.append(Check("lint", "ruff check --no-fix .", setup=f"{install} ruff"))
    return Project(
        "Python", tuple(setup), tuple(checks), ("uv" if _uses_uv(place) or shutil.which("uv") else "python3",)
    )


def has_tests(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _LOOSE_TESTS)


def installer(place: Place) -> str:
    """pip cannot be trusted to know dependency groups, and never reads a project that is no package."""
    pyproject = settings_of(place.folder / "pyproject.toml")
    needs_uv = _groups(pyproject) or ("project" in pyproject and not _is_package(place.folder, pyproject))
    return _UV_PIP if needs_uv or _uses_uv(place) or shutil.which("uv") else _PIP


def _uses_uv(place: Place) -> bool:
    top = workspace_of(place, _members)
    pyproject = settings_of(top / "pyproject.toml")
    configured = "uv" in pyproject.get("tool", {}) and "project" in pyproject
    return configured or (top / "uv.lock").is_file() or bool(_members(top))


def _members(top: Path) -> list[Path]:
    workspace = settings_of(top / "pyproject.toml").get("tool", {}).get("uv", {}).get("workspace", {})
    patterns = [*workspace.get("members", ()), *(f"!{pattern}" for pattern in workspace.get("exclude", ()))]
    return members_of(top, patterns, "pyproject.toml")


def _sync(top: Path, pyproject: dict[str, Any]) -> str:
    members = _members(top)
    every = [pyproject, *(settings_of(folder / "pyproject.toml") for folder in (top, *members))]
    options = [f"--extra {name}" for one in every for name in _extras(one)]
    options += [f"--group {name}" for one in every for name in _groups(one) if name != "dev"]
    return " ".join(["uv sync -q", *dict.fromkeys(options), *(["--all-packages"] if members else [])])


def _to_install(root: Path, pyproject: dict[str, Any]) -> str:
    wanted: list[str] = []
    extras = _extras(pyproject)
    if _is_package(root, pyproject):
        legacy = text_of(root / "setup.py") + text_of(root / "setup.cfg")
        extras += re.findall(r"""(?m)(?:["']|^)(tests?|testing|dev)(?:["']\s*:\s*\[| *=)""", legacy)
        wanted += ["-e", f".[{','.join(dict.fromkeys(extras))}]" if extras else "."]
    elif "project" in pyproject:
        wanted += ["-r", "pyproject.toml", *(f"--extra={name}" for name in extras)]
    for path in sorted({*root.glob("*.txt"), *root.glob("requirements/*.txt"), *root.glob("tests/*.txt")}):
        if _REQUIREMENTS.fullmatch(name := path.relative_to(root).as_posix()):
            wanted += ["-r", name]
    wanted += [f"--group={name}" for name in _groups(pyproject)]
    poetry = pyproject.get("tool", {}).get("poetry", {})
    if poetry.get("package-mode") is False:
        wanted += [name for name in poetry.get("dependencies", {}) if name != "python"]
    wanted += poetry.get("dev-dependencies", {})
    for name in _FOR_TESTS:
        wanted += poetry.get("group", {}).get(name, {}).get("dependencies", {})
    return shlex.join(wanted if "pytest" in wanted else [*wanted, "pytest"])


def _extras(pyproject: dict[str, Any]) -> list[str]:
    return [
        name for name in _FOR_TESTS if name in pyproject.get("project", {}).get("optional-dependencies", {})
    ]


def _groups(pyproject: dict[str, Any]) -> list[str]:
    return [name for name in _FOR_TESTS if name in pyproject.get("dependency-groups", {})]


def _is_package(root: Path, pyproject: dict[str, Any]) -> bool:
    tools = pyproject.get("tool", {})
    if tools.get("poetry", {}).get("package-mode") is False or tools.get("uv", {}).get("package") is False:
        return False
    return "build-system" in pyproject or (root / "setup.py").is_file()
