import pytest

from treadle.prompts.as_shown import as_shown

FOLDED = "[folded text left out]"


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("A<!-- x -->\r\n\r\n<div><!-- x\n\nx", "A"),
        ("A\u200b\U000e0078\ufe01&#x200b;\x1b[8m", "A"),
        ('[A](x "x") ![x](x) <b title="x">B</b><video>x</video>', "A [image] B"),
        ("A\n\n[//]: # (x)\n\n[^1]: x x\n    x", "A"),
        ("A\n[^1]: x x\nx\n\n    x\n\n> [^2]: x x\n\n[^3]:\n\nB", "A\n\nB"),
        ("```\n[^a]: A\n```\n\n<!-- x -->", "```\n[^a]: A\n```"),
        ("[^1]: x x\n```\n\nA\n```\n<!-- x -->", "```\n\nA\n```"),
        ("A<video/>x", "A"),
        ("<details>\n<summary>Log</summary>\n\n```\nx\n```\n</details>\n\nA", f"{FOLDED} Log\n\nA"),
        ("<details open><summary>A</summary>B<details>x</details></details>", f"A\nB\n{FOLDED}"),
        ("<DETAILS><div><summary>x</summary></div><summary>x</summary>\n\nx", FOLDED),
        ("<details><details open><summary>x</summary></details>x</details>A", f"{FOLDED}A"),
        ("<details><table><td></details>x</table>x</details>A", f"{FOLDED}A"),
        ("A <style> B <!-- x -->", "A <style> B"),
        ("<div>A<!-- x -- > x --><![x[ x ]]>B", "AB"),
        pytest.param(f"<div>&#{'9' * 5_000};\n\n{'[^1]: ' * 2_000}x", "\ufffd", id="huge"),
        ("| A |\n|---|\n| B | x |", "| A \n| B"),
        ("```html x x\n  <!-- A -->\n```", "```html\n  <!-- A -->\n```"),
        ("1. `a<b>`\n2. B\n   - C", "1. `a<b>`\n2. B\n\n  - C"),
    ],
)
def test_only_what_the_page_shows_is_kept(written, shown):
    assert as_shown(written) == shown
