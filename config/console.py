"""Settings for the web console."""

from collections.abc import Collection
from enum import StrEnum
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from liverd.config.fields import Listener, Port, Seconds, SettingsTable, Tls, is_loopback


class Role(StrEnum):
    """A kind of work in the console. No role includes another."""

    READER = "reader"
    WORKLIST = "worklist"
    ADMIN = "admin"
    AUDITOR = "auditor"


def protected_url(url: str) -> str:
    """Refuse an address at which secrets would cross the network in the clear."""
    parts = urlsplit(url)
    if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))):
        raise ValueError("the address must start with https://")
    return url


def _origin(url: str) -> str:
    parts = urlsplit(protected_url(url))
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError("give only the host and the port, such as https://liverd.example.org:8443")
    return f"{parts.scheme}://{parts.netloc}"


Word = Annotated[str, Field(min_length=1)]


class SingleSignOn(SettingsTable):
    """The `[console.sso]` table: an OpenID Connect provider, and the roles that its groups give."""

    # Exactly as the provider spells it.
    issuer: Annotated[str, AfterValidator(protected_url)]
    # The name under which liverd is registered with the provider.
    client_id: Word
    # That client's secret, best given as `credential:NAME`.
    client_secret: SecretStr
    # Where browsers reach the console. The provider sends them back to /login/sso/callback there.
    console_url: Annotated[str, AfterValidator(_origin)]
    # For each role, the groups whose members have it.
    roles: dict[Role, list[Word]]
    # Asked for beside `openid`.
    scopes: list[Word] = ["profile"]
    # The claim that lists a person's groups, in the ID token or else in the user details.
    groups_claim: Word = "groups"
    # The claim that names a new account.
    name_claim: Word = "preferred_username"
    # `ca` names the authority that signed the provider's certificate, if the machine does not trust it already.
    tls: Tls | None = None
    # The HTTP proxy through which the provider is reached.
    proxy: Annotated[str, Field(pattern=r"^http://")] | None = None
    # How long to wait for each answer of the provider.
    timeout_seconds: Seconds = 10

    def roles_of(self, groups: Collection[str]) -> frozenset[Role]:
        return frozenset(role for role, givers in self.roles.items() if not set(givers).isdisjoint(groups))

    @model_validator(mode="after")
    def _lets_someone_in(self) -> Self:
        if not any(self.roles.values()):
            raise ValueError('give at least one role to a group, such as roles.reader = ["Radiologists"]')
        return self


class Console(Listener):
    """The `[console]` table."""

    port: Port = 8080
    # An idle session ends after this long.
    session_minutes: Seconds = 30
    # A proxy on another machine gives browsers TLS, and reaches the console over a network that you trust.
    behind_tls_proxy: bool = False
    sso: SingleSignOn | None = None

    @property
    def is_encrypted(self) -> bool:
        """Whether browsers reach it by HTTPS."""
        return bool(self.tls or self.behind_tls_proxy)
