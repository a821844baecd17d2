"""The settings schema. `example.toml` explains each key."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    SecretStr,
    ValidationInfo,
    model_validator,
)


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", Path.cwd()), path.expanduser())


def _ae_title(title: str) -> str:
    title = title.strip()
    if not 0 < len(title) <= 16 or not (title.isascii() and title.isprintable()) or "\\" in title:
        raise ValueError("an AE title is 1 to 16 printable ASCII characters, without a backslash")
    return title


def _host(host: str) -> str:
    try:
        host.encode("idna")
    except UnicodeError:
        raise ValueError("not a host name or address") from None
    return host.strip()


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
AeTitle = Annotated[str, AfterValidator(_ae_title)]
Host = Annotated[str, Field(min_length=1), AfterValidator(_host)]
Port = Annotated[int, Field(ge=1, le=65535)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Days = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class Table(BaseModel):
    # Errors never echo a value, because it may be a secret.
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)


class Tls(Table):
    """A listener needs `certificate` and `key`, and demands a client certificate if `ca` is given."""

    certificate: ConfigPath | None = None
    key: ConfigPath | None = None
    ca: ConfigPath | None = None

    @model_validator(mode="after")
    def _pair(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("give both certificate and key")
        return self


class Listener(Table):
    host: Host = "127.0.0.1"
    port: Port
    allowed_hosts: list[IPvAnyNetwork] = []
    tls: Tls | None = None

    def admits(self, address: str) -> bool:
        peer = ip_address(address)
        peer = getattr(peer, "ipv4_mapped", None) or peer
        if not self.allowed_hosts:
            return peer.is_loopback
        return any(peer in network for network in self.allowed_hosts)

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if not self.allowed_hosts and not is_loopback(self.host):
            raise ValueError('to listen beyond loopback, list the peers, such as allowed_hosts = ["192.0.2.10"]')
        if self.tls and not self.tls.certificate:
            raise ValueError("tls needs a certificate and a key")
        return self


class Dicom(Listener):
    port: Port = 11112
    ae_title: AeTitle = "LIVERD"
    allowed_callers: list[AeTitle] = []
    quiet_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 60
    idle_seconds: Seconds = 120


class Hl7(Listener):
    port: Port = 2575
    # Sending applications (MSH-3). Empty admits any from an allowed host.
    allowed_senders: list[str] = []
    # Character sets by sending application, for messages without MSH-18.
    encodings: dict[str, str] = {}


class Console(Listener):
    port: Port = 8080
    session_minutes: Seconds = 30


class Peer(Table):
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
    protocol: Literal["dicom", "dicomweb", "hl7"] = "dicom"
    ae_title: AeTitle | None = None
    host: Host | None = None
    port: Port | None = None
    url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    tls: Tls | None = None
    timeout_seconds: Seconds = 30

    @model_validator(mode="after")
    def _addressed(self) -> Self:
        needed = {"dicom": ("ae_title", "host", "port"), "dicomweb": ("url",), "hl7": ("host", "port")}[self.protocol]
        if missing := [key for key in needed if getattr(self, key) is None]:
            raise ValueError(f"protocol {self.protocol} needs {' and '.join(missing)}")
        return self


class Labs(Table):
    codes: dict[str, str] = {}
    # The zone of HL7 times that carry none. The machine's zone by default.
    timezone: str | None = None
    # The assigning authority of the patient ids that the PACS uses.
    issuer: str | None = None
    # Blood values further apart than this are not combined. Body measures keep longer.
    window_days: Days = 90
    body_window_days: Days = 365
    # A report leaves out scores whose newest input is older than this on the day of the exam.
    report_max_age_days: Days = 365
    ast_upper_limit: Annotated[float, Field(gt=0)] = 40
    job_seconds: Seconds = 30


class Reports(Table):
    shadow: bool = False
    summary_image: bool = False
    send_no_liver_view: bool = False


class Labels(Table):
    phrases: ConfigPath | None = None


class Promotion(Table):
    min_patients: Count = 30
    min_auc: Share = 0.80
    min_coverage: Share = 0.85


class Compute(Table):
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    workers: Count | None = None
    task_seconds: Seconds = 120
    offline_niceness: Annotated[int, Field(ge=0, le=19)] = 12
    encoder_dir: ConfigPath | None = None
    scheduler: Annotated[str, Field(pattern=r"^(tcp|tls)://.+:\d+$")] | None = None
    tls: Tls | None = None

    @model_validator(mode="after")
    def _private(self) -> Self:
        # Whoever can reach a Dask scheduler can run code on its workers.
        address = urlsplit(self.scheduler or "tcp://localhost")
        if address.scheme == "tcp" and (self.tls or not is_loopback(address.hostname or "")):
            raise ValueError("a scheduler beyond loopback, or with [compute.tls], needs a tls:// address")
        if address.scheme == "tls" and not (self.tls and self.tls.certificate and self.tls.ca):
            raise ValueError("a tls:// scheduler needs certificate, key and ca under [compute.tls]")
        return self


class Limits(Table):
    object_megabytes: Count = 2048
    frame_megapixels: Count = 16
    frames: Count = 20_000
    images_per_exam: Count = 1000
    associations: Count = 128
    hl7_message_megabytes: Count = 16
    hl7_connections: Count = 64
    min_free_megabytes: Annotated[int, Field(ge=0)] = 256


class Retention(Table):
    image_days: Days = 30
    message_days: Days = 400
    result_days: Days = 3650


class Settings(Table):
    state_dir: ConfigPath = Path("/var/lib/liverd")
    database_url: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    dicom: Dicom = Field(default_factory=Dicom)
    destination: list[Peer] = []
    # Archives that `liverd pull` may query. Destinations can be queried too.
    source: list[Peer] = []
    hl7: Hl7 | None = None
    console: Console | None = None
    labs: Labs = Field(default_factory=Labs)
    labels: Labels = Field(default_factory=Labels)
    reports: Reports = Field(default_factory=Reports)
    promotion: Promotion = Field(default_factory=Promotion)
    compute: Compute = Field(default_factory=Compute)
    limits: Limits = Field(default_factory=Limits)
    retention: Retention = Field(default_factory=Retention)

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        names = [peer.name for peer in (*self.destination, *self.source)]
        if len(set(names)) < len(names):
            raise ValueError("each destination and source needs its own name")
        return self

    @property
    def encoder_dir(self) -> Path:
        return self.compute.encoder_dir or self.state_dir / "encoders"
