"""Which model is in force."""

from pathlib import Path

from sqlalchemy import Connection, Row, select

from liverd.daemon.store.tables.registry import promotions
from liverd.models.bundle import BUNDLED, MANIFEST

KINDS = ("ultrasound", "steatosis", "fibrosis", "granulation", "forecast", "scintigraphy")


def active_bundle(connection: Connection, state_dir: Path, kind: str) -> Path | None:
    """The promoted model's folder, else the shipped one's, else None. One indexed query."""
    promotion = current_promotion(connection, kind)
    return stored_folder(state_dir, promotion.model_id) if promotion and promotion.model_id else shipped_folder(kind)


def current_promotion(connection: Connection, kind: str) -> Row | None:
    standing = select(promotions).where(promotions.c.kind == kind, promotions.c.rolled_back_at.is_(None))
    return connection.execute(standing.order_by(promotions.c.id.desc()).limit(1)).first()


def shipped_folder(kind: str) -> Path | None:
    return BUNDLED / kind if (BUNDLED / kind / MANIFEST).is_file() else None


def stored_folder(state_dir: Path, model_id: str) -> Path:
    return state_dir / "models" / model_id
