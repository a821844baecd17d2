"""Registered models and their promotions."""

from sqlalchemy import Column, Double, ForeignKey, Index, Table, Text

from liverd.daemon.store.tables.base import metadata, row_id

# Each has a folder of its id under state_dir/models.
models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("added_at", Double, nullable=False),
    Column("added_by", Text, nullable=False),
)

# A stack for each kind: the newest promotion that was not rolled back is in force.
promotions = Table(
    "promotions",
    metadata,
    row_id(),
    Column("kind", Text, nullable=False),
    # Null for the model that ships with liverd, whichever that is after an upgrade.
    Column("model_id", ForeignKey("models.id")),
    Column("promoted_at", Double, nullable=False),
    Column("promoted_by", Text, nullable=False),
    Column("rolled_back_at", Double),
    Index(None, "kind", "rolled_back_at", "id"),
    sqlite_autoincrement=True,
)
