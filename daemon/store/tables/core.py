"""Exams, their images, results and reports, and the outbox."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Date,
    Double,
    ForeignKey,
    FromClause,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

from liverd.daemon.store.tables.base import metadata, one_of, owner, row_id
from liverd.models.identity.details import folded


def search_text(exam: Mapping[str, Any]) -> str:
    """What a search of exams looks in."""
    return folded(f"{exam['patient_name']} {exam['patient_id']} {exam['accession']}")


_IS_WITHDRAWN = text("withdrawn IS NOT NULL")

exams = Table(
    "exams",
    metadata,
    row_id(),
    Column("study_uid", Text, nullable=False),
    # Empty, never null, where the images lack them.
    Column("patient_id", Text, nullable=False, index=True),
    Column("issuer", Text, nullable=False),
    Column("accession", Text, nullable=False, index=True),
    Column("patient_name", Text, nullable=False),
    Column("sex", Text, nullable=False),
    Column("scanner", Text, nullable=False),
    Column("birth_date", Date),
    Column("study_date", Date),
    Column("weight_kg", Double),
    Column("height_cm", Double),
    # Patient and study attributes in the DICOM JSON model, for the reports.
    Column("identity", JSON, nullable=False),
    # Pulled exams feed training and never cause reports.
    Column("origin", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("hold_reason", Text),
    # Rises with every change that can alter the result.
    Column("revision", Integer, nullable=False),
    # False when only the lab values changed, so that the grade stands as it was reported.
    Column("regrade", Boolean, nullable=False, default=False),
    Column("quiet_until", Double, nullable=False),
    Column("received_at", Double, nullable=False, index=True),
    Column("changed_at", Double, nullable=False, index=True),
    # When a person could first have seen liverd's grade: in the PACS or in the console.
    Column("grade_visible_at", Double),
    # A `Withdrawal`, once the exam no longer counts. It keeps its rows, so that this can be undone.
    Column("withdrawn", Text),
    # The exam that a person gave its images to.
    Column("heir_id", Integer, index=True),
    # How many versions went out on its study or its images under a patient who has since been erased.
    Column("erased_versions", Integer, nullable=False, server_default="0"),
    # Concluded in shadow mode and never sent, so grading it again sends nothing either.
    Column("in_shadow", Boolean, nullable=False, server_default=false()),
    Column(
        "search_text",
        Text,
        nullable=False,
        server_default="",
        default=lambda context: search_text(context.get_current_parameters()),
    ),
    # Not unique: two people's images can come under one id, or none.
    Index(None, "study_uid", "patient_id", "issuer"),
    Index(None, "state", "origin", "quiet_until"),
    # Partial, or SQLite would walk it to find the exams that are not withdrawn.
    Index(None, "withdrawn", sqlite_where=_IS_WITHDRAWN, postgresql_where=_IS_WITHDRAWN),
    one_of("origin", "live", "pulled"),
    one_of("state", "open", "held", "done"),
    sqlite_autoincrement=True,
)

images = Table(
    "images",
    metadata,
    row_id(),
    owner("exam_id", "exams"),
    Column("sop_instance_uid", Text, nullable=False),
    Column("sop_class_uid", Text, nullable=False),
    Column("series_uid", Text, nullable=False),
    Column("series_number", BigInteger),
    Column("instance_number", BigInteger),
    Column("frame_count", BigInteger, nullable=False),
    Column("digest", Text, nullable=False),
    # A name in the spool, or null once retention has removed the pixels.
    Column("file", Text, index=True),
    Column("size", BigInteger, nullable=False),
    # A conflict is other content under a known UID. It is kept and flagged, and never used.
    Column("state", Text, nullable=False),
    # Live images are analysed before pulled ones.
    Column("urgent", Boolean, nullable=False, default=True),
    Column("attempts", Integer, nullable=False, default=0),
    Column("received_at", Double, nullable=False),
    # Of the encoded pixels alone, so it outlasts new UIDs and corrected details. Null from release 0.1.0.
    Column("pixel_digest", Text, index=True),
    # Of the first and last usable frames once they are decoded, so it outlasts lossless compression too.
    Column("screen_digest", Text, index=True),
    # An `Exclusion`, once the image no longer counts.
    Column("excluded", Text),
    UniqueConstraint("sop_instance_uid", "exam_id", "digest"),
    Index(None, "state", "urgent", "exam_id"),
    one_of("state", "received", "analysed", "conflict"),
    sqlite_autoincrement=True,
)


def same_pixels(one: FromClause, other: FromClause) -> ColumnElement[bool]:
    """That two rows of `images` hold one picture, in any lossless compression."""
    return (one.c.pixel_digest == other.c.pixel_digest) | (one.c.screen_digest == other.c.screen_digest)


# Apart from `images`, so that scans of that table stay short. A row outlives the image's pixels.
analyses = Table(
    "analyses",
    metadata,
    owner("image_id", "images"),
    # Features are comparable only under one key: the same encoder and preprocessing.
    Column("feature_key", Text, nullable=False),
    Column("set_aside", Text),
    Column("frames", JSON, nullable=False),
    Column("features", LargeBinary),
    UniqueConstraint("image_id", "feature_key"),
)

# Cleaned frames of labelled exams, from which newer features can be computed once the images are gone.
kept_frames = Table(
    "kept_frames",
    metadata,
    Column("image_id", ForeignKey("images.id", ondelete="CASCADE"), primary_key=True),
    # Null for an image that was considered and left out.
    Column("content", LargeBinary),
)

results = Table(
    "results",
    metadata,
    row_id(),
    owner("exam_id", "exams"),
    Column("version", Integer, nullable=False),
    Column("current", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    Column("model_id", Text, nullable=False),
    # The fields of `ModelSummary`, so that an amended report can still describe a retired model.
    Column("model", JSON, nullable=False, default=dict),
    # The likeliest class, and the prediction set joined by commas.
    Column("top_class", Text),
    Column("prediction_set", Text),
    Column("novelty", Double),
    Column("signature", JSON, nullable=False),
    # The fields of `Grading`, and of each `SourceImage`.
    Column("grading", JSON, nullable=False),
    Column("images", JSON, nullable=False),
    Column("lab_sentences", JSON, nullable=False),
    # The fields of `ExamContext`. Null in results from release 0.1.0.
    Column("context", JSON),
    Column("created_at", Double, nullable=False, index=True),
    UniqueConstraint("exam_id", "version"),
    Index(None, "current", "status", "reason"),
    one_of("status", "assessed", "not_assessed", "failed"),
    sqlite_autoincrement=True,
)

# Encoded once, so every retry sends the same bytes under the same UID.
reports = Table(
    "reports",
    metadata,
    row_id(),
    # Null for an HL7 score message, which belongs to a patient alone.
    owner("result_id", "results", nullable=True),
    Column("patient_id", Text, nullable=False, index=True),
    Column("issuer", Text, nullable=False),
    Column("kind", Text, nullable=False),
    # The SOP Instance UID, or the HL7 control id.
    Column("uid", Text, nullable=False, unique=True),
    Column("sop_class_uid", Text),
    Column("series_uid", Text),
    Column("created_at", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
    # What it is about. Each report replaces the earlier ones on its topic: see `store/told.py`.
    Column("topic", Text, nullable=False, server_default="", index=True),
    Column("is_withdrawal", Boolean, nullable=False, server_default=false()),
    one_of("kind", "coded", "text", "summary", "hl7", "rejection"),
    sqlite_autoincrement=True,
)

# What each destination has been told, and is still to be told.
outbox = Table(
    "outbox",
    metadata,
    row_id(),
    owner("report_id", "reports"),
    Column("destination", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("next_attempt_at", Double, nullable=False),
    Column("last_error", Text),
    Column("queued_at", Double, nullable=False),
    Column("delivered_at", Double),
    # Set before the first send. A peer may hold a report although its confirmation never came.
    Column("offered", Boolean, nullable=False, server_default=false()),
    Column("refusals", Integer, nullable=False, server_default="0"),
    UniqueConstraint("report_id", "destination"),
    Index(None, "state", "destination", "next_attempt_at"),
    one_of("state", "waiting", "delivered", "parked", "superseded", "dropped"),
    sqlite_autoincrement=True,
)

delivery_attempts = Table(
    "delivery_attempts",
    metadata,
    row_id(),
    owner("outbox_id", "outbox"),
    Column("at", Double, nullable=False),
    # Null for a success.
    Column("error", Text),
)

# Images that a rejection note has named. The note may come before them.
rejections = Table(
    "rejections",
    metadata,
    Column("study_uid", Text, primary_key=True),
    Column("sop_instance_uid", Text, primary_key=True),
    Column("patient_id", Text, primary_key=True, index=True),
    Column("received_at", Double, nullable=False),
)

# Studies that `liverd pull` asked for by C-MOVE, so that the listener can tell them from forwarded ones.
pull_requests = Table(
    "pull_requests",
    metadata,
    Column("study_uid", Text, primary_key=True),
    Column("requested_at", Double, nullable=False),
    Column("finished_at", Double),
)

audit = Table(
    "audit",
    metadata,
    row_id(),
    Column("at", Double, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("patient_id", Text, index=True),
    Column("issuer", Text),
    Column("detail", Text, nullable=False),
)

# Running totals of events that leave no other row, such as rejected associations.
counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", BigInteger, nullable=False),
)

# Facts about this installation, such as its device UID.
facts = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
