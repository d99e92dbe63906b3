"""What a reader sees of a text on GitHub. People vouch for an issue by its page, and that hides much."""

import re
from html.parser import HTMLParser
from typing import TYPE_CHECKING

from treadle.prompts.layout import fenced
from treadle.protocol.text import plain, seen

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock

# A browser shows nothing of what is inside these, or GitHub takes it out.
_UNSHOWN = {"template", "noscript", "svg", "math", "video", "audio", "object", "rp"}
# In these, a browser passes over an end tag that would close what is around them.
_SCOPES = {"table", "marquee", "applet"}
_BEFORE = {"p": "\n\n", "div": "\n", "tr": "\n", "td": "| ", "th": "| ", "br": "\n", "img": "[image]"}
_BEFORE |= {f"h{level}": f"\n\n{'#' * level} " for level in range(1, 7)}
_AROUND = {"code": "`", "s": "~~", "del": "~~", "strong": "**", "summary": "\n"}
_LANGUAGE = re.compile(r"language-([\w+#-]{1,12})")
_FOOTNOTE = re.compile(r"\[\^[^\]\s]+\]:[ \t]*")
_AS_ON_THE_PAGE = {
    # GitHub shows these tags as text.
    r"(?i)<(?=/?(?:title|textarea|style|xmp|iframe|noembed|noframes|script|plaintext)[\s/>])": "&lt;",
    # Python's parser ends a comment early at the first of these, and raises at the other two.
    r"--\s+>": "-- &gt;",
    r"<!\[": "<?",
    r"&#\d{8,};?": "\ufffd",
}


def line_as_shown(text: str) -> str:
    """For a title, which is not Markdown."""
    return seen(plain(text))


def as_shown(markdown: str) -> str:
    """Without comments, attributes, the targets of links, footnotes, folded text or invisible characters."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.block.ruler.before("table", "footnote", _skip_footnote, {"alt": ["paragraph", "reference"]})
    html, page = parser.render(markdown), _Page()
    for pattern, replacement in _AS_ON_THE_PAGE.items():
        html = re.sub(pattern, replacement, html)
    # It is not closed, so a comment or a tag with no end hides the rest, as in a browser.
    page.feed(html + "<p>")
    return line_as_shown(page.text).strip()


def _skip_footnote(state: "StateBlock", start: int, end: int, only_asking: bool) -> bool:
    """It is parsed as the container that it is. To cut its lines out could cut a fence in half."""
    found = _FOOTNOTE.match(state.src, state.bMarks[start] + state.tShift[start], state.eMarks[start])
    if not found or state.is_code_block(start):
        return False
    if not only_asking:
        before = state.blkIndent, state.level, state.tShift[start], state.sCount[start]
        state.blkIndent, state.level, kept = state.blkIndent + 4, state.level + 1, len(state.tokens)
        state.tShift[start], state.sCount[start] = found.end() - state.bMarks[start], state.blkIndent
        state.md.block.tokenize(state, start, end)
        state.blkIndent, state.level, state.tShift[start], state.sCount[start] = before
        del state.tokens[kept:]
    return True


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._parts: list[str] = []
        self._hidden_by: list[str] = []
        self._has_just_folded = False
        self._open_summaries = 0
        self._lists: list[int | None] = []
        """The last number of each open list that has numbers."""
        self._code: list[str] | None = None
        self._language = ""

    @property
    def text(self) -> str:
        return "".join(self._parts) + "".join(self._code or ())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        is_first_in_a_fold, self._has_just_folded = self._has_just_folded, False
        if tag == "details" and (self._hidden_by or dict(attrs).keys() != {"open"}):
            self._write("\n[folded text left out]")
            self._hidden_by.append(tag)
            self._has_just_folded = True
        elif tag == "summary" and is_first_in_a_fold and self._hidden_by == ["details"]:
            self._hidden_by.pop()
            self._open_summaries += 1
            self._write(" ")
        elif tag in _UNSHOWN or (tag in _SCOPES and (self._hidden_by or self._open_summaries)):
            self._hidden_by.append(tag)
        elif self._code is not None:
            named = _LANGUAGE.fullmatch(dict(attrs).get("class") or "")
            self._language = named[1] if named else self._language
        elif tag == "pre":
            self._code, self._language = [], ""
        elif tag in ("ul", "ol"):
            self._lists.append(0 if tag == "ol" else None)
        elif tag == "li":
            if (number := self._lists[-1] if self._lists else None) is not None:
                self._lists[-1] = number = number + 1
            self._write(f"\n{'  ' * len(self._lists[1:10])}{f'{number}.' if number else '-'} ")
        elif not (tag == "p" and self._parts and self._parts[-1].endswith(("- ", ". "))):
            self._write(_BEFORE.get(tag) or _AROUND.get(tag, ""))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        """In HTML, the slash of `<video/>` closes nothing."""
        self.handle_starttag(tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        if self._hidden_by[-1:] == [tag]:
            self._hidden_by.pop()
        elif tag == "summary" and self._open_summaries:
            self._open_summaries -= 1
            self._hidden_by.insert(0, "details")
        elif tag == "pre" and self._code is not None:
            code, self._code = "".join(self._code).rstrip("\n"), None
            fence = fenced(code).partition("\n")[0]
            self._write(f"\n\n{fence}{self._language}\n{code}\n{fence}")
        elif tag in ("ul", "ol") and self._lists:
            self._lists.pop()
        elif self._code is None:
            self._write(" " if tag in ("td", "th") else _AROUND.get(tag, ""))

    def handle_data(self, data: str) -> None:
        if self._code is not None or data != "\n":
            self._write(data)

    def _write(self, text: str) -> None:
        if text and not self._hidden_by:
            (self._parts if self._code is None else self._code).append(text)
