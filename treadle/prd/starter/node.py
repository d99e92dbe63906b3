"""Node: npm, pnpm, yarn or bun, with a report from Node's own runner, vitest or jest-junit."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from treadle.prd.starter.project import Check, Place, Project, Purpose, settings_of, unreadable
from treadle.prd.starter.workspaces import members_of, workspace_of

_REPORT = "junit.xml"
_CLIENT_FILES = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}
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
_WATCH = re.compile(r" (--watch(?:All|-all)?)(?:=true)?(?!\S| false)")
_JEST = re.compile(r"\bjest\b|\b(?:react-scripts|craco|react-app-rewired) test\b")
_ALIAS = re.compile(r"(?:npm|pnpm|yarn|bun)(?: run)? ([\w:.-]+)")
_EVERY_MEMBER = re.compile(r"(?:npm|pnpm|yarn)\b[^&;|]* (?:-r|--recursive|--?ws|-*workspaces)\b[^&;|]*")
_MOST_MEMBERS = 30


@dataclass(frozen=True)
class _Package:
    scripts: dict[str, str]
    dependencies: set[str]
    manager: str
    workspaces: list[object]

    @classmethod
    def at(cls, folder: Path) -> "_Package":
        manifest = settings_of(folder / "package.json")
        try:
            listed = manifest.get("workspaces") or ()
            return cls(
                {name: str(script) for name, script in dict(manifest.get("scripts") or {}).items()},
                {*(manifest.get("dependencies") or ()), *(manifest.get("devDependencies") or ())},
                str(manifest.get("packageManager")).partition("@")[0],
                list(listed.get("packages") or () if isinstance(listed, dict) else listed),
            )
        except (ValueError, TypeError) as error:
            raise unreadable(folder / "package.json", error) from None

    @property
    def test_script(self) -> str:
        """`npm init` leaves one that only fails."""
        script = self.scripts.get("test", "")
        return "" if "no test specified" in script else script


def detect(place: Place) -> Project | None:
    folder = place.folder
    if not ((folder / "package.json").is_file() or (folder / "pnpm-workspace.yaml").is_file()):
        return None
    top = workspace_of(place, _members)
    package, shared = _Package.at(folder), _Package.at(top)
    client = shared.manager
    if client not in _INSTALL:
        client = next((client for name, client in _CLIENT_FILES.items() if (top / name).is_file()), "npm")

    checks = _tests_of_members(place, client, package) or [_tests(client, package, shared)]
    for purpose, names in _SCRIPTS.items():
        if name := next((name for name in names if name in package.scripts), None):
            checks.append(Check(purpose, f"{client} run {name}"))
        elif purpose == "types" and (folder / "tsconfig.json").is_file():
            checks.append(Check(purpose, "tsc --noEmit"))
    return Project("Node", (place.run_in(top, _INSTALL[client]),), tuple(checks), (client,))


def _members(top: Path) -> list[Path]:
    of_pnpm = settings_of(top / "pnpm-workspace.yaml").get("packages")
    return members_of(
        top, of_pnpm if isinstance(of_pnpm, list) else _Package.at(top).workspaces, "package.json"
    )


def _tests_of_members(place: Place, client: str, shared: _Package) -> list[Check]:
    """At a workspace's root, a check for each member: so each has a report, and its script is protected."""
    if shared.test_script and not _EVERY_MEMBER.fullmatch(shared.test_script):
        return []
    checks = []
    for folder in _members(place.folder):
        if (package := _Package.at(folder)).test_script:
            check, name = _tests(client, package, shared), folder.relative_to(place.folder).as_posix()
            report = check.junit and f"{name}/{check.junit}"
            checks.append(replace(check, run=place.run_in(folder, check.run), junit=report, member=name))
    if len(checks) > _MOST_MEMBERS and shared.test_script:
        return []
    return checks


def _tests(client: str, package: _Package, shared: _Package) -> Check:
    name, script, installed = "test", package.test_script, package.dependencies | shared.dependencies
    # Options would stop at a script that only runs another.
    if (alias := _ALIAS.fullmatch(script)) and alias[1] in package.scripts:
        name, script = alias[1], package.scripts[alias[1]]
    # `pnpm test` takes options for its own, and `bun test` is bun's runner.
    command = f"{client} test" if name == "test" and client in ("npm", "yarn") else f"{client} run {name}"
    with_options = f"{command} --" if client == "npm" else command
    if not script:
        runners = [name for name in ("vitest", "jest", "mocha") if name in installed]
        script = command = with_options = runners[0] if runners else "node --test"
    last, watching = re.split(r"&&|;|\|", script)[-1], _WATCH.findall(script)
    options, report = [], None
    if re.search(r"\bvitest\b", last):
        options = [] if "--run" in last.split() else ["--run"]
        if "reporter" not in script:
            options += ["--reporter=default", "--reporter=junit", f"--outputFile.junit={_REPORT}"]
            report = _REPORT
    elif _JEST.search(last):
        options = [f"{flag}=false" for flag in watching]
        if "jest-junit" in installed and "reporter" not in script:
            options += ["--reporters=default", "--reporters=jest-junit"]
            report = _REPORT
    elif watching:
        # No option turns the others' watching off, so the script's own words run without it.
        command = f"PATH=$PWD/node_modules/.bin:$PATH; {_WATCH.sub('', script)}"
    if options:
        return Check("tests", " ".join([with_options, *options]), report)
    if "reporter" not in script and len(re.findall(r"\b(?:node|tsx)\b[^&;|]* --test(?!\S)", script)) == 1:
        lead = f"export {_NODE_REPORTERS};" if watching else _NODE_REPORTERS
        return Check("tests", f"{lead} {command}", _REPORT)
    return Check("tests", command)
