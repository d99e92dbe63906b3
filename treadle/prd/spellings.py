"""The ways people write numbers, money, times and switches, as types for the schema.

A PRD's values arrive as the text that was typed, so YAML never decides what `off` or `8e6` means.
"""

import posixpath
import re
import shlex
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

_NUMBER = re.compile(r"([+-]?)((?:[\d_,.]|[' ](?=\d{3}(?!\d)))*\d(?:e[+-]?\d{1,2})?) ?([a-z%]*)")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d+)?")
_GROUPED_WITH_POINTS = re.compile(r"[1-9]\d{0,2}(?:(?:\.\d{3}){2,}|(?:\.\d{3})+,\d+)")
_CLOCK = re.compile(r"(\d+):(\d\d):(\d\d)")
_MAGNITUDES = {
    "": 1,
    "k": 10**3,
    "thousand": 10**3,
    "m": 10**6,
    "million": 10**6,
    "b": 10**9,
    "billion": 10**9,
}
_SECONDS_IN = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), Decimal("0.001")),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), Decimal(1)),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), Decimal(60)),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), Decimal(3600)),
    **dict.fromkeys(("d", "day", "days"), Decimal(86400)),
}
_BYTES_IN = {
    **dict.fromkeys(("", "b", "byte", "bytes"), 1),
    **{
        unit: base**power
        for power, prefix in enumerate(("kilo", "mega", "giga", "tera"), 1)
        for base, units in [
            (1000, (prefix[0], f"{prefix[0]}b", f"{prefix}byte", f"{prefix}bytes")),
            (1024, (f"{prefix[0]}i", f"{prefix[0]}ib")),
        ]
        for unit in units
    },
}
_LONGEST_SECONDS = 10 * 365 * 86400
_LARGEST = 10**15
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _number(text: str) -> tuple[Decimal, str] | None:
    """The number and the unit after it."""
    if len(text) > 60 or not (match := _NUMBER.fullmatch(text)):
        return None
    sign, digits, unit = match[1], re.sub(r"[_' ]", "", match[2]), match[3]
    if _GROUPED.fullmatch(digits):
        digits = digits.replace(",", "")
    elif _GROUPED_WITH_POINTS.fullmatch(digits):
        digits = digits.replace(".", "")
    try:
        return Decimal(sign + digits.replace(",", ".")), unit
    except ArithmeticError:
        return None


def _tidy(text: str) -> str:
    return " ".join(text.lower().split()).replace("\N{MINUS SIGN}", "-")


def _refuse(text: str, wanted: str) -> ValueError:
    return ValueError(f"{repr(text[:60]) if text else 'an empty value'} is not {wanted}")


def _scaled(text: str, written: str, wanted: str) -> Decimal:
    found = _number(text)
    if found is None or found[1] not in _MAGNITUDES:
        raise _refuse(written, wanted)
    number = found[0] * _MAGNITUDES[found[1]]
    if number > _LARGEST:
        raise ValueError(f"{written!r} is too large")
    return Decimal(f"{number:f}")


def _count(written: str) -> int:
    text = _tidy(written).removesuffix("tokens").removesuffix("iterations").strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError(f"{written!r} can be read in two ways; write {text.replace('.', '')} for thousands")
    wanted = "a whole number, such as 50, 200_000 or 8M"
    number = _scaled(text, written, wanted)
    if number != int(number):
        raise _refuse(written, wanted)
    return int(number)


def _money(written: str) -> Decimal:
    text = re.sub(r"^(-?)(?:us\$|\$|usd) ?| ?(?:\$|usd|dollars?)$", r"\1", _tidy(written))
    return _scaled(text, written, "a number of US dollars, such as 200 or $2.50")


def _money_or_none(written: str) -> Decimal | None:
    return None if _tidy(written) in {"null", "none", "unlimited"} else _money(written)


def pool_name(written: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,59}", name := written.strip().lower()):
        raise ValueError(
            f"{written[:60]!r} cannot name a pool. Use up to 60 letters, digits, dots, dashes and underscores"
        )
    return name


def _fraction(written: str) -> float:
    found = _number(_tidy(written))
    if found is None or found[1] not in {"", "%"}:
        raise _refuse(written, "a number, such as 0.1 or 10%")
    return float(found[0] / 100 if found[1] else found[0])


def _noise(value: Any) -> Any:
    """The range is checked here, since a union would report one fault for each of its members."""
    if isinstance(value, str):
        if _tidy(value) == "auto":
            return "auto"
        if _number(_tidy(value)) is None:
            raise _refuse(value, "auto, or a number such as 0.1 or 10%")
        value = _fraction(value)
    if not (isinstance(value, int | float) and 0 <= value < 1):
        raise ValueError("must be auto, or a fraction of at least 0 and below 1, such as 0.03 or 3%")
    return value


