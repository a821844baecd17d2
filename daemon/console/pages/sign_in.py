"""Signing in, with a local account or by single sign-on, and signing out."""

import hmac
import logging
import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request
from starlette.responses import Response

from liverd.daemon.console.identity_provider import CALLBACK_PATH, Attempt, IdentityProvider, ProviderFailed
from liverd.daemon.console.sessions import GUESS_WINDOW_SECONDS, TooManyGuesses
from liverd.daemon.console.site import COOKIE, ConsoleSite, SignedIn, TheSite, see_other
from liverd.daemon.store.accounts import list_users

router = APIRouter()
Text = Annotated[str, Form()]
# Holds the secret of a single sign-on that is under way, and the page to return to.
ATTEMPT_COOKIE = "liverd_sso_attempt"
# Marks a browser that has been signed in. Without it, one click would undo signing out or a session's end.
ASK_AGAIN_COOKIE = "liverd_sso_ask_again"
_SSO_PATH = "/login/sso"
_ATTEMPT_SECONDS = 600
_OWN_PAGE = re.compile(r"(/[a-z0-9-]+)+")

log = logging.getLogger(__name__)


@router.get("/login")
def login_form(site: TheSite, then: str = "/") -> Response:
    return _form(site, then)


@router.post("/login")
def login(site: TheSite, request: Request, username: Text = "", password: Text = "", then: Text = "/") -> Response:
    try:
        token = site.sessions.sign_in(username, password, _address(request))
    except TooManyGuesses:
        response = _form(site, then, f"Too many failed attempts. Wait {GUESS_WINDOW_SECONDS // 60} minutes.", 429)
        response.headers["Retry-After"] = str(GUESS_WINDOW_SECONDS)
        return response
    if token is None:
        return _form(site, then, "The name or the password is wrong.", 401)
    response = see_other(_own_page(then))
    response.set_cookie(COOKIE, token, httponly=True, samesite="strict", secure=site.console.is_encrypted)
    return response


@router.get(_SSO_PATH)
def go_to_provider(site: TheSite, request: Request, then: str = "/") -> Response:
    provider, attempt = _provider(site), Attempt(secrets.token_urlsafe(32))
    try:
        response = see_other(provider.sign_in_url(attempt, must_ask=ASK_AGAIN_COOKIE in request.cookies))
    except ProviderFailed as error:
        return _form(site, then, str(error), 502)
    # Lax, because the browser comes back from the provider's site.
    response.set_cookie(
        ATTEMPT_COOKIE,
        f"{attempt.secret}:{_own_page(then)}",
        max_age=_ATTEMPT_SECONDS,
        path=_SSO_PATH,
        httponly=True,
        samesite="lax",
        secure=_is_secure(provider),
    )
    return response


@router.get(CALLBACK_PATH)
def return_from_provider(site: TheSite, request: Request, state: str = "", code: str = "", error: str = "") -> Response:
    provider = _provider(site)
    secret, _, then = request.cookies.get(ATTEMPT_COOKIE, "").partition(":")
    attempt = Attempt(secret)
    if not secret or not hmac.compare_digest(state.encode(errors="replace"), attempt.value("state").encode()):
        return _form(site, then, "That sign-in has expired, or began in another window. Please try again.", 400)
    if error or not code:
        log.warning("Single sign-on: the provider refused a sign-in (%r)", error[:100])
        response = _form(site, then, "The sign-on service did not sign you in.", 401)
    else:
        response = _finish(site, provider, attempt, code, _own_page(then), _address(request))
    response.delete_cookie(ATTEMPT_COOKIE, path=_SSO_PATH)
    return response


def _finish(
    site: ConsoleSite, provider: IdentityProvider, attempt: Attempt, code: str, then: str, address: str
) -> Response:
    try:
        person = provider.person(attempt, code)
    except ProviderFailed as error:
        return _form(site, then, str(error), 502)
    secure = _is_secure(provider)
    if token := site.sessions.sign_in_vouched(provider.sso, person, address):
        # A page, not a redirect: a browser withholds a strict cookie all along redirects that began on another site.
        response: Response = site.render("signed_in.html", then=then)
        response.headers["Refresh"] = f"0; url={then}"
        response.set_cookie(COOKIE, token, httponly=True, samesite="strict", secure=secure)
    else:
        refusal = f"{person.name} is in no group that may use liverd. Ask liverd's administrator for access."
        response = _form(site, then, refusal, 403)
    response.set_cookie(ASK_AGAIN_COOKIE, "1", path=_SSO_PATH, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/logout")
def logout(visit: SignedIn) -> Response:
    visit.site.sessions.sign_out(visit.request.cookies[COOKIE], visit.user)
    response = see_other("/login")
    response.delete_cookie(COOKIE)
    return response


def _form(site: ConsoleSite, then: str, problem: str | None = None, status: int = 200) -> Response:
    with site.database.read() as connection:
        has_users = bool(list_users(connection))
    # A whole address, so that the attempt's cookie is set under the host name to which the provider returns.
    sso_url = site.console.sso.console_url + _SSO_PATH if site.console.sso else None
    return site.render(
        "login.html", status, then=_own_page(then), problem=problem, has_users=has_users, sso_url=sso_url
    )


def _provider(site: ConsoleSite) -> IdentityProvider:
    if site.identity_provider is None:
        raise HTTPException(404, "Single sign-on is not set up.")
    return site.identity_provider


def _is_secure(provider: IdentityProvider) -> bool:
    return provider.sso.console_url.startswith("https:")


def _own_page(then: str) -> str:
    return then if _OWN_PAGE.fullmatch(then) else "/"


def _address(request: Request) -> str:
    return request.client.host if request.client else ""
