"""Filling in a template."""

from functools import cache
from typing import TYPE_CHECKING

from treadle.core.handoff_record import indented
from treadle.core.trim import trim
from treadle.prompts.file_map import file_map
from treadle.prompts.layout import bullets, fenced, section
from treadle.protocol.drops import described
from treadle.protocol.text import listed, one_line, shorten

if TYPE_CHECKING:
    from jinja2 import Environment


def render(name: str, **values: object) -> str:
    return templates().get_template(f"{name}.md").render(values).strip()


@cache
def templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("treadle.prompts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    shapes = (bullets, described, fenced, file_map, indented, listed, one_line, section, shorten)
    environment.filters |= {shape.__name__: shape for shape in shapes} | {"trimmed": trim}
    environment.globals["parts"] = environment.get_template("parts.md").module
    return environment
