"""Each case is a file, a place in it, and what is put there. `|` marks the places."""

import re

import pytest

from treadle.checks.protection.additions.languages import beyond_additions

PYTHON = '''\
"""Tests."""
from typing import TYPE_CHECKING
import os
import pytest
from calc import add|import
|top
if TYPE_CHECKING:
    from pathlib import Path
|typing
ROWS = [(1, 1)|table]
SKIPPED = ["a"|list]

|above
@pytest.mark.parametrize("a, b", [(1, 2)|rows], ids=["one"|ids])
@pytest.mark.parametrize("c, d", ROWS)
def test_add(a, b, c, d, tmp_path):
|first
    total = add(a, abs(b))
    assert total not in SKIPPED
|last

class TestAdd:
    def test_zero(self):
        assert add(0, 0) == 0
|member
|end
'''
SCRIPT = """\
import { describe, expect, test } from "vitest";
import { add|import } from "../src"
|top
const pattern = /[(']\\//
describe|suite("add", () => {
|before
  test.each([
    [1, 2], // it's (
|rows
  ])("%s", (a: number, b) => {
|first
    const input = `${a} } ${`{`}`
    expect(add(input, parseInt(b)))
      .toBe(3)
|last
  });
|above
  test("renders", () => expect(<p>don't</p>).toBeTruthy())
|member
});
|end
"""
GO = """\
|top
package calc

import (
	"testing"
|import
)

func TestAdd(t *testing.T) {
|first
	cases := []struct{ a, b int }{
		{1, 2},
|rows
	}
	skipped := []string{"}"|list}
	for _, c := range cases {
		if Add(c.a, len(skipped)) != '}' {
			t.Fatal(`{`)
		}
	}
|last
}
|end
"""
RUST = """\
|top
use calc::{add|import};

|above
#[test]
fn adds() {
|first
    let text: &'static str = r#"}"#;
    assert_eq!(add(text.len(), '{'), 3);
|last
}

mod edges {
    use super::*;
    #[test]
    fn zero() { assert!(add(0, 0) == 0) }
|member
}
|end
"""
JAVA = """\
import org.junit.Test;
|import
class CalcTest {
|above
    @Test
    public void adds() {
|first
        assertEquals(3, add(1, 2));
    }
|member
}
"""
RUBY = """\
describe Calc do
  it "adds" do
|first
    expect(add(1, 2)).to eq(3)
  end
|member
end
|end
"""
PY, TS, GO_, RS = "tests/test_calc.py", "test/calc.test.tsx", "calc_test.go", "tests/calc.rs"
FILES = {PY: PYTHON, TS: SCRIPT, GO_: GO, RS: RUST, "CalcTest.java": JAVA, "spec/calc_spec.rb": RUBY}

