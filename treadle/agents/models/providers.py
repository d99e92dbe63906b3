"""Where an agent's model calls go, and with which key and headers."""

import os
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from treadle.agents.models.clouds import CLOUDS, Cloud
from treadle.errors import TreadleError
from treadle.prd.schema import Agent
from treadle.storage.secrets import header_lines

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([\t -~]*)", re.ASCII)
KEY_HEADERS = ("authorization", "x-api-key", "api-key")
# These take a Bearer token for a sign-in of their own, and a key only as `x-api-key`.
_NO_BEARER_KEYS = (".azure.com", ".api.aws")


@dataclass(frozen=True)
class Provider:
    name: Literal["anthropic", "openai"]
    key_variable: str
    url_variable: str
    default_url: str
    final_refusal: tuple[int, str]
    """The status and kind of error at which its clients stop without trying again."""
    default_tier: str
    """The `service_tier` that keeps a call from a dearer one, whatever the account's settings."""
    headers_variable: str
    token_variable: str | None = None
    """Holds a Bearer token. It counts where there is no key, as in the SDK."""
    account_variables: tuple[tuple[str, str], ...] = ()
    """Headers that choose an account, each with the variable that holds it."""

    def cloud_of(self, agent: Agent) -> Cloud | None:
        return CLOUDS.get(agent.provider) if self.name == "anthropic" else None

    def key_variable_for(self, agent: Agent) -> str | None:
        """None for a cloud's own sign-in, and for a server that only the PRD names."""
        if agent.key_env:
            return agent.key_env
        if cloud := self.cloud_of(agent):
            return cloud.key_variable if _value(cloud.key_variable) else None
        if not self.is_users_own(agent):
            return None
        by_token = _value(self.token_variable) and not _value(self.key_variable)
        return self.token_variable if by_token else self.key_variable

    def key_for(self, agent: Agent) -> str:
        return _value(self.key_variable_for(agent))

    def is_users_own(self, agent: Agent) -> bool:
        """False for a server that only the PRD names: the user's key and headers are not meant for it."""
        return self.chosen_url(agent) in (None, self.default_url, self._spelt(_value(self.url_variable)))

    def credentials(self, agent: Agent) -> dict[str, str]:
        """Every header that says who calls, in lower case. A cloud's SDK adds its own."""
        headers = {} if self.cloud_of(agent) else self._key_headers(agent)
        return headers | (self.users_headers() if self.is_users_own(agent) else {})

    def users_headers(self) -> dict[str, str]:
        headers = {header: _value(variable) for header, variable in self.account_variables}
        for number, line in enumerate(header_lines(_value(self.headers_variable)), 1):
            if not (header := _HEADER.fullmatch(line)):
                raise TreadleError(
                    f"Line {number} of {self.headers_variable} is not a header.\n"
                    "Write `Name: value` in ASCII, one on each line."
                )
            headers[header[1].lower()] = header[2]
        return {name: value for name, value in headers.items() if value}

    def missing_key(self, agent: Agent) -> str | None:
        """The variable that has to be set, and is not. An endpoint named in the PRD may need none."""
        needed = agent.key_env or not (agent.base_url or self.credentials(agent).keys() & KEY_HEADERS)
        return self.key_variable_for(agent) if needed and not self.key_for(agent) else None

    def key_remedy(self, agent: Agent) -> str:
        """What to do when a call is refused as unauthorised."""
        if variable := self.key_variable_for(agent):
            return f"Check {variable}, and what it may use."
        if cloud := self.cloud_of(agent):
            return cloud.sign_in_remedy
        return "No key was sent to this base_url. Set agent.key_env to the variable that holds its key."

    def model_remedy(self, agent: Agent) -> str:
        """What to do when the model is not found."""
        if self.cloud_of(agent):
            return f"Check agent.model, and that {agent.provider} serves it in your region."
        return f"Check agent.model, and agent.base_url or {self.url_variable}."

    def url_for(self, agent: Agent) -> str:
        if cloud := self.cloud_of(agent):
            return _value(cloud.url_variable).rstrip("/") or cloud.default_url()
        return self.chosen_url(agent) or self.default_url

    def chosen_url(self, agent: Agent) -> str | None:
        """The user's own endpoint."""
        return self._spelt(agent.base_url or _value(self.url_variable))

    def _key_headers(self, agent: Agent) -> dict[str, str]:
        """Servers of the Messages API differ in where they look for a key, so an unknown one gets both."""
        if not (key := self.key_for(agent)):
            return {}
        url, bearer = self.url_for(agent), {"authorization": f"Bearer {key}"}
        is_token = self.key_variable_for(agent) == self.token_variable
        if self.name == "openai" or is_token or url == self.default_url:
            return bearer
        return {"x-api-key": key} | (
            {} if (urlsplit(url).hostname or "").endswith(_NO_BEARER_KEYS) else bearer
        )

    def _spelt(self, url: str) -> str | None:
        """As the provider's SDKs want it: only OpenAI's ends in `/v1`."""
        url = url.strip().rstrip("/")
        if not url:
            return None
        if self.name == "anthropic":
            return url.removesuffix("/v1")
        return url if urlsplit(url).path else f"{url}/v1"


ANTHROPIC = Provider(
    "anthropic",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "https://api.anthropic.com",
    (402, "billing_error"),
    "standard_only",
    "ANTHROPIC_CUSTOM_HEADERS",
    token_variable="ANTHROPIC_AUTH_TOKEN",
)
OPENAI = Provider(
    "openai",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "https://api.openai.com/v1",
    (429, "insufficient_quota"),
    "default",
    "OPENAI_CUSTOM_HEADERS",
    account_variables=(("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")),
)
PROVIDERS: dict[str | None, Provider] = {provider.name: provider for provider in (ANTHROPIC, OPENAI)}


def provider_of(agent: Agent) -> Provider:
    """Not for a command, which may call any."""
    return PROVIDERS[agent.traits.provider]


def _value(variable: str | None) -> str:
    return os.environ.get(variable, "").strip() if variable else ""
