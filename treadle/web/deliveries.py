"""The one route that other services call. Its signature stands in for the sign-in."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from treadle.client.control import Outage, explaining_outages
from treadle.errors import MissingKey, TreadleError
from treadle.triggers.schedules.adding import schedule_name
from treadle.triggers.schedules.triggering import Deliveries

_LARGEST_BYTES = 5_000_000
_UNSIGNED = (
    "No schedule of this name has this signature. X-Hub-Signature-256 must be `sha256=` and the body's "
    "HMAC-SHA256 in hex, under the key that `treadle schedule secret NAME` prints."
)


async def deliver(deliveries: Deliveries, request: Request) -> Response:
    body, header = bytearray(), request.headers.get
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_BYTES:
            return _refusal(413, f"A delivery has at most {_LARGEST_BYTES:,} bytes.")
    try:
        name = schedule_name(request.path_params["name"])
        with explaining_outages():
            outcome = await deliveries.take(
                name, bytes(body), header("x-hub-signature-256", ""), header("x-github-event", "")
            )
    except (Outage, MissingKey):
        # The sender may be a stranger, so the cause stays here.
        return _refusal(503, "The schedule cannot be read now. See `treadle schedule list`, and send again.")
    except TreadleError as error:
        return _refusal(409, str(error))
    if outcome == "unsigned":
        return _refusal(401, _UNSIGNED)
    return JSONResponse({"outcome": outcome}, 202 if outcome == "triggered" else 200)


def _refusal(code: int, why: str) -> Response:
    return JSONResponse({"error": why}, code)
