"""What every request must pass, and what every response carries."""

from collections.abc import Awaitable, Callable
from ipaddress import ip_address
from socket import gethostname
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from liverd.config.console import Console
from liverd.config.fields import is_loopback

LARGEST_FORM_BYTES = 16_384
_WITHOUT_PATIENT_DATA = ("/healthz", "/metrics")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guards:
    """Middleware that refuses foreign hosts, clear text, cross-site and oversized forms, and sets security headers."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.own_names = {"localhost", console.host.lower(), gethostname().lower()}
        if console.sso:
            self.own_names.add(urlsplit(console.sso.console_url).hostname or "")

    async def __call__(self, request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._refusal(request) or await respond(request)
        response.headers.update(HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        if not self._is_own_host(request.headers.get("host", "")):
            advice = "Open the console by its address or its machine's name. Other names need [console.tls]."
            return PlainTextResponse(advice, 421)
        if self._is_in_the_clear(request) and request.url.path not in _WITHOUT_PATIENT_DATA:
            advice = "From other machines the console needs [console.tls], or `behind_tls_proxy` under [console]."
            return PlainTextResponse(advice, 403)
        if request.method in ("GET", "HEAD"):
            return None
        if _is_cross_site(request):
            return PlainTextResponse("Another site sent this form, so it was refused.", 403)
        if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > LARGEST_FORM_BYTES:
            return PlainTextResponse(f"A form must state its length, {LARGEST_FORM_BYTES} bytes at most.", 413)
        return None

    def _is_in_the_clear(self, request: Request) -> bool:
        """Whether a password or a patient's name would cross the network unencrypted."""
        if self.console.is_encrypted:
            return False
        return not (request.client and is_loopback(request.client.host))

    def _is_own_host(self, host: str) -> bool:
        """Stops a page that points its own name at this address. With TLS the certificate does that."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return bool(self.console.tls or name in self.own_names or ip_address(name))
        except ValueError:
            return False


def _is_cross_site(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Browsers send only Origin over plain HTTP. A program sends neither, and borrows nobody's cookie.
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
