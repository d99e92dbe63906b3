"""What the schema cannot refuse: keys that contradict each other, and values of the wrong form."""

import re
from collections.abc import Iterable, Iterator

from treadle.prd.problems import KeyPath
from treadle.prd.schema import Agent, McpServer, Prd

_VARIABLE = re.compile(r"[A-Za-z_]\w*")
_NAME_ALONE = "give a variable's name alone. Its value comes from your shell."
_HOST = re.compile(r"(?:\*|(?:\*?\.)?[\w.-]+|\[[\da-fA-F:]+\])(?::\d{1,5})?")


def contradictions(prd: Prd, agents: Iterable[tuple[KeyPath, Agent]]) -> Iterator[tuple[KeyPath, str]]:
    """Each with where it is. `agents` are all that the PRD names."""
    for where, agent in agents:
        yield from (((*where, *keys), problem) for keys, problem in _of_agent(prd, agent))
    for index, rung in enumerate(prd.escalation.agents):
        if rung.same_agent and rung.but(same_agent=False).agent != Agent():
            yield ("escalation", "agents", index, "same_agent"), "this rung names an agent too. Remove one."
    for key, hosts in ("network", prd.sandbox.network), ("setup_network", prd.sandbox.setup_network):
        for index, host in enumerate(() if isinstance(hosts, bool) else hosts):
            if not _HOST.fullmatch(host):
                yield (
                    ("sandbox", key, index),
                    f"{host!r} is not a host, such as example.com or localhost:5432.",
                )
    for key, paths in ("read", prd.sandbox.read), ("write", prd.sandbox.write):
        for index, path in enumerate(paths):
            if not path.startswith(("/", "~")):
                yield ("sandbox", key, index), f"{path!r} must be absolute, or start with ~."
    for index, variable in enumerate(prd.sandbox.env):
        if not _VARIABLE.fullmatch(variable):
            yield ("sandbox", "env", index), _NAME_ALONE


def _of_agent(prd: Prd, agent: Agent) -> Iterator[tuple[KeyPath, str]]:
    if agent.traits.runs_command and not agent.command:
        yield (), f"`kind: {agent.kind}` needs a `command`."
    if agent.command and not agent.traits.runs_command:
        yield ("command",), f"only `kind: command` and `kind: acp` run a command, and this is {agent.kind}."
    if agent.traits.builtin and agent.auth == "login":
        yield ("auth",), "the built-in agent needs a key. For a subscription, set `kind: claude-code`."
    if agent.api and not (agent.traits.builtin and agent.traits.provider == "openai"):
        yield ("api",), f"only `kind: openai` has a choice of API, and this is {agent.kind}."
    if agent.provider and (agent.traits.provider == "openai" or agent.auth == "login"):
        other = "auth: login" if agent.auth == "login" else f"kind: {agent.kind}"
        yield ("provider",), f"{agent.provider} serves Claude to an account, and not to `{other}`."
    if agent.provider and agent.base_url:
        variable = f"ANTHROPIC_{agent.provider.upper()}_BASE_URL"
        yield ("base_url",), f"a PRD cannot say where a cloud's credentials go. Set {variable}."
    if agent.base_url and not agent.base_url.startswith(("http://", "https://")):
        yield ("base_url",), "must start with http:// or https://."
    if agent.key_env and not _VARIABLE.fullmatch(agent.key_env):
        yield ("key_env",), _NAME_ALONE
    if agent.key_env and agent.auth == "login":
        yield ("key_env",), "`auth: login` uses no key. Remove one of the two."
    if agent.key_env in prd.sandbox.env:
        yield ("key_env",), "an agent's key stays out of the sandbox. Take it out of `sandbox.env`."
    if agent.mcp and not agent.traits.builtin:
        yield ("mcp",), f"only the built-in agent takes these. Set them up in {agent.kind}'s own settings."
    for name, server in agent.mcp.items():
        for keys, problem in _of_server(prd, name, server):
            yield ("mcp", name, *keys), problem


def _of_server(prd: Prd, name: str, server: McpServer) -> Iterator[tuple[KeyPath, str]]:
    if not re.fullmatch(r"\w{1,30}", name, re.ASCII):
        yield (), "name a server with up to 30 letters, digits and dashes."
    if bool(server.command) == bool(server.url):
        yield (), "give a `command` for a local server, or a `url` for a remote one."
    if server.url and not server.url.lower().startswith(("http://", "https://")):
        yield ("url",), "must start with http:// or https://."
    if not re.fullmatch(r"[\w-]+", server.key_header, re.ASCII):
        yield ("key_header",), "give a header's name alone, such as X-Api-Key."
    if server.key_env and server.command:
        yield ("key_env",), "only a remote server gets a key. A local one has the variables of `sandbox.env`."
    if server.key_env and not _VARIABLE.fullmatch(server.key_env):
        yield ("key_env",), _NAME_ALONE
    if server.key_env in prd.sandbox.env:
        yield ("key_env",), "a server's key stays out of the sandbox. Take it out of `sandbox.env`."
