import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.demo.support import run_demo
from tests.fakes.messages import FakeMessages, say
from tests.support import FAILING_BUBBLEWRAP, ROOT, git, need_nono, write_files
from treadle.storage.folder import home

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LOCKS = {
    "requirements.lock": PROJECT["dependencies"],
    "requirements-dev.lock": PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"],
}


def pins(lock):
    return set(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / lock).read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that both must hold every file."""
    dist = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", dist, ROOT], check=True)
    return next(dist.glob("*.whl"))


@pytest.mark.parametrize("lock", LOCKS)
def test_the_lock_file_satisfies_pyproject(lock):
    pinned = dict(pins(lock))
    for wanted in map(Requirement, LOCKS[lock]):
        version = pinned.get(canonicalize_name(wanted.name))
        assert version and version in wanted.specifier, f"{wanted} is not locked: type `make lock`"


@pytest.mark.parametrize("lock", LOCKS)
def test_the_lock_file_holds_versions_and_hashes_and_no_address(lock):
    text = (ROOT / lock).read_text()
    entries = [line for line in text.replace("\\\n", "").splitlines() if not line.lstrip().startswith("#")]

    assert "://" not in text
    assert [entry for entry in entries if not re.match(r"[\w.-]+==.*--hash=sha256:", entry)] == []


def test_tests_run_on_the_versions_that_users_get():
    assert pins("requirements.lock") <= pins("requirements-dev.lock")


def test_the_wheel_holds_the_whole_package_and_claims_one_name(wheel):
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    source = [path for path in (ROOT / "treadle").rglob("*") if "__pycache__" not in path.parts]

    assert packed == {path.relative_to(ROOT).as_posix() for path in source if path.is_file()}


@pytest.fixture
def installed(wheel, tmp_path):
    prefix = tmp_path / "an environment"
    venv.create(prefix, symlinks=True)
    python = prefix / "bin" / "python"
    install = ["install", "--no-deps", "--no-index", wheel]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    # Borrows the dependencies. The editable install among them is a .pth file, which stays unread.
    next(prefix.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    where = subprocess.check_output([python, "-c", "import treadle; print(treadle.__file__)"], cwd=tmp_path)
    assert Path(where.decode().strip()).is_relative_to(prefix)
    return prefix / "bin" / "treadle"


def test_the_demo_is_accepted_from_the_wheel_without_bubblewrap_and_leaves_a_key_unused(
    installed, tmp_path, monkeypatch
):
    need_nono()
    write_files(tmp_path / "failing", FAILING_BUBBLEWRAP)
    monkeypatch.setenv("PATH", f"{tmp_path / 'failing'}:{os.environ['PATH']}")
    with FakeMessages(lambda request: say("Nobody asked.")) as fake:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url)
        done = run_demo(installed, cwd=tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
    assert not fake.requests
    assert re.search("The sandbox is (Landlock|Seatbelt)", done.stdout + done.stderr)
    (repository,) = (home() / "demos").iterdir()
    branch = git(repository, "branch", "--list", "treadle/*")
    assert git(repository, "rev-list", "--count", f"main..{branch}") == "4"
    assert git(repository, "diff", "--name-only", "main", branch) == "invoice.py"
    assert "no model" in done.stdout
    assert branch in done.stdout and "treadle dashboard" in done.stdout
    assert re.search(r"http://127\.0\.0\.1:\d+", done.stdout)
    suggested_command = done.stdout.splitlines()[-1]
    assert "price * quantity" in subprocess.check_output(suggested_command, shell=True, text=True)


def test_no_pattern_repeats_a_group_possessively():
    """Debian 12's Python 3.11.2 keeps what a failed last try at the group took. An atomic group is safe."""
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")
    assert [path.name for path in ROOT.glob("treadle/**/*.py") if possessive.search(path.read_text())] == []
