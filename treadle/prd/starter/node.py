"""Node: npm, pnpm, yarn or bun, with a report from Node's own runner, vitest or jest-junit."""

import json
import re
from pathlib import Path

from treadle.prd.starter.project import Check, Project, Purpose, text_of, unreadable

_REPORT = "junit.xml"
_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_INSTALL = {
    "npm": "npm install --no-audit --no-fund",
    "pnpm": "pnpm install --no-frozen-lockfile",
    "yarn": "yarn install",
    "bun": "bun install",
}
_SCRIPTS: dict[Purpose, tuple[str, ...]] = {
    "types": ("typecheck", "type-check", "check-types", "check:types", "types", "tsc"),
    "lint": ("lint",),
    "build": ("build",),
}
# Node ignores options that come after the test files, so these go through the environment.
_NODE_REPORTERS = (
    "NODE_OPTIONS='--test-reporter=spec --test-reporter-destination=stdout "
    f"--test-reporter=junit --test-reporter-destination={_REPORT}'"
)


def detect(root: Path) -> Project | None:
    path = root / "package.json"
    if not path.is_file():
        return None
    try:
        manifest = dict(json.loads(text_of(path)))
        scripts = {name: str(script) for name, script in dict(manifest.get("scripts") or {}).items()}
        packages = {*(manifest.get("dependencies") or ()), *(manifest.get("devDependencies") or ())}
    except (ValueError, TypeError) as error:
        raise unreadable(path, error) from None
    client = str(manifest.get("packageManager")).partition("@")[0]
    if client not in _INSTALL:
        client = next((client for name, client in _LOCK_FILES.items() if (root / name).is_file()), "npm")

    checks = [_tests(client, scripts.get("test", ""), packages)]
    for purpose, names in _SCRIPTS.items():
        if name := next((name for name in names if name in scripts), None):
            checks.append(Check(purpose, f"{client} run {name}"))
        elif purpose == "types" and (root / "tsconfig.json").is_file():
            checks.append(Check(purpose, "tsc --noEmit"))
    return Project("Node", (_INSTALL[client],), tuple(checks), (client,))


def _tests(client: str, script: str, packages: set[str]) -> Check:
    command = "bun run test" if client == "bun" else f"{client} test"
    with_options = f"{command} --" if client == "npm" else command
    # `npm init` leaves a script that only fails.
    if not script or "no test specified" in script:
        runners = [name for name in ("vitest", "jest", "mocha") if name in packages]
        script = command = with_options = runners[0] if runners else "node --test"
    last = re.split(r"&&|;|\|", script)[-1]
    if "reporter" in script:
        return Check("tests", command)
    if re.search(r"\bvitest\b", last):
        options = f"--run --reporter=default --reporter=junit --outputFile.junit={_REPORT}"
        return Check("tests", f"{with_options} {options}", _REPORT)
    if re.search(r"\bjest\b", last) and "jest-junit" in packages:
        return Check("tests", f"{with_options} --reporters=default --reporters=jest-junit", _REPORT)
    if len(re.findall(r"\b(?:node|tsx)\b[^&;|]* --test(?!\S)", script)) == 1:
        return Check("tests", f"{_NODE_REPORTERS} {command}", _REPORT)
    return Check("tests", command)
