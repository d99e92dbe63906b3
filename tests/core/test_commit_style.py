import pytest

from treadle.core.commit_style import Logged, closing_nothing, headline, subject_like

SCOPED = [
    Logged("fix(parser): accept tabs (#12)", ["src/read.ts"]),
    Logged("feat(cli): add --quiet", ["src/cli/main.ts"]),
    Logged("chore: update lock file", ["pnpm-lock.yaml"]),
]
UNSCOPED = [Logged("feat: Add a thing"), Logged("fix: Mend it"), Logged("Typo")]
BY_AREA = [Logged("net/http: close idle connections", ["net/http/a.go"]), Logged("os: fix Stat", ["os/b.go"])]
SENTENCES = [Logged("Fixed the parser."), Logged("Added a flag. (#3)"), Logged("bump")]


@pytest.mark.parametrize(
    ("log", "title", "paths", "subject"),
    [
        ([], "also add percent()", ["a.py"], "Add percent()"),
        ([], "camelCase keeps digits", ["a.py"], "camelCase keeps digits"),
        ([], "feat: add a flag", ["a.py"], "Add a flag"),
        (SENTENCES, "add a flag", ["a.py"], "Add a flag."),
        ([Logged("fix typo"), Logged("add docs")], "Add a flag.", ["a.py"], "add a flag"),
        ([Logged("fix typo"), Logged("add docs")], "API errors have a code", [], "API errors have a code"),
        (SCOPED, "Fix empty input", ["src/read.ts", "test/read.test.ts"], "fix(parser): empty input"),
        (SCOPED, "Add --loud", ["src/cli/flags.ts"], "feat(cli): add --loud"),
        (SCOPED, "Explain the flags", ["README.md"], "docs: explain the flags"),
        (SCOPED, "perf(io): Buffer reads", ["src/read.ts"], "perf(io): buffer reads"),
        (UNSCOPED, "upgrade vitest", ["package.json"], "chore: Upgrade vitest"),
        (BY_AREA, "Add Client.Reset", ["net/http/c.go"], "net/http: add Client.Reset"),
        (BY_AREA, "Add Seek", ["io/c.go"], "io: add Seek"),
    ],
)
def test_a_subject_follows_the_log(log, title, paths, subject):
    assert subject_like(log, title, paths) == subject


def test_a_long_title_ends_at_a_sentence_a_clause_or_a_word():
    assert headline("Add a flag, e.g. --loud. Then document it.") == "Add a flag, e.g. --loud"
    long = "Add percent(value, digits) to the number module, which formats a fraction as a percentage"
    assert headline(long) == "Add percent(value, digits) to the number module"
    assert headline("word " * 40) == ("word " * 14).strip()


def test_only_an_issue_that_the_user_meant_is_closed():
    said = "Fixes #1, closes: o/r#2, RESOLVED\nhttps://host/o/r/issues/3, fix GH-4. Fix #12, prefix #5."
    assert closing_nothing(said, unless_in="Fix #12, as in #1") == (
        "Fixes issue #1, closes: issue o/r#2, RESOLVED issue https://host/o/r/issues/3, fix issue GH-4. "
        "Fix #12, prefix #5."
    )
