"""The dashboard's routes. Links are relative, so that it also works under a proxy's path."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from urllib.parse import quote, urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from treadle.client.control import Control, Outage, explaining_outages
from treadle.client.offers import offers_for
from treadle.client.pools import pool_lines
from treadle.errors import TreadleError
from treadle.host.connect import ui_url
from treadle.protocol.halts import Reason
from treadle.reporting.dashboard_access import run_to_stop
from treadle.reporting.story import tell
from treadle.triggers.schedules.reading import schedule_lines
from treadle.triggers.schedules.triggering import Deliveries
from treadle.web.actions import CONFIRMATIONS, act
from treadle.web.charts import charts_of
from treadle.web.deliveries import deliver
from treadle.web.evidence import Evidence, Page
from treadle.web.guard import HEADERS, Guard
from treadle.web.overview import Overview, View
from treadle.web.pages import render

Handler = Callable[[Request], Awaitable[Response]]

_RECENT_RUNS = 200
_LARGEST_FORM_BYTES = 64_000


class Dashboard:
    def __init__(self, control: Control, guard: Guard) -> None:
        self._control, self._guard = control, guard
        self._evidence = Evidence(control)
        self._deliveries = Deliveries(control.client)

    def app(self) -> Starlette:
        routes = [
            self._route("GET", "/", self._signed_in(self._overview)),
            self._route("GET", "/live.js", self._signed_in(self._script)),
            self._route("GET", "/runs/{id}", self._signed_in(self._run)),
            self._route("GET", "/runs/{id}/report.html", self._signed_in(self._report)),
            *(
                self._route(
                    "GET", f"/runs/{{id}}/{path}", self._signed_in(partial(self._part_of_a_run, *page))
                )
                for path, page in self._evidence.pages().items()
            ),
            self._route("POST", "/runs/{id}/{action}", self._signed_in(self._act)),
            self._route("POST", "/sign-in", self._sign_in),
            self._route("POST", "/sign-out", self._sign_out),
            # A GET only shows a button, so that a chat app's preview stops nothing.
            self._route("GET", "/stop/{ticket}/confirm", self._stop),
            self._route("POST", "/stop/{ticket}/confirm", self._stop),
            Route("/schedules/{name}/trigger", partial(deliver, self._deliveries), methods=["POST"]),
        ]
        return Starlette(routes=routes)

    def _route(self, method: str, path: str, handler: Handler) -> Route:
        async def guarded(request: Request) -> Response:
            try:
                self._screen(request)
                with explaining_outages():
                    response = await handler(request)
            except HTTPException as error:
                response = await _message(request, error.status_code, error.detail)
            except Outage as error:
                response = await _message(request, 503, str(error))
            except TreadleError as error:
                response = await _message(request, 409 if method == "POST" else 404, str(error))
            response.headers.update(HEADERS)
            return response

        return Route(path, guarded, methods=[method])

    def _screen(self, request: Request) -> None:
        if not self._guard.knows_host(request):
            hint = "To reach the dashboard under this name, set TREADLE_DASHBOARD_URL to its address."
            raise HTTPException(400, f"Unknown host. {hint}")
        if request.method != "POST":
            return
        if self._guard.is_cross_site(request):
            raise HTTPException(403, "This request came from another site, so nothing was done.")
        too_long = int(request.headers.get("content-length", 0)) > _LARGEST_FORM_BYTES
        if too_long or "transfer-encoding" in request.headers:
            raise HTTPException(
                413, f"A form must state its length, of at most {_LARGEST_FORM_BYTES:,} bytes."
            )

    def _signed_in(self, handler: Handler) -> Handler:
        async def checked(request: Request) -> Response:
            if request.method == "GET" and self._guard.is_token(request.query_params.get("token", "")):
                # The redirect takes the token out of the address bar.
                return self._guard.sign_in(request, _redirect(request, _way_back(request)))
            if self._guard.has_bearer(request):
                return await handler(request)
            if not self._guard.has_session(request):
                return _page(request, "sign_in.html", 401, wrong="token" in request.query_params)
            if request.method == "POST" and not self._guard.is_our_form(await _field(request, "form_token")):
                raise HTTPException(403, "This form is out of date. Load the page again.")
            return await handler(request)

        return checked

    async def _sign_in(self, request: Request) -> Response:
        run_id = await _field(request, "run")
        back = _path_of(run_id) if run_id else await _field(request, "back")
        if not self._guard.is_token(await _field(request, "token")):
            return _page(request, "sign_in.html", 401, back=back, wrong=True)
        return self._guard.sign_in(request, _redirect(request, back))

    async def _sign_out(self, request: Request) -> Response:
        return self._guard.sign_out(_redirect(request, ""))

    async def _overview(self, request: Request) -> Response:
        asked = request.query_params
        if (reason := asked.get("reason", "").strip().lower()) and reason not in list(Reason):
            raise HTTPException(400, f"The reasons for a halt are {', '.join(Reason)}.")
        view = View(
            labels=tuple(asked.getlist("label")),
            reason=Reason(reason) if reason else None,
            all="all" in asked,
        )
        runs = await self._control.runs(view.labels, None if view.all else _RECENT_RUNS)
        more = not view.all and len(runs) >= _RECENT_RUNS
        older = await self._control.overlooked(view.labels, [run.loop_id for run in runs]) if more else ()
        values = {"overview": Overview(runs, older), "view": view, "more": more, "temporal": ui_url()}
        values["pools"] = await pool_lines(self._control.client)
        values["schedules"] = await schedule_lines(self._control.client)
        return await asyncio.to_thread(
            _page, request, "overview.html", 200, form_token=self._guard.form_token, **values
        )

    async def _run(self, request: Request) -> Response:
        run_id = request.path_params["id"]
        story = await asyncio.to_thread(tell, *await self._control.account(run_id))
        changes = await self._evidence.changes(story)
        offers = await offers_for(self._control, story.status)

        def page() -> Response:
            values = {"charts": charts_of(story), "form_token": self._guard.form_token, "live": True}
            values |= {"story": story, "changes": changes, "offers": offers}
            return _page(request, "run.html", 200, temporal=ui_url(run_id), **values)

        return await asyncio.to_thread(page)

    async def _report(self, request: Request) -> Response:
        return HTMLResponse(await self._evidence.report(request.path_params["id"]))

    async def _part_of_a_run(self, template: str, find: Page, request: Request) -> Response:
        run_id = request.path_params["id"]
        values = {"here": _root(request) + _path_of(run_id), "live": True, "temporal": ui_url(run_id)}
        return await asyncio.to_thread(_page, request, template, 200, **values, **await find(request))

    async def _script(self, request: Request) -> Response:
        return Response((files("treadle.web") / "live.js").read_bytes(), media_type="text/javascript")

    async def _act(self, request: Request) -> Response:
        run_id, action = request.path_params["id"], request.path_params["action"]
        await act(self._control, run_id, action, await _form(request))
        return _redirect(request, f"{_path_of(run_id)}#sent-{action}")

    async def _stop(self, request: Request) -> Response:
        """Whoever holds the link has no token, so the page tells no more than the alert did."""
        run_id = run_to_stop(self._guard.token, request.path_params["ticket"])
        if run_id is None:
            raise HTTPException(
                403, "This link has expired or is not valid. Use the dashboard or `treadle kill`."
            )
        halted = (await self._control.status(run_id)).state == "halted"
        stopping = request.method == "POST" and not halted
        if stopping:
            await self._control.kill(run_id, "Stopped through the link in an alert.", "alert link")
        return _page(request, "stop.html", 200, run_id=run_id, halted=halted, stopping=stopping)


async def _field(request: Request, name: str) -> str:
    return (await _form(request)).get(name, "")


async def _form(request: Request) -> dict[str, str]:
    fields = (await request.form(max_files=0)).items()
    return {name: value.replace("\r\n", "\n").strip() for name, value in fields if isinstance(value, str)}


def _path_of(run_id: str) -> str:
    return f"runs/{quote(run_id, safe='')}"


def _root(request: Request) -> str:
    return "../" * (request.url.path.count("/") - 1) or "./"


def _redirect(request: Request, path: str) -> Response:
    return RedirectResponse(_root(request) + path, 303)


def _way_back(request: Request) -> str:
    """The page that was asked for, or the one that a form belongs to. It never holds the token."""
    if request.method == "POST":
        return _path_of(request.path_params["id"]) if "id" in request.path_params else ""
    query = urlencode([item for item in request.query_params.multi_items() if item[0] != "token"])
    return quote(request.url.path.lstrip("/")) + (query and f"?{query}")


def _page(request: Request, template: str, code: int, **values: object) -> Response:
    common = {"root": _root(request), "back": _way_back(request), "confirmations": CONFIRMATIONS}
    return HTMLResponse(render(template, **(common | values)), code)


async def _message(request: Request, code: int, text: str) -> Response:
    """It gives back what a refused form held, for a browser that runs no script."""
    form = await _form(request) if code in (409, 503) and request.method == "POST" else {}
    typed = "\n\n".join(text for name, text in form.items() if text and name.startswith(("text", "answer:")))
    back = _way_back(request) if request.method == "POST" else ""
    return _page(request, "message.html", code, text=text, back=back, typed=typed)
