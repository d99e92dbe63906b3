import pytest

from treadle.git.copies.holdback.floods import floods, is_among

WORK = ["README", "src/a.py", "src/pkg/__init__.py", "tests/test_a.py", *(f"docs/{n}.md" for n in range(30))]


@pytest.mark.parametrize(
    ("shape", "name"),
    [
        ("out/{n}.js", "out/"),
        ("out/{few}/{n}.js", "out/"),
        ("out/{n}/index.js", "out/"),
        ("src/gen/{n}.py", "src/gen/"),
        ("src/pkg/data/{n}.py", "src/pkg/data/"),
        ("src/{n}.json", "src/*.json"),
        ("src/table_{n}.py", "src/table_*.py"),
        ("part-{n}.txt", "*.txt"),
        ("log.{n}", "*.*"),
        ("tests/case-{n}/input", "tests/*/"),
    ],
)
def test_a_flood_goes_whole_under_one_name_and_the_work_beside_it_stays(shape, name):
    flood = [shape.format(n=n, few=n % 7) for n in range(500)]
    found = floods(WORK + flood, 100, {"src", "tests"})
    assert {key: sorted(paths) for key, paths in found.items()} == {name: sorted(flood)}
    assert is_among(name, flood) and not is_among(name, WORK)


def test_the_limit_itself_is_allowed():
    assert not floods(WORK, len(WORK), ()) and [*floods(WORK, len(WORK) - 1, ())] == ["docs/"]
