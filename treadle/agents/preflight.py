"""Whether every agent that a PRD names can run here, found out before anything is spent."""

import fnmatch
import os

from treadle.agents.models.clouds import CLOUDS
from treadle.agents.models.providers import PROVIDERS, provider_of
from treadle.agents.outside.products import product_of
from treadle.agents.pricing import own_rates
from treadle.core.prices import model_of
from treadle.errors import TreadleError
from treadle.prd.loader import agents_of
from treadle.prd.problems import dotted
from treadle.prd.schema import Agent, Prd
from treadle.protocol.text import one_line
from treadle.storage.secrets import names_a_secret, redact

_UNMETERED = "With `auth: login` a command gets no gateway: its tokens and cost are not counted or capped."
_METADATA = (
    "With `network: true` on a cloud's machine, commands can get its credentials from the metadata service. "
    "List the hosts that they need instead."
)
_CLOUD_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_BEARER_TOKEN_BEDROCK", "GOOGLE_APPLICATION_CREDENTIALS")
_PASSED_IN = "`sandbox.env` gives commands the cloud's credentials. The agent's own calls do not need that."
_METERED_LATE = (
    "With `auth: login` calls are not metered beforehand: a cap can be overshot by a call, and the agent "
    "can read its own sign-in."
)


def preflight(prd: Prd) -> tuple[str, ...]:
    """Raises for a missing price, program, key or sign-in. Gives the `cautions`."""
    warnings = cautions(prd)
    for agent, where in agents_to_run(prd).items():
        need_access(agent, where)
    return warnings


def cautions(prd: Prd) -> tuple[str, ...]:
    """What to know about the PRD's agents on any machine. Raises for a missing price."""
    warnings = []
    for agent, where in agents_to_run(prd).items():
        model = model_of(agent)
        if prd.budget.pool:
            _need_a_meter(prd, agent, where)
        if model and own_rates(agent) is None:
            if prd.budget.max_cost_usd is not None:
                raise TreadleError(
                    f"The model {model} has no known price, so max_cost_usd cannot be held. "
                    f"If it is new, run `treadle doctor --refresh-prices`. Otherwise, under {where}, add "
                    "`prices: {input: …, output: …}` from its provider's list, in USD per million tokens, "
                    "or set budget.max_cost_usd to null."
                )
            warnings.append(f"The model {model} has no known price: the run's cost will be `unpriced`.")
        if agent.provider and prd.sandbox.network is True:
            warnings.append(_METADATA)
        if agent.provider and any(fnmatch.filter(_CLOUD_SECRETS, pattern) for pattern in prd.sandbox.env):
            warnings.append(_PASSED_IN)
        if agent.auth == "login":
            warnings.append(_UNMETERED if agent.traits.runs_command else _METERED_LATE)
    return tuple(dict.fromkeys(warnings))


def _need_a_meter(prd: Prd, agent: Agent, where: str) -> None:
    """A pool holds only the calls that are priced, and reserved before they are made."""
    cannot = f"The pool {prd.budget.pool} cannot hold {where}"
    if agent.auth == "login":
        raise TreadleError(f"{cannot}: with `auth: login`, calls are not metered beforehand. Use an API key.")
    if (model := model_of(agent)) and own_rates(agent) is None:
        raise TreadleError(
            f"{cannot}: the model {model} has no known price. If it is new, run `treadle doctor "
            "--refresh-prices`. Otherwise add `prices: {input: …, output: …}`, in USD per million tokens."
        )
    keys = [*(provider.key_variable for provider in PROVIDERS.values()), *_CLOUD_SECRETS]
    if passed := [key for pattern in prd.sandbox.env for key in fnmatch.filter(keys, pattern)]:
        raise TreadleError(
            f"{cannot}: `sandbox.env` gives its commands {passed[0]}, with which they can spend unmetered. "
            "Take it out."
        )


def can_run(agent: Agent) -> bool:
    try:
        need_access(agent, "")
    except TreadleError:
        return False
    return True


def describe_agent(agent: Agent) -> str:
    if agent.traits.runs_command:
        return f"{agent.kind} ({one_line(redact(agent.command or ''), 60)})"
    details = (model_of(agent), agent.provider, "login" if agent.auth == "login" else None)
    return f"{agent.kind} ({', '.join(filter(None, details))})"


def agents_to_run(prd: Prd) -> dict[Agent, str]:
    """Each different agent, and the first key that names it."""
    agents: dict[Agent, str] = {}
    for path, agent in agents_of(prd):
        match path:
            case ("tasks", int(index), *keys):
                if not prd.tasks[index].done:
                    agents.setdefault(agent, f"`{dotted(tuple(keys))}` of task {prd.tasks[index].id}")
            case _:
                agents.setdefault(agent, f"`{dotted(path)}`")
    return agents


def need_access(agent: Agent, where: str) -> None:
    _need_key(agent.key_env, where)
    for server, settings in agent.mcp.items():
        _need_key(settings.key_env, f"the MCP server {server}")
    if cloud := CLOUDS.get(agent.provider):
        cloud.need_library()
        cloud.settings()
    for provider in PROVIDERS.values():
        if agent.auth == "key" and agent.traits.provider in (None, provider.name):
            provider.users_headers()
    if product := product_of(agent.traits):
        product.find()
    if product and agent.auth == "login":
        product.need_sign_in()
    elif agent.traits.provider and (name := provider_of(agent).missing_key(agent)):
        kind = "" if product else "`kind: claude-code` and "
        raise TreadleError(
            f"{name} is not set. It holds the API key for {where}. Run `export {name}=…`, or use a "
            f"subscription with {kind}`auth: login`."
        )


def _need_key(variable: str | None, where: str) -> None:
    # Every process masks a variable by its name alone, whether or not it has read this PRD.
    if variable and not names_a_secret(variable):
        raise TreadleError(
            f"Under {where}, `key_env` must name a variable that treadle masks. Use a name that ends in "
            "_KEY or _TOKEN, such as OPENROUTER_API_KEY."
        )
    if variable and not os.environ.get(variable, "").strip():
        raise TreadleError(
            f"{variable} is not set. It is the `key_env` under {where}. Run `export {variable}=…`."
        )
