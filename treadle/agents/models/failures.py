"""What a failed model call means: whether it may be billed, and whether trying again can help."""

import json
import re
import time
from email.utils import parsedate_to_datetime

from treadle.agents.models.api import object_in
from treadle.agents.models.providers import Provider
from treadle.prd.schema import Agent
from treadle.protocol.ending import Ending, How
from treadle.protocol.value import Value
from treadle.storage.secrets import safe_line

# Providers report these as invalid requests, some with no code of their own.
_NO_CREDIT = re.compile(r"credit balance|spend.limit|usage limits|insufficient.quota|billing_error", re.I)
_TOO_LONG = re.compile(r"(prompt|input).is.too.long|context.(size|length|window|limit)", re.I)
_NO_SUCH_MODEL = re.compile(r"model identifier is invalid|with on-demand throughput")  # Bedrock
# What an error inside a stream would have been outside one. Any other is taken for an outage.
_STATUS_OF = {
    **dict.fromkeys(("invalid_request_error", "invalid_prompt", "context_length_exceeded", "400"), 400),
    "validationException": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}


class Failure(Value):
    cause: str
    maybe_billed: bool = False
    before_content: bool = False
    """The provider itself reported an error, before it had written anything."""
    retry_after: float = 0
    ending: Ending | None = None
    """Set where trying again cannot help."""


CUT_SHORT = Failure(cause="The provider's answer was cut short.", maybe_billed=True)


def refusal(
    provider: Provider, agent: Agent, status: int, body: object, retry_after: str = "", *, begun: bool = False
) -> Failure:
    """`status` is 200 for an error inside a response that began well, whose content may have `begun`."""
    error = _error_in(body)
    words = _words_of(error).rstrip(".")
    cause = safe_line(f"The provider answered {'with an error' if status == 200 else status}: {words}.")
    # A proxy that gave up waiting may have left the call running behind it.
    failure = Failure(
        cause=cause, maybe_billed=status in (200, 504, 524), before_content=status == 200 and not begun
    )
    if status == 200 and isinstance(error, dict):
        kinds = (str(error.get(name)) for name in ("code", "type"))
        status = next((_STATUS_OF[kind] for kind in kinds if kind in _STATUS_OF), status)
    if status == 400 and _NO_SUCH_MODEL.search(words):
        status = 404
    remedies = {
        **dict.fromkeys((401, 403), provider.key_remedy(agent)),
        402: "Add credit to the account.",
        404: provider.model_remedy(agent),
    }
    if status in remedies or (status < 500 and not retry_after and _NO_CREDIT.search(str(error))):
        how, detail = How.PROVIDER_REFUSED, f"{cause} {remedies.get(status, '')}".strip()
    elif status == 200 or may_pass(status):
        return failure.but(retry_after=_seconds(retry_after))
    elif status == 413 or _TOO_LONG.search(str(error)):
        how, detail = How.LIMIT, f"The context is full. {cause}"
    else:
        # The fault may lie in this conversation alone, and the next iteration starts a fresh one.
        how, detail = How.PROVIDER_FAILED, cause
    return failure.but(ending=Ending(how=how, detail=detail))


def may_pass(status: object) -> bool:
    """Whether waiting can mend a failure with this HTTP status, or with none, as of a broken connection."""
    return not isinstance(status, int) or status in (408, 409, 429) or status >= 500


def broken_connection(error: BaseException | None, url: str, silence: float | None) -> Failure:
    import httpx2

    from treadle.agents.models.sign_in import NotSignedIn

    if isinstance(error, NotSignedIn):
        cause = safe_line(str(error), 500)
        return Failure(cause=cause, ending=Ending(how=How.PROVIDER_REFUSED, detail=cause))
    if isinstance(error, httpx2.UnsupportedProtocol | httpx2.InvalidURL):
        cause = safe_line(f"{url} is not a URL. Write it like http://localhost:8080.")
        return Failure(cause=cause, ending=Ending(how=How.PROVIDER_REFUSED, detail=cause))
    if isinstance(
        error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout | httpx2.ProxyError
    ):
        return Failure(cause=safe_line(f"Could not reach {url}: {str(error) or 'timed out'}"))
    if isinstance(error, httpx2.TimeoutException):
        cause = f"The provider was silent for {silence:g} s, which is agent.silence."
        return Failure(cause=cause, maybe_billed=True)
    return Failure(cause=safe_line(f"The connection to the provider broke. {error or ''}"), maybe_billed=True)


def unreadable(error: Exception) -> Failure:
    return Failure(cause=safe_line(f"The answer could not be read: {error}"), maybe_billed=True)


def _error_in(body: object) -> object:
    """The body may be text, or parsed already. Google's servers wrap it in a list."""
    if isinstance(body, str):
        body = object_in(body.strip().strip("[]")) or body
    body = body[0] if isinstance(body, list) and body else body
    return body.get("error", body) if isinstance(body, dict) else body


def _words_of(error: object) -> str:
    if not isinstance(error, dict):
        return str(error)
    said = (error[name] for name in ("message", "Message", "detail") if error.get(name))
    return str(next(said, None) or json.dumps(error, ensure_ascii=False))


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date."""
    if re.fullmatch(r"\d{1,9}(\.\d+)?", retry_after):
        return float(retry_after)
    try:
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return 0
