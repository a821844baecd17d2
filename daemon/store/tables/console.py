"""Console accounts and sessions."""

from sqlalchemy import Column, Double, Table, Text

from liverd.daemon.store.tables.base import metadata, owner, row_id

users = Table(
    "users",
    metadata,
    row_id(),
    Column("name", Text, nullable=False, unique=True),
    Column("password_hash", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("signed_in_at", Double),
    sqlite_autoincrement=True,
)

sessions = Table(
    "sessions",
    metadata,
    # Only a hash, so that a copy of the database opens no session.
    Column("token_hash", Text, primary_key=True),
    owner("user_id", "users"),
    Column("started_at", Double, nullable=False),
    Column("used_at", Double, nullable=False),
)
