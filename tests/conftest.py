"""Every test starts from a cleared environment, a fresh HOME and a dummy key."""

import os

import pytest
from hypothesis import settings

from tests.support import clean_environment
from treadle.workspace.folder import RunFolder

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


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
