"""Console accounts and sessions, and what the watch on scanners remembers."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Table, Text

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

# A person accepted how a scanner's images look from this time on.
scanner_baselines = Table(
    "scanner_baselines",
    metadata,
    Column("scanner", Text, primary_key=True),
    Column("since", Double, nullable=False),
)

# Whether a result's patient was in its model's training set. Asking a bundle is slow by design.
training_checks = Table(
    "training_checks",
    metadata,
    Column("result_id", ForeignKey("results.id", ondelete="CASCADE"), primary_key=True),
    Column("in_training", Boolean, nullable=False),
)
