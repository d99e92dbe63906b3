import json

import pytest

from treadle.workspace.reach import reach_of

FILES = {
    "gate.sh": '#!/bin/sh\nsource "$(dirname "$0")/lib.sh"\npython app.py > out\n./verify_out.py out\n',
    "lib.sh": "",
    "app.py": "",
    "hello.sh": "",
    "verify_out.py": "",
    "cases/all.py": "",
    "tox.ini": "",
    "api/Makefile": "include rules.mk\n.PHONY: all check\nall: check\nother:\n\t./hello.sh\n",
    "api/rules.mk": "PY ?= python3\ncheck: all\n\t@$(PY) \\\n\t  smoke.py\n",
    "api/smoke.py": "",
    "package.json": json.dumps({"scripts": {"test": "npm run lint && npm test", "lint": "node lint.js"}}),
    "lint.js": "",
}
MAKE = {"api/GNUmakefile", "api/makefile", "api/Makefile", "api/rules.mk", "api/smoke.py"}


async def read(path):
    return FILES[path]


@pytest.mark.parametrize(
    ("command", "judges", "others"),
    [
        ("./gate.sh", {"gate.sh", "lib.sh", "verify_out.py"}, {"app.py"}),
        ("./hello.sh", {"hello.sh"}, set()),
        ("./hello.sh | grep hello", set(), {"hello.sh"}),
        ('test "$(python3 -u app.py)" = 42', set(), {"app.py"}),
        ("uv run pytest cases/all.py::test_one", {"cases/all.py"}, set()),
        ("pytest --doctest-modules app.py", set(), set()),
        ("python -m verify_out", {"verify_out.py"}, set()),
        ("make -C api -j 2", MAKE, set()),
        ("cd api && make check", MAKE, set()),
        ("make test", set(), {"Makefile"}),
        ("tox -e py", {"tox.ini"}, set()),
        ("yarn test", {"lint.js"}, set()),
        ("npm run absent", set(), {"package.json"}),
        ("grep -q x app.py", set(), set()),
    ],
)
async def test_a_commands_judges_are_told_from_the_work_it_runs(command, judges, others):
    reach = await reach_of(command, FILES, read)
    assert (reach.judges, reach.others) == (judges, others)
