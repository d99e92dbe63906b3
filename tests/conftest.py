"""Every test starts from a cleared environment, a fresh HOME and a dummy key."""

import gc
import os
import subprocess
from contextlib import closing

import pytest

from tests.e2e.fork_server import ForkServer
from tests.e2e.harness import Treadle
from tests.offline import placed
from tests.seeding import draw_the_same_examples_everywhere
from tests.support import clean_environment, need
from treadle.storage.folder import RunFolder

draw_the_same_examples_everywhere()
gc.set_threshold(50_000)  # as the command does


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since a whole run spends a good part of its time waiting."""
    return (yield) + 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """A long test that started last would leave the other workers idle."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)
    items[:] = map(placed, items)


def pytest_collection_finish():
    """No later collection need look through all that the imports made."""
    gc.freeze()


@pytest.fixture(autouse=True)
def environment(tmp_path_factory, monkeypatch):
    wanted = clean_environment(tmp_path_factory.mktemp("user"))
    for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in wanted.items():
        monkeypatch.setenv(name, value)
    return wanted


@pytest.fixture
def folder(environment):
    run = RunFolder.of("test-run")
    run.create()
    return run


@pytest.fixture
def deep():
    """Marks a folder for removal afterwards: pytest's own clean-up would fail on its depth."""
    paths = []
    yield lambda path: paths.append(path) or path
    subprocess.run(["rm", "-rf", *paths], check=True)


@pytest.fixture(scope="session")
def forks(tmp_path_factory):
    with closing(ForkServer(clean_environment(tmp_path_factory.mktemp("forks")))) as server:
        yield server


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory, forks):
    need("temporal")
    path = tmp_path_factory.mktemp("server")
    with closing(Treadle(path, clean_environment(path), forks)) as owner:
        assert owner("server", "start").code == 0
        yield owner.json("server", "status")["address"]


@pytest.fixture
def treadle(tmp_path, environment, shared_server, forks):
    """On a server that other tests use too, which saves starting one."""
    with closing(Treadle(tmp_path, environment | {"TEMPORAL_ADDRESS": shared_server}, forks)) as harness:
        yield harness


@pytest.fixture
def treadle_alone(tmp_path, environment, forks):
    """On its own embedded server: for `list`, `kill --all`, standing workers and server crashes."""
    need("temporal")
    with closing(Treadle(tmp_path, environment, forks)) as harness:
        yield harness
