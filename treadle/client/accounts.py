"""What `treadle doctor` finds of keys and prices: those of a PRD's agents, or else the usual ones."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

from treadle.agents.models.providers import ANTHROPIC, PROVIDERS, Provider
from treadle.agents.preflight import agents_to_run, need_access
from treadle.agents.pricing import own_rates
from treadle.client.finding import Finding, Level
from treadle.core.prices import model_of
from treadle.errors import TreadleError
from treadle.prd.loader import load_prd
from treadle.prd.schema import Agent
from treadle.prd.settings import SETTINGS, prd_for
from treadle.prd.starter.find import root_of
from treadle.protocol.text import counted
from treadle.storage import price_table
from treadle.storage.secrets import safe_line

_USUAL_PRDS = ("prd.md", "prd.yaml")
_LEVELS: dict[str, Level] = {
    "accepted": "ok",
    "unproved": "note",
    "unreached": "warning",
    "refused": "problem",
}
_NO_KEY = Finding(
    level="warning",
    found="ANTHROPIC_API_KEY is not set, and the default agent needs it.",
    remedy="Type `export ANTHROPIC_API_KEY=...`. The demo and `auth: login` need no key.",
)


async def examine_keys(prd: Path | None, *, offline: bool) -> Finding:
    if agents := _agents_of(prd):
        trials = [_access_of(agent, where, offline, named=bool(prd)) for agent, where in agents.items()]
        return Finding.joining(await asyncio.gather(*trials))
    usual = [provider for provider in PROVIDERS.values() if not provider.missing_key(Agent())]
    findings = await asyncio.gather(*(_key_of(provider, Agent(), offline) for provider in usual))
    return Finding.joining(findings if ANTHROPIC in usual else [_NO_KEY, *findings])


async def examine_prices(prd: Path | None, *, refresh: bool) -> Finding:
    if refresh:
        url, count = await price_table.refresh()
        findings = [Finding(level="ok", found=f"Took the prices of {counted(count, 'model')} from {url}.")]
    else:
        table = "refreshed table" if price_table.refreshed_table() else "table that came with treadle"
        findings = [Finding(level="ok", found=f"From the {table}.")]
    for agent, where in _agents_of(prd).items():
        if (model := model_of(agent)) and not own_rates(agent):
            remedy = f"{'Give' if refresh else 'Add --refresh-prices, or give'} `prices` under {where}."
            findings.append(Finding(level="warning", found=f"{model} has no known price.", remedy=remedy))
    return Finding.joining(findings)


def _agents_of(prd: Path | None) -> dict[Agent, str]:
    """With no PRD named: those that the files at hand choose in place of the default."""
    if prd:
        return _agents_in(prd)
    agents: dict[Agent, str] = {}
    top = root_of(Path.cwd())
    for file in (*map(Path, _USUAL_PRDS), *([top / SETTINGS] if top else [])):
        # It may be missing, or a document of another kind.
        with suppress(TreadleError):
            agents |= {agent: f"{where} in {file.name}" for agent, where in _agents_in(file).items()}
    return {agent: where for agent, where in agents.items() if agent != Agent()}


def _agents_in(file: Path) -> dict[Agent, str]:
    if file.name == SETTINGS and file.is_file():
        return agents_to_run(prd_for(file.parent, {"goal": "Any."}, None, lambda: {"kind": Agent().kind}).prd)
    return agents_to_run(load_prd(file).prd)


async def _access_of(agent: Agent, where: str, offline: bool, *, named: bool) -> Finding:
    try:
        need_access(agent, where)
    except TreadleError as error:
        return Finding.of(error)
    if agent.auth == "login":
        return Finding(level="ok", found=f"With `auth: login`, {where} needs no key.")
    if not (provider := ANTHROPIC if agent.provider else PROVIDERS.get(agent.traits.provider)):
        return Finding(level="ok", found=f"The command of {where} chooses its provider: no key was tried.")
    # The files of a repository that was just cloned must not make `doctor` send a key anywhere they like.
    if not named and not provider.is_users_own(agent):
        found = f"{where} names a server of its own, {safe_line(provider.url_for(agent))}. It was not called."
        return Finding(
            level="note", found=found, remedy="To try its key, name the file: `treadle doctor FILE`."
        )
    return await _key_of(provider, agent, offline)


async def _key_of(provider: Provider, agent: Agent, offline: bool) -> Finding:
    from treadle.agents.key_trial import try_key

    key, url = provider.key_for(agent), safe_line(provider.url_for(agent))
    name = provider.key_variable_for(agent) if key else f"The sign-in to {agent.provider or 'the server'}"
    if re.search(r"""[^!-~]|["']""", key):
        found = f"{name} holds a space, a quote or another character that no key has."
        return Finding(level="problem", found=found, remedy=f"Paste the key again: export {name}=...")
    if offline:
        return Finding(level="ok", found=f"{name} was not tried against {url}.")
    outcome, why = await try_key(provider, agent)
    verb = {"accepted": "is accepted by", "refused": "does not work at"}.get(
        outcome, "could not be proved at"
    )
    return Finding(level=_LEVELS[outcome], found=f"{name} {verb} {url}. {why}".strip())
