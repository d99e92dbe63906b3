"""The keys with which a PRD could get around its caps, reach past its sandbox, or publish as the user."""

from collections.abc import Hashable, Iterator

from treadle.prd.loader import agents_of
from treadle.prd.schema import Prd, Sandbox

Privilege = tuple[str, Hashable]
"""A key, and what it is set to."""


def privileges_of(prd: Prd) -> set[Privilege]:
    return {*_of_agents(prd), *_of_commands(prd), *_of_holdouts(prd)}


def _of_agents(prd: Prd) -> Iterator[Privilege]:
    for _, agent in agents_of(prd):
        account = (agent.traits.provider, agent.provider, agent.base_url, agent.key_env)
        # A price that is true of one model on one server is false of another.
        if agent.prices:
            yield "prices", (account, agent.model, agent.prices.model_dump_json())
        for key in ("provider", "base_url", "key_env"):
            if getattr(agent, key):
                yield key, account
        if agent.auth == "login":
            yield "auth: login", agent.kind
        if agent.args:
            yield "args", (agent.kind, agent.args)
        yield from (("mcp", (server.url, server.key_env)) for server in agent.mcp.values() if server.url)


def _of_commands(prd: Prd) -> Iterator[Privilege]:
    box = prd.sandbox
    if box.mode == "off":
        yield "sandbox: off", True
    for key in ("network", "setup_network", "read", "write", "env"):
        given, usual = getattr(box, key), getattr(Sandbox(), key) or ()
        items = (True,) if given is True else given or ()
        yield from ((f"sandbox.{key}", item) for item in items if item not in usual)
    yield from (("copy", path) for path in prd.copied)
    yield from (("policy.allow", rule) for rule in prd.policy.allow)
    if prd.deliver == "pull-request":
        yield "deliver: pull-request", True


def _of_holdouts(prd: Prd) -> Iterator[Privilege]:
    """Any folder can be named as one, and a command can spell out what it reads there in its exit code."""
    lists = (prd.acceptance_criteria, *(task.acceptance_criteria for task in prd.tasks))
    yield from (("holdout", (one.holdout, one.run)) for criteria in lists for one in criteria if one.holdout)
