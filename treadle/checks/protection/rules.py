"""Which files judge the work, so that an agent may not change them."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pathspec import GitIgnoreSpec

from treadle.checks.protection.partial_files import Key
from treadle.protocol.memory import MEMORY_FILE

CI = (
    *("/.github/workflows", "/.github/actions", "/.gitlab-ci.yml", "/.gitlab/ci", "/.circleci", "/.ci"),
    *("/.buildkite", "/.travis.yml", "/.drone.yml", "/.woodpecker*", "/.forgejo/workflows", "Jenkinsfile"),
    *("/.gitea/workflows", "/azure-pipelines.yml", "/bitbucket-pipelines.yml", "/appveyor.yml"),
    "/treadle.yaml",
)
# What would run in place of a runner, or before it. `.venv/bin` and `node_modules/.bin` lead PATH.
SHADOWS = (
    *("/.venv", "/node_modules", "pytest.py", "pytest.pyc", "/pytest", "/src/pytest", "_pytest", "/pluggy"),
    *("/pluggy.py", "/unittest.py", "/unittest.pyc", "/unittest/__init__.*", "/doctest.py"),
    *("/src/pluggy", "/src/pluggy.py", "/src/unittest.py", "/src/unittest/__init__.*", "/src/doctest.py"),
)
START_UP = (
    *("sitecustomize", "sitecustomize.*", "usercustomize", "usercustomize.*", "/*.pth", "/src/*.pth"),
    *("*.dist-info", "/*.egg-info/entry_points.txt"),
)
RUNNER_SETTINGS = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc"),
    *(
        "jest.config.*",
        "jest.setup.*",
        "vitest.config.*",
        "vitest.workspace.*",
        "vitest.setup.*",
        ".mocharc*",
    ),
    *("ava.config.*", "playwright.config.*", "cypress.config.*", "karma.conf.*", "node.config.json"),
    *(".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", ".rspec", "phpunit.xml", "phpunit.xml.dist"),
    *("**/.cargo/config", "**/.cargo/config.toml", "**/.config/nextest.toml"),
)
_COMMANDS = ("pytest", "py.test", "python", "python3", "node", "npm", "make", "bash", "sh")
PLUGIN_PARTS: Mapping[str, Sequence[Key]] = {
    "pyproject.toml": (
        ("project", "entry-points", "pytest11"),
        ("tool", "poetry", "plugins", "pytest11"),
        *(("project", table, name) for table in ("scripts", "gui-scripts") for name in _COMMANDS),
        *(("tool", "poetry", "scripts", name) for name in _COMMANDS),
    ),
    "setup.cfg": (("options.entry_points", "pytest11"),),
}
RUNNER_PARTS: Mapping[str, Sequence[Key]] = {
    "pyproject.toml": (("tool", "pytest"),),
    "setup.cfg": (("tool:pytest",),),
    "tox.ini": (("pytest",),),
    "package.json": (("jest",), ("mocha",), ("ava",)),
    "Cargo.toml": (("package", "autotests"), ("lib", "test"), ("lib", "harness"), ("test",)),
}

_TEST_FOLDER = re.compile(r"(?:^|/)(?:[Tt]ests?|__tests__|e2e|cypress)(?:/|$)")
_TEST_DATA = re.compile(r"(?:^|/)(?:testdata|__snapshots__|__mocks__|spec/support)/|\.(?:snap|ambr|golden)$")
_TEST_NAME = re.compile(
    r"""test_.*\.(?:py|sh|rb|c|cc|cpp) | .*_test\.(?:py|sh|go|rb|exs|dart|c|cc|cpp|[cm]?[jt]s)
      | tests\.py | tests?\.(?:sh|rs|[cm]?[jt]s)
      | (?:test-.*|.*[.-]test|.*\.(?:(?:e2e|int|integration|unit)-)?spec)\.[cm]?[jt]sx?
      | .*_spec\.rb | (?:spec|rails)_helper\.rb | .*Tests?\.(?:java|kt|cs|php|swift|scala) | .*\.bats""",
    re.VERBOSE,
)
# Elsewhere these are as likely the product's: a model named Test, an OpenAPI specification.
_TEST_BY_PLACE = re.compile(r"test\.py|(?:(?:.*/)?specs?/.*|[^/]*)-spec\.[cm]?[jt]sx?")
_JVM_PRODUCT = re.compile(r"(?:^|/)src/main/(?:java|kotlin|scala|groovy|resources)/.*")
# A package's own `test` module, and a web page at /tests.
_PRODUCT_FOLDER = re.compile(
    r"(.+/test/).*\.py|((?:.*/)?(?:pages|app|routes)/(?:.*/)?tests?/).*\.(?:[jt]sx|vue|svelte)"
)
_SET_UP = re.compile(
    r"""__init__\.py | __main__\.py | (?:\w+_)?settings\.py | run_?tests?\.\w+ | \w+_helper\.(?:rb|exs)
      | (?i:(?:global|tests?)?[._-]?(?:setup|teardown|bootstrap)(?:[._-]?(?:tests?|files?|env))?)\.\w+
      | .*\.config\.[cm]?[jt]s | mocha\.opts | tsconfig.*\.json""",
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(r"\..*|__init__\.py|conftest\.py|README.*")
_DEPENDENCIES = re.compile(r"requirements.*\.(?:txt|in)")
# In an ordinary file, these do the work of a conftest.py.
HOOK_WORDS = "pytest11|TestMain|pytest_plugins"
_HOOKS = {
    "setup.py": re.compile(rb"pytest11.*"),
    "_test.go": re.compile(rb"func\s+TestMain\b"),
    ".py": re.compile(
        rb"""\bpytest_plugins\b(?!\s*=\s*[\[(]?["']pytester["'],?[\])]?\s*$).*""", re.MULTILINE
    ),
}


def is_test(path: str) -> bool:
    """A test, or what supports one: a helper, a fixture, a snapshot."""
    path = _JVM_PRODUCT.sub("/", path)
    name = posixpath.basename(path)
    named = _TEST_NAME.fullmatch(name) or _TEST_BY_PLACE.fullmatch(path)
    found = named or _TEST_FOLDER.search(path) or _TEST_DATA.search(path)
    return bool(found) and not _DEPENDENCIES.fullmatch(name)


def is_test_module(path: str) -> bool:
    """Its name says that it holds tests."""
    name = posixpath.basename(path)
    is_rust = re.search(r"(?:^|/)tests/[^/]+\.rs$", path)
    return bool(_TEST_NAME.fullmatch(name) or _TEST_BY_PLACE.fullmatch(path) or is_rust)


def steers_a_runner(path: str) -> bool:
    """Of a file among the tests."""
    name = posixpath.basename(path)
    return bool(_SET_UP.fullmatch(name)) and not re.search(r"^test_|[._](?:test|spec)\.", name)


def tests_among(paths: Collection[str]) -> set[str]:
    """As `is_test`, less the product's folders that are only named like a test folder and hold no test."""
    tests = set(filter(is_test, paths))
    suspects: dict[str, list[str]] = {}
    for path in tests:
        if match := _PRODUCT_FOLDER.fullmatch(path):
            parent = posixpath.dirname((folder := match[1] or match[2])[:-1])
            if (match[2] or f"{parent}/__init__.py" in paths) and not is_test(f"{parent}/"):
                suspects.setdefault(folder, []).append(path)
    telling = [path for path in tests if suspects and _gives_tests_away(posixpath.basename(path))]
    for folder, files in suspects.items():
        if not any(path.startswith(folder) for path in telling):
            tests.difference_update(files)
    return tests


def _gives_tests_away(name: str) -> bool:
    return name in ("conftest.py", "test.py") or bool(_TEST_NAME.fullmatch(name))


def is_placeholder(path: str) -> bool:
    """Such a file alone does not make a project one that has tests."""
    return bool(_PLACEHOLDER.fullmatch(posixpath.basename(path)))


def adds_hook(path: str, old: bytes, new: bytes) -> bool:
    hook = next(pattern for ending, pattern in _HOOKS.items() if path.endswith(ending))
    return not set(hook.findall(new)) <= set(hook.findall(old))


def leads_outside(link: str, target: str) -> bool:
    reached = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
    return reached.split("/")[0] in ("", "..", ".git")


@dataclass(frozen=True)
class Rules:
    """The protection of one run, worked out from its PRD and its base commit."""

    own: Sequence[str] = ()
    """The PRD's `protected`, which overrules all the rest."""
    files: frozenset[str] = frozenset()
    """Exact paths. Most exist at the start; one that does not may not be made."""
    tests: frozenset[str] = frozenset()
    """Those of `files` that are tests or their data, and neither a check's script nor a runner's settings."""
    patterns: Sequence[str] = ()
    """They hold for new files too."""
    parts: Mapping[str, Sequence[Key]] = field(default_factory=dict)
    """By a file's name, or by its path with a leading slash."""
    has_tests: bool = False
    modules: frozenset[str] = frozenset()
    """The project's top-level Python modules."""
    import_roots: frozenset[str] = frozenset()
    """Folders of tests that pytest puts first on `sys.path`, where a new file would hide such a module."""

    def protects(self, path: str) -> bool:
        chosen = path == MEMORY_FILE or self._own.check_file(path).include
        if chosen is not None:
            return chosen
        return path in self.files or bool(self._patterns.search(path)) or self._hides_a_module(path)

    def is_frozen_test(self, path: str) -> bool:
        """It may be added to, or changed by asking. What the PRD itself protects may not."""
        return (
            path in self.tests
            and self._own.check_file(path).include is None
            and not (self._patterns.search(path) or self.parts_of(path) or steers_a_runner(path))
        )

    def is_fixed(self, path: str) -> bool:
        """Protected even from additions, and not by the PRD's own patterns."""
        is_own = self._own.check_file(path).include is not None
        return not is_own and self.protects(path) and not self.is_frozen_test(path)

    def protected_part(self, path: str) -> str:
        """In words, for a file that is otherwise free to change."""
        if not (keys := self.parts_of(path)) or self.protects(path) or self.releases(path):
            return ""
        scripts = ", ".join(key[1] for key in keys if key[0] == "scripts")
        return f"the scripts {scripts}" if scripts else "what steers the tests"

    def releases(self, path: str) -> bool:
        return self._own.check_file(path).include is False and path != MEMORY_FILE

    def parts_of(self, path: str) -> list[Key]:
        return [*self.parts.get(posixpath.basename(path), ()), *self.parts.get(f"/{path}", ())]

    def may_hold_hook(self, path: str) -> bool:
        could = path.endswith((".py", "_test.go")) and (
            is_test(path) or posixpath.basename(path) == "setup.py"
        )
        return self.has_tests and could

    def _hides_a_module(self, path: str) -> bool:
        module = re.sub(r"(?:/__init__)?\.(?:py|pyc|so)$", "", path)
        folder, name = posixpath.split(module)
        hides_the_product = folder in self.import_roots and name in self.modules
        return module != path and (hides_the_product or f"{module}.py" in self.files)

    @cached_property
    def _own(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.own)

    @cached_property
    def _patterns(self) -> re.Pattern[str]:
        # None of them is a negation, so one expression does for all, several times as fast.
        each = (
            pattern.regex.pattern
            for pattern in GitIgnoreSpec.from_lines(self.patterns).patterns
            if pattern.regex
        )
        return re.compile(re.sub(r"\(\?P<\w+>", "(?:", "|".join(each)) or "(?!)")
