import pytest

from treadle.evaluation.mining.description import Edit, describe

FIX = Edit(
    "calc.py",
    "def clamp(x, top):\n    return x\n",
    'def clamp(x, top):\n    """Keep it under the top."""\n    if not top:\n        raise ValueError\n'
    "    return min(x, top - 1)\n",
)


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("Keep it under the top.", "Keep it under the top."),
        ("Call `clamp()` with top=0.", "Call `clamp()` with top=0."),
        ("It overflows. Now it is\n`min(x, top - 1)`, at last. Sorry.", "It overflows. Sorry."),
        ("Just return min(x,top - 1) there.", ""),
        ("It overflows.\n\n* Call min() on it\n* Refuse 0", "It overflows.\n\n* Refuse 0"),
        ("Bug: https://example.com/1", ""),
        ("Like so:\n\n```python\nanything\n\nat all\n```\nDone.", "Like so:\n\nDone."),
        ("Like so:\n\n    x = top\n\tx = 1", "Like so:"),
        ("Why.\n\ndiff --git a/calc.py b/calc.py\n+ more", "Why."),
        ("Why.\n\n-    return x\n+    return min(x, top - 1)", "Why."),
        ("Why.\r\n\r\nSigned-off-by: A <a@example.com>\r\nChange-Id: I12\r\nFixes: #12", "Why."),
        ("Broken since 1a2b3c4d. See https://example.com/pull/1", "Broken."),
        (
            "As [the manual](https://example.com) says (#12), a facade of 1234567.",
            "As the manual says, a facade of 1234567.",
        ),
        ("Hidden\u200b \x1b[31mmarks", "Hidden marks"),
    ],
)
def test_a_message_keeps_its_words_and_loses_the_fix_and_the_ways_to_it(body, left):
    told = describe(f"Fix #7: Clamp below the top\n\n{body}", [FIX], [])
    assert (told.title, told.text, told.says_enough) == ("Clamp below the top", left, True)


def test_code_that_is_taken_out_may_be_quoted():
    edit = Edit("a.py", 'say("Key %s" % key)', 'say("Key %s" % (key,))')
    told = describe('Allow tuples\n\nIt ran `"Key %s" % key`. Wrap it: `% (key,)`.', [edit], [])
    assert told.text == 'It ran `"Key %s" % key`.'


@pytest.mark.parametrize(
    "message",
    [
        "",
        "wip",
        "Fix #12",
        "Minor cleanups.",
        "Release v7.0.3",
        "Add tests",
        "Add test cases for stampedes",
        "Refactor the caches",
    ],
)
def test_a_message_may_say_too_little(message):
    assert not describe(message, [FIX], []).says_enough


@pytest.mark.parametrize(
    ("source", "test", "names"),
    [
        (
            Edit(
                "a.py",
                "def f(x): ...",
                "def f(x, strict=1, spare=2):\n    result = helper()\ndef helper(): ...",
            ),
            "result = f(1, strict=True)  # helper",
            ["`strict`, a parameter of `f`"],
        ),
        (
            Edit("pkg/box.py", "", "class Box:\n    def __init__(self, size):\n        self.full = False"),
            "from pkg.box import Box\nassert not Box(size=1).full",
            ["the module pkg/box.py", "`Box`, in pkg/box.py", "`full`", "`size`, a parameter of `Box`"],
        ),
        (
            Edit("a.ts", "//", "export const flat = () => 1;\ninterface Options {\n  tidy?: boolean;\n}"),
            "import { flat } from './a';\nflat({ tidy: true });",
            ["`flat`, in a.ts", "`tidy`"],
        ),
        (Edit("a.py", "#", "def half(n): ..."), 'python -c "import a; a.half(2)"', ["`half`, in a.py"]),
        (Edit("a.go", "package a", "func Half(n int) int {}"), "got := Half(2)", ["`Half`, in a.go"]),
    ],
)
def test_the_new_names_that_tests_use_are_given(source, test, names):
    told = describe("Add a feature", [source], [Edit("test.sh" if "python" in test else "test", "", test)])
    assert told.text.splitlines() == ["Use these new names:", *(f"- {name}" for name in names)]
