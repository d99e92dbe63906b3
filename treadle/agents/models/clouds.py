"""The clouds that serve Claude. Their settings come from the variables that Anthropic's SDK reads."""

import importlib
import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from treadle.errors import TreadleError

if TYPE_CHECKING:
    from anthropic import AsyncAnthropicBedrock, AsyncAnthropicVertex

    CloudClient = AsyncAnthropicBedrock | AsyncAnthropicVertex


class Cloud(ABC):
    name: ClassVar[str]
    library: ClassVar[str]
    url_variable: ClassVar[str]
    key_variable: ClassVar[str | None] = None
    """Holds a key, in place of the cloud's own sign-in."""
    sign_in_remedy: ClassVar[str]
    dropped_betas: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def settings(self) -> dict[str, str]:
        """The SDK's arguments. Raises for one that is not set."""

    @abstractmethod
    def default_url(self) -> str: ...

    @abstractmethod
    def client(self, key: str, **options: Any) -> "CloudClient": ...

    def dearer_region(self) -> str | None:
        """Set where calls cost more than the price of the model's name."""
        return None

    def need_library(self) -> None:
        try:
            importlib.import_module(self.library)
        except ImportError:
            raise TreadleError(
                f"`provider: {self.name}` needs the extra treadle[{self.name}].\n"
                f"Install treadle again with it: in its clone, `pip install '.[{self.name}]'`."
            ) from None

    def _needed(self, value: str | None, variable: str, example: str) -> str:
        if not value:
            raise TreadleError(
                f"{variable} is not set, and `provider: {self.name}` needs it.\n"
                f"Run `export {variable}={example}`, for example."
            )
        return value


class Bedrock(Cloud):
    name = "bedrock"
    library = "boto3"
    url_variable = "ANTHROPIC_BEDROCK_BASE_URL"
    key_variable = "AWS_BEARER_TOKEN_BEDROCK"
    sign_in_remedy = "Check `aws sts get-caller-identity`, and that it may invoke this model."
    # Claude Code sends these to Anthropic, and the same request without them to Bedrock.
    dropped_betas = ("claude-code-20250219", "effort-2025-11-24")

    def settings(self) -> dict[str, str]:
        region = _variable("AWS_REGION", "AWS_DEFAULT_REGION") or self._region_of_profile()
        return {"aws_region": self._needed(region, "AWS_REGION", "us-east-1")}

    def default_url(self) -> str:
        return f"https://bedrock-runtime.{self.settings()['aws_region']}.amazonaws.com"

    def client(self, key: str, **options: Any) -> "CloudClient":
        from anthropic import AsyncAnthropicBedrock

        client = AsyncAnthropicBedrock(**options)
        client.api_key = key or None  # it would take an empty variable for a key
        return client

    def _region_of_profile(self) -> str | None:
        self.need_library()
        from botocore.exceptions import BotoCoreError  # type: ignore[import-untyped]
        from botocore.session import Session  # type: ignore[import-untyped]

        try:
            return str(Session().get_config_variable("region") or "")
        except BotoCoreError as error:
            raise TreadleError(f"{error}.\nCheck AWS_PROFILE and ~/.aws/config.") from None


class Vertex(Cloud):
    name = "vertex"
    library = "google.auth.transport.requests"
    url_variable = "ANTHROPIC_VERTEX_BASE_URL"
    sign_in_remedy = (
        "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS, "
        "and check that the project may use this model."
    )

    def settings(self) -> dict[str, str]:
        project = _variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        return {
            "project_id": self._needed(project, "ANTHROPIC_VERTEX_PROJECT_ID", "my-project"),
            "region": self._needed(_variable("CLOUD_ML_REGION").lower(), "CLOUD_ML_REGION", "global"),
        }

    def default_url(self) -> str:
        region = self.settings()["region"]
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        return f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com/v1"

    def client(self, key: str, **options: Any) -> "CloudClient":
        from anthropic import AsyncAnthropicVertex

        return AsyncAnthropicVertex(access_token=key or None, **options)

    def dearer_region(self) -> str | None:
        region = _variable("CLOUD_ML_REGION").lower()
        return None if region in ("", "global") else region


CLOUDS: dict[str | None, Cloud] = {cloud.name: cloud for cloud in (Bedrock(), Vertex())}


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
