"""Where an agent's model calls go, and with which key."""

import os
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from treadle.prd.schema import Agent

# Providers report these as invalid requests, some with no code of their own. For their errors only.
NO_CREDIT = re.compile(
    r"credit balance|spend.limit|usage limits|insufficient.quota|billing_error", re.IGNORECASE
)
TOO_LONG = re.compile(r"prompt.is.too.long|context.(size|length|window|limit)", re.IGNORECASE)


@dataclass(frozen=True)
class Provider:
    name: Literal["anthropic", "openai"]
    key_variable: str
    url_variable: str
    default_url: str

    @property
    def key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()

    def chosen_url(self, agent: Agent) -> str | None:
        """The user's own endpoint, spelt as the provider's SDKs want it: only OpenAI's ends in `/v1`."""
        url = (agent.base_url or os.environ.get(self.url_variable, "")).strip().rstrip("/")
        if not url:
            return None
        if self.name == "anthropic":
            return url.removesuffix("/v1")
        return url if urlsplit(url).path else f"{url}/v1"

    def lacks_key(self, agent: Agent) -> bool:
        """An endpoint named in the PRD, a local one for instance, may need none."""
        return not (self.key or agent.base_url)


ANTHROPIC = Provider("anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com")
OPENAI = Provider("openai", "OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1")
