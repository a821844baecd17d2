"""Measurements from exams, and the worklist."""

from sqlalchemy import Column, Date, Double, Index, Integer, Table, Text, UniqueConstraint

from liverd.daemon.store.tables.base import metadata, one_of, row_id

# What scanners' Structured Reports held. A report may come before its study's images, so it names no exam's row.
scanner_measurements = Table(
    "scanner_measurements",
    metadata,
    row_id(),
    Column("study_uid", Text, nullable=False, index=True),
    Column("patient_id", Text, nullable=False, index=True),
    Column("issuer", Text, nullable=False),
    Column("birth", Text, nullable=False),
    Column("sop_instance_uid", Text, nullable=False),
    # The report's own date and time, as digits. Of several in one study, the newest counts.
    Column("written", Text, nullable=False),
    Column("received_at", Double, nullable=False),
    # Fields of `Measurement`.
    Column("quantity", Text, nullable=False),
    Column("value", Double, nullable=False),
    Column("method", Text, nullable=False),
    Column("as_sent", Text, nullable=False),
    Column("problem", Text),
    info={"about_patient": True},
)

# The present next step of everyone with results or exams. The lab job rewrites a row whenever its data change.
worklist = Table(
    "worklist",
    metadata,
    row_id(),
    Column("patient_id", Text, nullable=False),
    Column("issuer", Text, nullable=False),
    Column("birth", Text, nullable=False),
    Column("name", Text, nullable=False),
    # The name as a search looks for it.
    Column("search_text", Text, nullable=False, server_default=""),
    Column("sex", Text, nullable=False),
    # Fields of `NextStep`.
    Column("step", Text),
    Column("reason", Text, nullable=False),
    Column("day", Date),
    Column("due", Date),
    # The most urgent is 0.
    Column("priority", Integer, nullable=False),
    # "open", "closed" where there is nothing to do, or the clinician's decision that stands, with its note.
    Column("state", Text, nullable=False),
    Column("note", Text, nullable=False),
    # The day of the patient's newest result or exam, by which the row expires.
    Column("last_day", Date, nullable=False),
    UniqueConstraint("patient_id", "issuer", "birth"),
    # The list's order, with all that filters it, so that a page is found in the index alone.
    Index(None, "state", "priority", "due", "id", "day", "step"),
    one_of("state", "open", "closed", "referred", "done", "not_appropriate"),
    info={"about_patient": True},
    sqlite_autoincrement=True,
)

# Every decision of a clinician, with the step that it answered. The newest for a patient is the one that counts.
worklist_decisions = Table(
    "worklist_decisions",
    metadata,
    row_id(),
    Column("patient_id", Text, nullable=False, index=True),
    Column("issuer", Text, nullable=False),
    Column("birth", Text, nullable=False),
    # The fields of `Decision`.
    Column("state", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("step", Text, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("day", Date, nullable=False),
    one_of("state", "open", "referred", "done", "not_appropriate"),
    info={"about_patient": True},
    sqlite_autoincrement=True,
)
