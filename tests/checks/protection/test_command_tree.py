import json

import pytest

from treadle.checks.protection.command_tree import command_tree_of, reading_text
from treadle.checks.reports import certain_reports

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
    reach = await command_tree_of(command, FILES, read)
    assert (reach.judges, reach.others) == (judges, others)


@pytest.mark.parametrize(
    ("file", "text", "certain", "tolerated"),
    [
        ("check.sh", 'cd "$(dirname "$0")"\nif ! ruff; then exit 1; fi\nrm x || true\n(pytest)', 1, False),
        ("check.sh", "ruff || { echo no; exit 1; }\nmypy || exit $?\nexec pytest", 1, False),
        ("check.sh", "pytest || pytest --lf", 1, True),
        ("check.sh", "set +e\npytest\necho done", 1, True),
        ("check.sh", "pytest || status=1\nexit $status", 1, False),
        ("check.sh", "if ! pytest; then exit 1; fi", 0, False),
        ("check.sh", "[ -d tests ] || exit 0\npytest", 0, False),
        ("check.sh", "[ -d tests ] && pytest\necho", 0, False),
        ("check.sh", "slow() {\n pytest\n}\ncase $1 in\n a) pytest -q;;\nesac", 0, False),
        ("check.sh", "if [ -z $IN ]; then exec docker run x; fi\npytest", 0, False),
        ("check.sh", "export PYTEST_ADDOPTS=-q\npytest", 0, False),
        ("Makefile", "check: lint test\nlint:\n\t-ruff\ntest:\n\t@pytest\n", 1, False),
        ("check.sh", "cat <<EOF\npytest || true\nEOF\npytest", 1, False),
        ("check.sh", "echo 'a || b; exit 0'\n{ pytest; }", 1, False),
        ("check.sh", "if x; then\npytest", 0, False),
        ("Makefile", ".ONESHELL:\ncheck:\n\tif x; then\n\tpytest\n\tfi\n", 0, False),
        ("Makefile", "check:\n\t$(PYTHON) -m pytest $$(cat list)\n", 1, False),
        ("Makefile", "check: .stamp\n.stamp:\n\tpytest\n", 0, False),
        ("Makefile", "check:\n\truff\nifdef CI\ncheck: test\nendif\ntest:\n\tpytest\n", 0, False),
    ],
)
async def test_it_sees_whether_pytest_is_sure_to_run_and_whether_it_may_fail(file, text, certain, tolerated):
    async def read(_):
        return text

    reach = await command_tree_of("make check" if file == "Makefile" else "./check.sh", {file}, read)
    assert certain_reports(reach) == certain
    assert any(call.program == "pytest" for call in reach.tolerated) == tolerated


async def test_a_manifest_with_a_byte_order_mark_is_followed():
    async def marked(path):
        return FILES[path].encode("utf-8-sig")

    reach = await command_tree_of("npm run lint", FILES, reading_text(marked))
    assert reach.judges == {"lint.js"}