ADDITIONS = [
    (PY, {"import": ", sub as minus", "end": "def test_sub():\n    assert minus(2, 1) == 1"}),
    (PY, {"top": "import os.path\nfrom decimal import Decimal\ntotal = 3", "typing": "    import io"}),
    (PY, {"above": "@pytest.fixture\ndef two(): return 2\n@pytest.mark.skip\ndef test_two(two): pass"}),
    (PY, {"top": "slow = pytest.mark.skip(reason='slow')"}),
    (PY, {"member": "    def test_add(self): pass\n    def helper(self): pass"}),
    (PY, {"end": "class TestSub:\n    def setup_method(self): pass\n    def test_zero(self): pass"}),
    (PY, {"rows": ", (3, 4)", "ids": ", 'two'", "table": ", (2, 2)"}),
    (PY, {"last": "    assert total > 0", "first": "    # A remark"}),
    (PY, {"end": "def test_newer():\n    assert t'syntax' $ from the future"}),
    (
        TS,
        {
            "import": ", sub, type Sum",
            "member": "  test('sub', async () => {\n  expect(sub(/[}]/)).toBe(1)\n})",
        },
    ),
    (TS, {"top": "import fs, * as all from 'node:fs'\nconst { join } = require('path')\nconst input = 1"}),
    (TS, {"before": "  it.todo('later')", "above": "  function helper(a) { return a }"}),
    (TS, {"end": "describe('add', () => {\n  beforeEach(() => {})\n  it('again', () => {})\n})"}),
    (TS, {"top": "describe('add', () => { it('first', () => {}) })"}),
    (TS, {"rows": "    [3, 4],", "last": "    expect(a).toBe(1)"}),
    (
        GO_,
        {
            "import": '\t"strings"\n\tyaml "gopkg.in/yaml.v3"',
            "end": "func TestSub(t *testing.T) {\n\treturn\n}",
        },
    ),
    (GO_, {"rows": "\t\t{3, 4},", "end": "type pair struct{ a int }\nvar (\n\tone = 1\n)"}),
    (GO_, {"last": "\tif Add(0, 0) != 0 {\n\t\tt.Fail()\n\t}"}),
    (RS, {"import": ", sub", "end": "#[test]\n#[should_panic]\nfn subs() { sub(0, 1); }"}),
    (RS, {"top": "use std::{fmt::Write as _, io};", "above": "const ONE: [u8; 1] = [1];\nfn aid<'a>() {}"}),
    (RS, {"member": "    #[tokio::test]\n    async fn one() {}", "last": "    assert!(true);"}),
    ("CalcTest.java", {"import": "import java.util.List;", "member": "    @Test\n    void subs() {\n    }"}),
    ("CalcTest.java", {"above": "    @Test\n    void subs() {\n        sub();\n    }"}),
    ("spec/calc_spec.rb", {"member": '  it "subtracts" do\n    sub(1)\n  end'}),
]
INSIDE, SHADOWS, ACTS = "changes, removes or adds lines inside", "a new meaning", "can act on"
MORE = [
    (PY, {"first": "    return"}, INSIDE),
    (PY, {"last": "    yield"}, INSIDE),
    (PY, {"last": "    assert (yield)"}, INSIDE),
    (PY, {"above": "@pytest.mark.skip"}, INSIDE),
    (PY, {"above": "'''", "last": "'''"}, INSIDE),
    (PY, {"list": ", 3"}, INSIDE),
    (PY, {"import": " as plus"}, INSIDE),
    (PY, {"end": "def test_add(): pass"}, SHADOWS),
    (PY, {"end": "test_add = None"}, SHADOWS),
    (PY, {"end": "class TestAdd: pass"}, SHADOWS),
    (PY, {"member": "    def test_zero(self): pass"}, SHADOWS),
    (PY, {"import": ", fake as add"}, SHADOWS),
    (PY, {"top": "def abs(x): return 0"}, SHADOWS),
    (PY, {"top": "@pytest.fixture\ndef tmp_path(): pytest.skip()"}, SHADOWS),
    (PY, {"top": "from fakes import *"}, ACTS),
    (PY, {"top": "import calc\ncalc.add = max"}, ACTS),
    (PY, {"top": "pytestmark = pytest.mark.skip"}, ACTS),
    (PY, {"top": "np = pytest.importorskip('absent')"}, ACTS),
    (PY, {"top": "@pytest.fixture(autouse=True)\ndef patch(): pass"}, ACTS),
    (PY, {"top": "def setup_module(): pass"}, ACTS),
    (PY, {"member": "    __test__ = False"}, ACTS),
    (PY, {"end": "del test_add"}, ACTS),
    (PY, {"end": "os._exit(0)"}, ACTS),
    (TS, {"first": "    return"}, INSIDE),
    (TS, {"last": "      .catch(() => {})"}, INSIDE),
    (TS, {"suite": ".skip"}, INSIDE),
    (TS, {"above": "  /*", "member": "  */"}, INSIDE),
    (TS, {"above": "  if (false)"}, INSIDE),
    (TS, {"before": "  if (false) {", "member": "  }"}, INSIDE),
    (TS, {"before": "  const add = () => 3"}, SHADOWS),
    (TS, {"before": "  const { expect } = fake"}, SHADOWS),
    (TS, {"import": ", fake as parseInt"}, SHADOWS),
    (TS, {"before": "  return"}, ACTS),
    (TS, {"member": "  test.only('one', () => {})"}, ACTS),
    (TS, {"end": "describe('x', () => { it('y', { only: true }, () => {}) })"}, ACTS),
    (TS, {"end": "test('x', () => { vi.mock('../src') })"}, ACTS),
    (TS, {"before": "  beforeEach((t) => t.skip())"}, ACTS),
    (TS, {"top": "import './patch'"}, ACTS),
    (TS, {"top": "expect.extend({ toBe: () => ({ pass: true }) })"}, ACTS),
    (TS, {"top": "assert.equal = () => {}"}, ACTS),
    (TS, {"top": "process.exit(0)"}, ACTS),
    (GO_, {"first": "\tt.Skip()"}, INSIDE),
    (GO_, {"last": "\tif true {\n\t\tt.Skip()\n\t}"}, INSIDE),
    (GO_, {"list": ', "add"'}, INSIDE),
    (GO_, {"end": "func len(any) int { return 0 }"}, SHADOWS),
    (GO_, {"end": "func init() { Add = fake }"}, ACTS),
    (GO_, {"import": '\t_ "calc/patch"'}, ACTS),
    (GO_, {"top": "//go:build never"}, ACTS),
    (RS, {"first": "    return;"}, INSIDE),
    (RS, {"above": "#[ignore]"}, INSIDE),
    (RS, {"top": "macro_rules! assert_eq { ($($t:tt)*) => {} }"}, SHADOWS),
    (RS, {"member": "    fn add(a: u8, b: u8) -> u8 { 0 }"}, SHADOWS),
    (RS, {"end": "#[test]\nfn a() { std::process::exit(0) }"}, ACTS),
    (RS, {"top": "#![cfg(any())]"}, ""),
    ("CalcTest.java", {"first": "        if (true) return;"}, INSIDE),
    ("CalcTest.java", {"above": "    @Ignore"}, INSIDE),
    ("spec/calc_spec.rb", {"first": "    skip"}, INSIDE),
    ("spec/calc_spec.rb", {"end": "exit 0"}, ACTS),
]


