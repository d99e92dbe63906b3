from treadle.prd.prose import not_a_command

COMMANDS = r"""
pytest
pytest -q -k "not slow and not the_rest" -m pass
not-installed-yet verify all
bundle exec rake test
poetry run pytest tests
docker compose run web pytest
cargo nextest run
swiftlint lint strict
make all
make green
npm run test:unit -- --no-cache
go test ./...
git diff --exit-code
.venv/bin/mypy src
./scripts/Check the-thing
CI=1 DB="a b" pytest
Rscript tests/run.R
R CMD check .
cd web && npm test
! grep -rq "the old name" src
grep -q passed log
grep -q no answer
test -f done
test "$(cat answer)" = yes
test $(wc -l < rows) -lt 5
[ "$(psql -tAc 'select count(*) from old')" = 0 ]
psql -c "SELECT 1 FROM t"
(( $(cat n) < 5 ))
for f in *.sh; do bash -n "$f"; done
echo this is fine
diff a b
ruff check src reports
exit 1
python -c "print('it works')"
pytest --cov --cov-fail-under 80 > out 2>&1
pytest # the tests are green
""".strip().splitlines()

PROSE = """
All tests pass
all tests pass
Tests pass.
tests pass
pytest passes
npm test passes
bun run typecheck passes
make sure the importer works
test coverage is above 80%
coverage >= 80%
p95 latency < 200ms
No rows left in users_v1
zero lint warnings
it doesn't crash
GET /health returns 200
./run.sh exits 0
src/app.py exists
README documents the flag
Run pytest -q
users table fully migrated
100% of rows migrated
Alle Tests bestehen
所有测试通过
`pytest -q` passes
sort order is stable
""".strip().splitlines()

SQL = [
    "SELECT COUNT(*) FROM users_v1 WHERE migrated = false",
    "select count(*) from old = 0",
    "(SELECT 1) = 1",
    "WITH gone AS (SELECT 1) SELECT * FROM gone",
    "DELETE FROM old",
]


def test_a_command_passes_whether_or_not_it_is_installed():
    assert [command for command in COMMANDS if not_a_command(command)] == []


def test_a_script_of_several_lines_passes():
    assert not_a_command("python - <<'END'\nprint(\"it's the end\")\nEND") is None


def test_a_sentence_is_prose():
    assert [sentence for sentence in PROSE if not_a_command(sentence) != "prose"] == []


def test_a_query_is_sql():
    assert [query for query in SQL if not_a_command(query) != "SQL"] == []