def _duration_in(unit: str) -> Callable[[str], float]:
    def duration(written: str) -> float:
        text = _tidy(written)
        if clock := _CLOCK.fullmatch(text):
            text = "{}h{}m{}s".format(*clock.groups())
        whole = _number(text)
        parts = [whole] if whole else [_number(part) for part in re.split(r"(?<=[a-z]) ?(?=\d)", text)]
        seconds = Decimal(0)
        for part in parts:
            if part is None or (scale := _SECONDS_IN.get(part[1] or (unit if whole else ""))) is None:
                raise _refuse(written, f"a number of {unit} or a length of time, such as 90s, 10m or 1h30m")
            seconds += part[0] * scale
        if seconds > _LONGEST_SECONDS:
            raise ValueError(f"{written!r} is more than ten years")
        return float(seconds / _SECONDS_IN[unit])

    return duration


def _size(written: str) -> int:
    found = _number(_tidy(written))
    if found is None or found[1] not in _BYTES_IN or (not found[1] and found[0] != int(found[0])):
        raise _refuse(written, "a number of bytes or a size, such as 500KB, 50 MiB or 1.5GB")
    if (size := int(found[0] * _BYTES_IN[found[1]])) > _LARGEST:
        raise ValueError(f"{written!r} is too large")
    return size


def size_in_words(size: int) -> str:
    """In the unit that gives the shortest exact number, which is likely how it was written."""
    units = ("bytes", "KB", "MB", "GB", "TB", "KiB", "MiB", "GiB", "TiB")
    numbers = {unit: f"{Decimal(size) / _BYTES_IN[unit.lower()]:f}" for unit in units}
    unit = min(units, key=lambda unit: len(numbers[unit]))
    return f"{numbers[unit]} {unit}"


def _switch(written: str) -> bool:
    if (state := SWITCHES.get(_tidy(written))) is None:
        raise _refuse(written, "true or false")
    return state


def _choice(written: str) -> str:
    return re.sub(r"[\s_]+", "-", _tidy(written))


def _from_text(read: Callable[[str], Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: read(value) if isinstance(value, str) else value)


def as_list(value: Any) -> Any:
    """One item needs no list around it."""
    if value is None or value == "":
        return ()
    return value if isinstance(value, list | tuple) else (value,)


def _script(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        value = "\n".join(value)
    return value.strip() if isinstance(value, str) else value


def _inner_path(value: Any) -> Any:
    if value is not None and not isinstance(value, str):
        return value
    path = posixpath.normpath((value or "").strip().replace("\\", "/"))
    steps = path.split("/")
    if steps[0] in ("", "..", "~") or ".git" in steps or not path.isprintable():
        raise _refuse(value or "", "a path inside the repository, from its root, such as services/pay")
    return path


def _hosts(value: Any) -> Any:
    if isinstance(value, str) and _tidy(value) in SWITCHES:
        return _switch(value)
    if isinstance(value, str):
        return value.replace(",", " ").split() or False
    return False if value is None else value


ANY_CASE = _from_text(_choice)
ONE_OR_MANY = BeforeValidator(as_list)
EMPTY_IS_NONE = BeforeValidator(lambda value: None if _script(value) == "" else value)

Count = Annotated[int, _from_text(_count)]
Money = Annotated[Decimal, _from_text(_money)]
MoneyOrNone = Annotated[Decimal | None, _from_text(_money_or_none)]
Fraction = Annotated[float, _from_text(_fraction)]
Noise = Annotated[Annotated[float, Field(ge=0, lt=1)] | Literal["auto"], BeforeValidator(_noise)]
Seconds = Annotated[float, _from_text(_duration_in("seconds"))]
Minutes = Annotated[float, _from_text(_duration_in("minutes"))]
Hours = Annotated[float, _from_text(_duration_in("hours"))]
Size = Annotated[int, _from_text(_size)]
Switch = Annotated[bool, _from_text(_switch)]
Text = Annotated[str, _from_text(str.strip)]
OptionalText = Annotated[Text | None, EMPTY_IS_NONE]
PoolName = Annotated[Annotated[str, _from_text(pool_name)] | None, EMPTY_IS_NONE]
Texts = Annotated[tuple[Text, ...], ONE_OR_MANY]
InnerPath = Annotated[str, BeforeValidator(_inner_path)]
Script = Annotated[str, BeforeValidator(_script)]
OptionalScript = Annotated[Script | None, EMPTY_IS_NONE]
Arguments = Annotated[tuple[str, ...], ONE_OR_MANY, _from_text(shlex.split)]
Hosts = Annotated[bool | tuple[str, ...], BeforeValidator(_hosts)]
