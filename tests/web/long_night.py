"""A real run of 60 tasks in which everything happens that a person should review."""

import shlex

from tests.e2e.calculator import append, by_role
from tests.e2e.scripted import hand_off
from tests.support import git

HOLDOUT_SAYS = "the-hidden-answer-is-42"
MARKUP = "<img src=x onerror=alert(1)>"
QUESTIONS = [
    "Should a discount apply before or after tax?",
    *(f"Is the `{code}` rate still in use?" for code in ("AT", "BE", "CH", "DE", "ES", "FR")),
]
_MONEY = '''"""Amounts are whole cents."""


def parse(text):
    """Read an amount.

    It may have a sign,
    and a class of its own.
    """
    whole, _, cents = text.partition(".")
    return int(whole) * 100
'''
# The suite, without the second that pytest takes to start.
_SUITE = """\
cents=; grep -q 'int(cents' shop/money.py || cents='<failure/>'
echo "<testsuite><testcase name='test_whole'/><testcase name='test_cents'>$cents</testcase>
<testcase name='test_live_rates'><skipped/></testcase></testsuite>" > report.xml
test -z "$cents"
"""
_DATES = f"""\
seq -f 'checked row %g' 30
echo '  File "shop/dates.py", line 14, in parse'
echo 'ValueError: day is out of range for month: 31/02/2025 {MARKUP}'
exit 1
"""
_FILES = {
    "shop/money.py": _MONEY,
    "tests/suite.sh": _SUITE,
    "tests/dates.sh": _DATES,
    "tests/test_old.py": "def test_old():\n    assert True\n",
    ".gitignore": "report.xml\n",
}
_THINGS = ["invoices", "credit notes", "customers", "refunds", "receipts", "quotes", "orders", "payments"]


def _task(name, title, check=None, **keys):
    criteria = [check if isinstance(check, dict) else {"run": check}] if check else []
    return {"id": name, "title": title, "acceptance_criteria": criteria, **keys}


def _many(verb, count, check=None, **keys):
    titles = (f"{verb.title()} {_THINGS[n % 8]} of {2025 - n // 8}" for n in range(count))
    return [_task(f"{verb}-{n}", title, check, **keys) for n, title in enumerate(titles, 1)]


def run_through_the_night(treadle, luck):
    """Returns what it printed. Most of its tasks were done before, so that it takes seven iterations."""
    (treadle.path / "hidden").mkdir()
    (treadle.path / "hidden/check.sh").write_text(f"echo {HOLDOUT_SAYS}; exit 1\n")
    hidden = {"name": "rounding", "run": "sh $TREADLE_HOLDOUT/check.sh", "holdout": "../hidden"}
    tasks = [
        *_many("sort", 9, depends_on=["dates"]),
        _task("cents", "Keep the cents of an amount", "grep -qF 'int(cents' shop/money.py"),
        _task("rates", "Generate the table of tax rates", "test -s shop/rates.py"),
        _task("docs", "Describe the importer for new users"),
        _task("dates", "Parse dates in every locale", {"name": "dates", "run": "sh tests/dates.sh"}),
        _task("rounding", "Round totals as the bank does", hidden),
        _task("upload", "Upload statements to the bank"),
        *_many("import", 29, "true", done=True),
        *_many("export", 16, done=True),
    ]
    new_test = (
        f"from shop import money\n\n\ndef test_cents():  # {MARKUP}\n    assert money.parse('1.5') == 150\n"
    )
    rates = "seq 50000 | sed 's/.*/RATE_& = {\"id\": &}/' > shop/rates.py"
    scripts = {
        "work:cents:1": "sed -i 's/\\* 100/* 100 + int(cents)/' shop/money.py; "
        + hand_off(summary="Added the cents.", questions=QUESTIONS[:1]),
        "review:cents:1": hand_off("continue", summary="`1.5` is read as 105 cents."),
        "work:cents:2": "sed -i "
        + shlex.quote('s/int(cents)/int(cents.ljust(2, "0"))/')
        + " shop/money.py; "
        + f"{append('tests/test_cents.py', new_test)}; {hand_off(summary='Padded the cents with `ljust`.')}",
        "work:rates:*": f"{rates}; {hand_off(summary='Generated the table.', questions=QUESTIONS[1:4])}",
        "work:docs:*": 'mkdir docs; for n in $(seq 48); do echo "# Page $n" > docs/page-$n.md; done; '
        + hand_off(summary="Wrote the manual.", questions=QUESTIONS[4:]),
        "work:dates:*": "echo > tests/dates.sh; "
        + hand_off("blocked", summary="The check expects 31 February."),
        "work:rounding:*": hand_off("continue", summary="Tried half to even."),
        "work:upload:*": hand_off("blocked", summary="The bank's sandbox needs a `BANK_KEY`."),
        "review:*": hand_off(summary="It does what the task says."),
    }
    luck.then("PF")
    treadle.project(
        _FILES,
        goal="Bring the invoice importer up to date for 2026.",
        agent=by_role(scripts),
        checks=[
            {"name": "tests", "run": "sh tests/suite.sh", "junit": "report.xml"},
            {"name": "smoke", "run": luck.command, "repeat": 2},
        ],
        tasks=tasks,
        stagnation=1,
        review={"max_rounds": 2},
        sandbox=luck.sandbox,
    )
    return treadle("run", "prd.md", "--id", treadle.id)


def move_main_into_conflict(treadle):
    (treadle.repo / "shop/money.py").write_text(_MONEY.replace("* 100", "* 1000"))
    git(treadle.repo, "commit", "-qam", "Count in mills")
