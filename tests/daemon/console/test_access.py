import asyncio
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from starlette.requests import Request
from starlette.responses import Response
from typer.testing import CliRunner

from liverd.config.console import Console
from liverd.daemon.cli.users import app
from liverd.daemon.console import sessions
from liverd.daemon.console.guards import Guards
from liverd.daemon.store import accounts
from liverd.daemon.store.tables import console as tables
from liverd.daemon.store.tables.core import exams as exams_table
from liverd.models.errors import InputError
from tests.support.certificates import make_authority
from tests.support.stored_exams import add_exam


@pytest.fixture
def users(config_file):
    def run(*arguments, typed=None):
        return CliRunner().invoke(app, [*arguments, "--config", config_file], typed, catch_exceptions=False).output

    return run


def is_signed_in(client):
    return client.get("/exams", allow_redirects=False).status_code == 200


def test_there_is_no_default_login(start_console):
    client = start_console(user=False)
    assert "liverd users add" in client.get("/").text
    assert client.sign_in("admin", "").status_code == 401
    assert client.get("/docs").status_code == client.get("/openapi.json").status_code == 404


def test_accounts_from_the_command_line(start_console, users, database):
    client = start_console(user=False)
    users("add", "Grace", typed="a long pässword\r\n")
    assert client.sign_in("GRACE", "a long pa\u0308ssword").ok and is_signed_in(client)
    assert re.search(r"grace +\d{4}-\d\d-\d\dT", users("list"))
    with database.read() as connection:
        stored = str([connection.execute(table.select()).all() for table in (tables.users, tables.sessions)])
    assert "ssword" not in stored and client.cookies["liverd_session"] not in stored
    users("passwd", "grace", typed="another long one\n")
    assert not is_signed_in(client) and not client.sign_in("grace", "a long pässword").ok
    assert client.sign_in("grace", "another long one").ok
    users("remove", "grace")
    assert not is_signed_in(client)


def test_bad_accounts_are_refused(database):
    accounts.add_user(database, "ada", "correct horse battery", "test")
    for name, password, cause in (
        ("bob", "short", "at least 12"),
        ("bob", "aaaaaaaaaaaaaaaa", "too easy"),
        ("bob smith", "correct horse battery", "no spaces"),
        ("ADA", "correct horse battery", "exists"),
    ):
        with pytest.raises(InputError, match=cause):
            accounts.add_user(database, name, password, "test")


def test_guesses_are_throttled_and_recorded(start_console, audit_rows, monkeypatch):
    client = start_console()
    client.sign_in("my secret typed in the wrong field")
    answers = [client.sign_in(password=f"guess {number}").status_code for number in range(6)]
    assert answers == [401] * 5 + [429] and client.sign_in().status_code == 429
    assert [row.actor for row in audit_rows("sign_in_failed")] == ["(unknown)"] + ["ada"] * 5
    monkeypatch.setattr(sessions, "GUESS_WINDOW_SECONDS", 0)
    assert client.sign_in().ok


def test_sessions_end(start_console, database):
    client = start_console()
    for column, age in (("used_at", 31 * 60), ("started_at", 13 * 3600)):
        with database.write() as connection:
            connection.execute(tables.sessions.update().values({column: time.time() - age}))
        assert not is_signed_in(client)
        cookie = client.sign_in().history[0].headers["set-cookie"].lower()
        assert "httponly" in cookie and "samesite=strict" in cookie
    token = client.cookies["liverd_session"]
    client.submit("/logout")
    client.cookies["liverd_session"] = token
    assert not is_signed_in(client)


def test_login_returns_only_to_the_consoles_own_pages(start_console):
    client = start_console()
    fields = {"username": "ada", "password": client.password}
    for then, target in (("/drift", "/drift"), ("//a.invalid", "/"), ("/\\a.invalid", "/"), ("http://a.invalid", "/")):
        assert client.post("/login", data=fields | {"then": then}, allow_redirects=False).headers["location"] == target


def test_forms_from_elsewhere_change_nothing(start_console, database):
    client = start_console()
    with database.write() as connection:
        exam_id = add_exam(connection, state="held")
    for header, value in (("Origin", "http://a.invalid"), ("Origin", "null"), ("Sec-Fetch-Site", "same-site")):
        client.headers[header] = value
        assert client.submit(f"/exams/{exam_id}/release").status_code == client.sign_in().status_code == 403
        del client.headers[header]
    with database.read() as connection:
        assert connection.execute(exams_table.select()).one().state == "held"
    assert client.post("/login", data={"username": "x" * 20_000}).status_code == 413


def test_foreign_host_name_is_refused(start_console):
    client = start_console(user=False)
    for host, status in (("a.invalid", 421), ("[", 421), ("localhost:1", 200), ("[::1]:1", 200)):
        assert client.get("/healthz", headers={"Host": host}).status_code == status


def test_peer_outside_allowed_hosts_gets_no_answer(start_console):
    client = start_console({"allowed_hosts": ["192.0.2.0/24"]}, user=False)
    with pytest.raises(requests.ConnectionError):
        client.get("/healthz", headers={"X-Forwarded-For": "192.0.2.1"})


def test_mutual_tls(start_console, database, tmp_path):
    ours, theirs = make_authority(tmp_path / "tls", "server", "client")
    client = start_console({"tls": ours}, user=False)
    client.verify = theirs["ca"]
    with pytest.raises(requests.ConnectionError):
        client.get("/healthz")
    client.cert = (theirs["certificate"], theirs["key"])
    accounts.add_user(database, "ada", client.password, "test")
    assert "secure" in client.sign_in().history[0].headers["set-cookie"].lower()


@pytest.mark.parametrize("behind_tls_proxy", [False, True])
def test_the_cookie_is_kept_to_https_behind_a_proxy(start_console, database, behind_tls_proxy):
    client = start_console({"behind_tls_proxy": behind_tls_proxy}, user=False)
    accounts.add_user(database, "ada", client.password, "test")
    assert ("secure" in client.sign_in().history[0].headers["set-cookie"].lower()) == behind_tls_proxy


def test_taken_port_is_named(start_console):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="console: can't listen"):
        start_console({"port": taken.getsockname()[1]})


@pytest.mark.parametrize(
    ("peer", "path", "table", "status"),
    [
        ("192.0.2.5", "/login", {}, 403),
        ("192.0.2.5", "/metrics", {}, 200),
        ("192.0.2.5", "/login", {"behind_tls_proxy": True}, 200),
        ("::1", "/login", {}, 200),
    ],
)
def test_another_machine_gets_no_page_in_the_clear(peer, path, table, status):
    async def page(_request):
        return Response()

    scope = {"type": "http", "method": "GET", "path": path, "headers": [(b"host", b"192.0.2.1")], "client": (peer, 1)}
    guards = Guards(Console(host="0.0.0.0", allowed_hosts=["192.0.2.0/24"], **table))
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(asyncio.run, guards(Request(scope), page)).result().status_code == status
