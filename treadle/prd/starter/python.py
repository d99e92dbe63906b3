"""Python: uv, or a virtual environment and pip. The copy's `.venv/bin` comes first on PATH."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path
from typing import Any

from treadle.prd.starter.project import Check, Project, text_of, unreadable

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "pytest.ini", "tox.ini")
_LOOSE_TESTS = ("test_*.py", "*_test.py", "test*/test*.py", "test*/*_test.py", "test*/*/test_*.py")
_FOR_TESTS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = re.compile(
    r"requirements(?:[-_/](?:base|dev|tests?|testing))?\.txt|(?:dev|test)[-_]requirements\.txt|tests/requirements\.txt"
)


def detect(root: Path) -> Project | None:
    if not any(any(root.glob(pattern)) for pattern in (*_MANIFESTS, *_LOOSE_TESTS)):
        return None
    try:
        pyproject = tomllib.loads(text_of(root / "pyproject.toml"))
    except tomllib.TOMLDecodeError as error:
        raise unreadable(root / "pyproject.toml", error) from None
    tools = pyproject.get("tool", {})
    uses_uv = (root / "uv.lock").is_file() or ("uv" in tools and "project" in pyproject)
    has_uv = uses_uv or shutil.which("uv") is not None
    install = "uv pip install -q" if has_uv else ".venv/bin/python -m pip install -q"
    if uses_uv:
        setup = [_sync(pyproject), f"{install} pytest"]
    else:
        create = "uv venv -q --allow-existing .venv" if has_uv else "python3 -m venv .venv"
        setup = [create, f"{install} {shlex.join(_to_install(root, pyproject, has_uv=has_uv))}"]

    has_src = (root / "src").is_dir()
    on_path = "PYTHONPATH=src " if has_src and not _is_package(root, pyproject) else ""
    checks = [Check("tests", f"{on_path}python -m pytest -q")]
    if "mypy" in tools or any(root.glob("*mypy.ini")) or "[mypy]" in text_of(root / "setup.cfg"):
        names_targets = {"files", "packages", "modules"} & set(tools.get("mypy", {}))
        target = "" if names_targets else " src" if has_src else " ."
        checks.append(Check("types", f"mypy{target}", setup=f"{install} mypy"))
    elif "pyright" in tools or (root / "pyrightconfig.json").is_file():
        checks.append(Check("types", "pyright", setup=f"{install} 'pyright[nodejs]'"))
    if "ruff" in tools or any(root.glob("*ruff.toml")):
        checks.append(Check("lint", "ruff check .", setup=f"{install} ruff"))
    return Project("Python", tuple(setup), tuple(checks), ("uv" if has_uv else "python3",))


def _sync(pyproject: dict[str, Any]) -> str:
    groups = [name for name in _FOR_TESTS if name != "dev" and name in pyproject.get("dependency-groups", {})]
    options = [*(f"--extra {name}" for name in _extras(pyproject)), *(f"--group {name}" for name in groups)]
    if "workspace" in pyproject.get("tool", {}).get("uv", {}):
        options.append("--all-packages")
    return " ".join(["uv sync -q", *options])


def _to_install(root: Path, pyproject: dict[str, Any], *, has_uv: bool) -> list[str]:
    wanted: list[str] = []
    extras = _extras(pyproject)
    if _is_package(root, pyproject):
        legacy = text_of(root / "setup.py") + text_of(root / "setup.cfg")
        extras += re.findall(r"""(?m)(?:["']|^)(tests?|testing|dev)(?:["']\s*:\s*\[| *=)""", legacy)
        wanted += ["-e", f".[{','.join(dict.fromkeys(extras))}]" if extras else "."]
    elif "project" in pyproject and has_uv:
        wanted += ["-r", "pyproject.toml", *(f"--extra={name}" for name in extras)]
    elif project := pyproject.get("project"):
        wanted += project.get("dependencies", [])
        wanted += [item for name in extras for item in project["optional-dependencies"][name]]
    for path in sorted({*root.glob("*.txt"), *root.glob("requirements/*.txt"), *root.glob("tests/*.txt")}):
        if _REQUIREMENTS.fullmatch(name := path.relative_to(root).as_posix()):
            wanted += ["-r", name]
    poetry = pyproject.get("tool", {}).get("poetry", {})
    if poetry.get("package-mode") is False:
        wanted += [name for name in poetry.get("dependencies", {}) if name != "python"]
    wanted += poetry.get("dev-dependencies", {})
    for name in _FOR_TESTS:
        wanted += [
            item for item in pyproject.get("dependency-groups", {}).get(name, []) if isinstance(item, str)
        ]
        wanted += poetry.get("group", {}).get(name, {}).get("dependencies", {})
    return wanted if "pytest" in wanted else [*wanted, "pytest"]


def _extras(pyproject: dict[str, Any]) -> list[str]:
    return [
        name for name in _FOR_TESTS if name in pyproject.get("project", {}).get("optional-dependencies", {})
    ]


def _is_package(root: Path, pyproject: dict[str, Any]) -> bool:
    tools = pyproject.get("tool", {})
    if tools.get("poetry", {}).get("package-mode") is False or tools.get("uv", {}).get("package") is False:
        return False
    return "build-system" in pyproject or (root / "setup.py").is_file()