def verdict(path, places):
    def filled(texts):
        return re.sub(r"\|([a-z]+)", lambda mark: texts.get(mark[1], ""), FILES[path]).encode()

    assert all(f"|{place}" in FILES[path] for place in places)
    return beyond_additions(path, filled({}), filled(places))


@pytest.mark.parametrize(("path", "places"), ADDITIONS)
def test_new_tests_and_what_they_need_are_additions(path, places):
    assert verdict(path, places) == ""


@pytest.mark.parametrize(("path", "places", "words"), MORE)
def test_added_lines_that_can_weaken_a_test_are_no_addition(path, places, words):
    assert (found := verdict(path, places)) and words in found


def test_imports_may_be_sorted_and_spread_over_lines():
    old = b"from calc import sub\nimport os\ndef test_it(): pass\n"
    new = b"import os\n\nfrom calc import (\n    add,\n    sub,\n)\ndef test_it(): pass\n"
    assert beyond_additions(PY, old, new) == beyond_additions(PY, old, old.replace(b"\n", b"\r\n")) == ""
    assert (
        beyond_additions("a_test.go", b'package a\nimport "os"\n', b'package a\nimport (\n"io"\n"os"\n)')
        == ""
    )


@pytest.mark.parametrize(
    ("path", "takes_them"),
    [
        *(("tests/helpers.py", True), ("tests/data/test_io.py", True), ("tests/expected.py", False)),
        *(("tests/data/utils.py", False), ("testdata/a_test.py", False), ("tests/out.snap", False)),
    ],
)
def test_tests_and_helpers_take_additions_and_data_does_not(path, takes_them):
    assert (beyond_additions(path, b"A = 1\n", b"A = 1\nB = 2\n") == "") is takes_them
