"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from liverd.config.settings import Settings
    from liverd.daemon.store.database import Database

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", envvar="LIVERD_CONFIG", help="The settings file. /etc/liverd/liverd.toml by default."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
EncoderDirOption = Annotated[
    Path | None, typer.Option(exists=True, file_okay=False, help="A folder of encoder weights, in place of a download.")
]
DeviceOption = Annotated[Literal["auto", "cpu", "cuda"] | None, typer.Option(help="Where the networks run.")]
_DAY: dict[str, Any] = {"formats": ["%Y-%m-%d", "%Y%m%d"], "metavar": "YYYY-MM-DD"}
SinceOption = Annotated[datetime | None, typer.Option(help="The first study date.", **_DAY)]
UntilOption = Annotated[datetime | None, typer.Option(help="The last study date.", **_DAY)]


def site_settings(config: Path | None) -> "Settings":
    """The settings of the installed daemon, for commands that work on its state."""
    from liverd.config.loading import DEFAULT_PATH, load_settings

    return load_settings(config or DEFAULT_PATH)


@contextmanager
def open_site(config: Path | None, create: bool = False) -> Iterator[tuple["Settings", "Database"]]:
    """The settings and the open database. `create` is for commands that may come before the first start."""
    from sqlalchemy.exc import OperationalError

    from liverd.daemon.base.logs import describe_error
    from liverd.daemon.store.database import open_database
    from liverd.models.errors import InputError

    settings = site_settings(config)
    with closing(open_database(settings, create=create)) as database:
        try:
            yield settings, database
        except OperationalError as error:
            raise InputError(f"The database failed ({describe_error(error)}). `liverd status` may say why.") from error


def offline_settings(config: Path | None) -> "Settings":
    """The given settings, or else the defaults, for commands that need no daemon."""
    from liverd.config.settings import Settings

    return site_settings(config) if config else Settings()


def with_compute(settings: "Settings", **changes: object) -> "Settings":
    """Apply the options that were given over the [compute] table."""
    given = {name: value for name, value in changes.items() if value is not None}
    return settings.model_copy(update={"compute": settings.compute.model_copy(update=given)})
