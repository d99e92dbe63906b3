"""The repository's pre-commit hooks, as a check: treadle's own commits run no hook."""

import re
import shlex
import shutil

from treadle.prd.starter.project import Check, Place, text_of

_SCRIPTS = (".husky/pre-commit", ".githooks/pre-commit")
_LEFTHOOK = ("lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml")
# A copy has nothing staged, so such a hook could not fail.
_STAGED_ONLY = re.compile(r"staged|--cached|pretty-quick")


def detect(place: Place, install: str | None) -> Check | None:
    """`install` is the command that adds a Python package to the copy, if there is one."""
    root = place.root
    if (root / ".pre-commit-config.yaml").is_file():
        fetch = [f"{install} pre-commit"] if install and not shutil.which("pre-commit") else []
        setup = " && ".join([*fetch, "pre-commit install-hooks"])
        return Check("pre-commit", "pre-commit run --all-files --show-diff-on-failure", setup=setup)
    if any(re.search(r"(?m)^pre-commit:", text_of(root / name)) for name in _LEFTHOOK):
        return Check("pre-commit", "lefthook run pre-commit --all-files")
    for name in _SCRIPTS:
        if (script := text_of(root / name)).strip() and not _STAGED_ONLY.search(script):
            # husky runs its hooks under `sh -e`, whatever their first line says.
            command = f"sh -e {shlex.quote(name)}" if "husky" in name else f"./{name}"
            return Check("pre-commit", place.run_in(root, command))
    return None
