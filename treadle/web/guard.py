"""Who may ask the dashboard for what: the host name, the token, and where a form came from."""

import hashlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from itsdangerous import BadData
from starlette.requests import Request
from starlette.responses import Response

from treadle.reporting.dashboard_access import signer

SESSION_SECONDS = 30 * 24 * 3600
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; "
    "connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, token: str, bound_to: str, public_url: str | None) -> None:
        self.token = token
        self._public = urlsplit(public_url or "")
        self._names = {"localhost", bound_to.lower(), self._public.hostname} - {None}
        # Cookies ignore ports, so two dashboards on one machine need two names.
        self._cookie = f"treadle-{self._derived('cookie')[:8]}"
        self.form_token = self._derived("form")

    def knows_host(self, request: Request) -> bool:
        """DNS rebinding needs a name that the attacker owns, so a bare address is safe."""
        try:
            name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False

    def is_cross_site(self, request: Request) -> bool:
        """Another port of the same host is another site here."""
        if site := request.headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        origin = request.headers.get("origin")
        ours = {request.headers.get("host"), self._public.netloc} - {""}
        return origin is not None and origin.partition("://")[2] not in ours

    def is_token(self, given: str) -> bool:
        return _same(given.strip(), self.token)

    def has_bearer(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given)

    def has_session(self, request: Request) -> bool:
        try:
            signer(self.token, "session").loads(request.cookies.get(self._cookie, ""), SESSION_SECONDS)
        except BadData:
            return False
        return True

    def is_our_form(self, given: str) -> bool:
        return _same(given, self.form_token)

    def sign_in(self, request: Request, response: Response) -> Response:
        """The cookie is Lax, not Strict, so that a link in an alert finds the person signed in."""
        secure = self._public.scheme == "https" and request.url.hostname == self._public.hostname
        session = signer(self.token, "session").dumps("")
        response.set_cookie(
            self._cookie, session, SESSION_SECONDS, httponly=True, samesite="lax", secure=secure
        )
        return response

    def sign_out(self, response: Response) -> Response:
        response.delete_cookie(self._cookie)
        return response

    def _derived(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), purpose.encode(), hashlib.sha256).hexdigest()


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())
