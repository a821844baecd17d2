"""Knowing a picture again under another compression, and a name on the worklist without its accents."""

import sqlalchemy as sa
from alembic import op

from liverd.models.identity.details import folded

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("images", sa.Column("screen_digest", sa.Text()))
    op.create_index("ix_images_screen_digest", "images", ["screen_digest"])
    is_withdrawn = sa.text("withdrawn IS NOT NULL")
    op.create_index(
        "ix_exams_withdrawn", "exams", ["withdrawn"], sqlite_where=is_withdrawn, postgresql_where=is_withdrawn
    )
    op.add_column("worklist", sa.Column("search_text", sa.Text(), nullable=False, server_default=""))
    connection = op.get_bind()
    entries = connection.execute(sa.text("SELECT id, name FROM worklist")).all()
    if rows := [{"id": entry_id, "text": folded(name)} for entry_id, name in entries]:
        connection.execute(sa.text("UPDATE worklist SET search_text = :text WHERE id = :id"), rows)
