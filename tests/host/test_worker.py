import resource

import pytest

from treadle.host.worker import allow_enough_open_files


@pytest.mark.parametrize(("given", "wanted"), [(256, 1024), (2048, 2048)])
def test_a_worker_may_open_as_many_files_as_on_linux(given, wanted):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (given, before[1]))
    try:
        allow_enough_open_files()
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == (wanted, before[1])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
