"""Connections and transactions, the same on SQLite and PostgreSQL."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from liverd.config.settings import Settings
from liverd.daemon.base.suspension import defer_suspension, not_suspended
from liverd.daemon.store.turns import PostgresTurns, SqliteTurns
from liverd.models.errors import InputError

SCHEMA_VERSION = "0008"
SQLITE_FILE = "liverd.db"
_TURNS_FILE = "writer.lock"
_LOG_ATTEMPTS = 5
_BUSY_SECONDS = 60


class Database:
    """liverd's database, with one writer at a time on both SQLite and PostgreSQL."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.is_sqlite = engine.dialect.name == "sqlite"
        self._turns = (
            SqliteTurns(Path(engine.url.database or "").with_name(_TURNS_FILE)) if self.is_sqlite else PostgresTurns()
        )
        # Processes take turns by polling, so threads queue here instead.
        self._writer = threading.Lock()
        defer_suspension()

    def take_priority(self) -> None:
        """Make this the daemon's database, for which every command gives way within seconds."""
        self._turns.is_daemon = True

    def read(self) -> Connection:
        """A connection for reading, to use as a context manager. Readers never block the writer."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One durable transaction. Writers take turns, across processes too, so keep it short and don't nest it."""
        with self._writer, not_suspended(), self.engine.connect() as connection, self._turns.transaction(connection):
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Reads that all see one moment."""
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    def empty_log(self) -> bool:
        """Write SQLite's log back and cut it off, with the deleted rows in it. False if a reader still needs them."""
        if not isinstance(self._turns, SqliteTurns):
            return True
        with self.engine.connect() as connection:
            # The copying needs no turn. Cutting off does, so it waits only briefly for readers.
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
            connection.exec_driver_sql("PRAGMA busy_timeout = 200")
            try:
                for _ in range(_LOG_ATTEMPTS):
                    with self._writer, not_suspended(), self._turns.turn():
                        if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                            return True
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
        return False

    def close(self) -> None:
        self.engine.dispose()
        self._turns.close()


def upsert(connection: Connection, table: Table) -> Any:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    if connection.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def database_url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.state_dir / SQLITE_FILE))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except ArgumentError:
        raise InputError("database_url: expected postgresql://user:password@host/name") from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError("database_url: only postgresql:// is supported. Leave it out for SQLite.")
    return url.set(drivername="postgresql+psycopg")


def open_database(settings: Settings, create: bool = True) -> Database:
    """Open the state and bring it to the current schema. A database from a newer liverd is refused untouched."""
    url = database_url(settings)
    if create:
        prepare_state_dir(settings.state_dir)
    if url.get_backend_name() == "sqlite":
        if create:
            Path(url.database or "").touch(mode=0o600)
        elif not Path(url.database or "").exists():
            raise InputError(f"There is no database in {settings.state_dir}. Run `liverd init` first.")
    database = Database(_engine(url))
    try:
        with database.read() as connection:
            version = _stored_version(connection)
    except DBAPIError as error:
        raise InputError(f"Can't open the database {url}: {error.orig}") from error
    if version != SCHEMA_VERSION:
        from liverd.daemon.store.migrate import migrate

        migrate(database, version)
    return database


def prepare_state_dir(state_dir: Path) -> None:
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if state_dir.stat().st_mode & 0o077:
            state_dir.chmod(0o700)
    except OSError as error:
        raise InputError(f"state_dir: can't use {state_dir}: {error.strerror}.") from error


def _stored_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))


def _engine(url: URL) -> Engine:
    # Parameters hold patient data, so errors must not repeat them.
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": 8, "max_overflow": 24}
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, **options)
        event.listen(engine, "connect", _configure_sqlite)
        return engine
    # Without the second, a server that has vanished from the network is waited for during a quarter of an hour.
    timeouts = {"connect_timeout": 10, "tcp_user_timeout": 20_000, "keepalives_idle": 20}
    try:
        engine = create_engine(url, pool_pre_ping=True, connect_args=timeouts, **options)
    except ImportError as error:
        raise InputError("database_url needs the PostgreSQL driver: install liverd's `postgres` extra.") from error
    event.listen(engine, "connect", _configure_postgres)
    return engine


def _configure_sqlite(connection: Any, _record: Any) -> None:
    connection.isolation_level = None
    # The log grows while a backup reads, and the limit gives that space back afterwards.
    for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON", f"journal_size_limit = {64 << 20}"):
        connection.execute(f"PRAGMA {pragma}")


def _configure_postgres(connection: Any, _record: Any) -> None:
    # What has been acknowledged must be on disk. Every other value of the setting promises at least that.
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.commit()
