"""Whether every agent that a PRD names can run here, found out before anything is spent."""

from treadle.agents.products import PRODUCTS
from treadle.agents.providers import ANTHROPIC
from treadle.core.prices import model_of, rates_for
from treadle.core.text import one_line
from treadle.errors import TreadleError
from treadle.prd.schema import Agent, Prd
from treadle.workspace.secrets import redact


def preflight(prd: Prd) -> tuple[str, ...]:
    """Raises for a missing price, program, key or sign-in. Gives the `cautions`."""
    warnings = cautions(prd)
    for agent, where in _agents_of(prd).items():
        _need_access(agent, where)
    return warnings


def cautions(prd: Prd) -> tuple[str, ...]:
    """What to know about the PRD's agents on any machine. Raises for a missing price."""
    warnings = []
    for agent, where in _agents_of(prd).items():
        model = model_of(agent)
        if model and rates_for(model, agent.prices) is None:
            if prd.budget.max_cost_usd is not None:
                raise TreadleError(
                    f"The model {model} has no known price, so max_cost_usd cannot be held. Under {where}, "
                    "add `prices: {input: 3, output: 15}` with its own USD per million tokens, or set "
                    "budget.max_cost_usd to null."
                )
            warnings.append(f"The model {model} has no known price: the run's cost will be `unpriced`.")
        if agent.auth == "login":
            warnings.append(_login_caution(agent))
    return tuple(dict.fromkeys(warnings))


def describe_agent(agent: Agent) -> str:
    if agent.kind == "command":
        return f"command ({one_line(redact(agent.command or ''), 60)})"
    return f"{agent.kind} ({model_of(agent)}{', login' if agent.auth == 'login' else ''})"


def _agents_of(prd: Prd) -> dict[Agent, str]:
    """Each different agent, and the first key that names it."""
    named = [
        (prd.agent, "agent"),
        *((agent, "escalation.agents") for agent in prd.escalation.agents),
        *([(prd.review.agent, "review.agent")] if prd.review else []),
        *((task.agent, f"the agent of task {task.id}") for task in prd.tasks if not task.done),
    ]
    agents: dict[Agent, str] = {}
    for agent, where in named:
        if agent is not None:
            agents.setdefault(agent, where)
    return agents


def _need_access(agent: Agent, where: str) -> None:
    if agent.kind == "command":
        return
    product = PRODUCTS.get(agent.kind)
    if product:
        product.find()
    if agent.auth == "key":
        provider = product.provider if product else ANTHROPIC
        if provider.lacks_key(agent):
            kind = "" if product else "`kind: claude-code` and "
            raise TreadleError(
                f"{provider.key_variable} is not set, and {where} needs it. Run `export "
                f"{provider.key_variable}=…`, or use a subscription with {kind}`auth: login`."
            )
    elif product is None:
        raise TreadleError(
            f"The built-in agent has no sign-in of its own. Under {where}, remove `auth: login`, or set "
            "`kind: claude-code`."
        )
    elif not (product.token or product.sign_in_file.is_file()):
        raise TreadleError(
            f"{product.title} is not signed in: there is no {product.sign_in_file}. {product.how_to_sign_in}"
        )


def _login_caution(agent: Agent) -> str:
    if agent.kind == "command":
        return "With `auth: login` a command gets no gateway: its tokens and cost are not counted or capped."
    return (
        "With `auth: login` calls are not metered beforehand: a cap can be overshot by a call, and the agent "
        "can read its own sign-in."
    )
