"""A newer price table than the one that genai-prices ships, kept in treadle's home by `treadle doctor`."""

import json
import os
from functools import lru_cache
from pathlib import Path

from treadle.core.prices import Table
from treadle.errors import TreadleError
from treadle.storage.files import replace_file
from treadle.storage.folder import home
from treadle.storage.secrets import safe_line

_URL_VARIABLE = "TREADLE_PRICES_URL"


def refreshed_table() -> Table | None:
    """A worker that is running sees a refresh too."""
    try:
        return _table_in(path := _path(), path.stat().st_mtime_ns)
    except FileNotFoundError:
        return None


async def refresh() -> tuple[str, int]:
    """Gives the table's address, and how many models it lists. One that cannot be read replaces nothing."""
    import httpx2
    from genai_prices.update_prices import DEFAULT_UPDATE_URL

    url = os.environ.get(_URL_VARIABLE, "").strip() or DEFAULT_UPDATE_URL
    try:
        async with httpx2.AsyncClient(timeout=30, follow_redirects=True) as client:
            content = (await client.get(url)).raise_for_status().content
        table = _parsed(content)
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        cause = safe_line(
            f"No price table came from {url}: {str(error).partition(chr(10))[0] or 'timed out'}"
        )
        raise TreadleError(
            f"{cause}\nThe prices stay as they were. Try again, or set {_URL_VARIABLE} to a mirror."
        ) from None
    replace_file(_path(), content)
    return safe_line(url), sum(len(provider.models) for provider in table.snapshot.providers)


@lru_cache(maxsize=1)
def _table_in(path: Path, _changed: int) -> Table:
    try:
        return _parsed(path.read_bytes())
    except ValueError:
        raise TreadleError(
            f"{path} is damaged.\nDelete it, or run `treadle doctor --refresh-prices`."
        ) from None


def _parsed(content: bytes) -> Table:
    # The library's public reader takes only a URL.
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.data_units import unit_data
    from genai_prices.types import _providers_from_raw
    from genai_prices.units import UnitRegistry

    try:
        raw = json.loads(content)
        raw = {"units": unit_data, "providers": raw} if isinstance(raw, list) else raw  # its older form
        registry = UnitRegistry(raw["units"])
        providers = _providers_from_raw(raw["providers"], registry)
    except Exception as error:  # its validators raise errors of any kind, assertions too
        raise ValueError("it is not a table of genai-prices.") from error
    if not any(provider.models for provider in providers):
        raise ValueError("it lists no model.")
    return Table(DataSnapshot(providers, from_auto_update=True, _registry=registry))


def _path() -> Path:
    """A later genai-prices may ship a newer table than this, and so starts afresh."""
    from genai_prices import __version__

    return home() / f"prices-{__version__}.json"
