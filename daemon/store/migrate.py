"""Bringing a database to the current schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from liverd.daemon.store.database import Database
from liverd.models.errors import InputError


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    return config


def migrate(database: Database, stored_version: str | None) -> None:
    config = alembic_config()
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if stored_version and stored_version not in known:
        raise InputError(
            f"The database has format {stored_version}, from a newer liverd. It was not changed. Upgrade liverd."
        )
    if database.is_sqlite:
        with database.read() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with database.write() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
