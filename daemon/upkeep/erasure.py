"""Erasing one patient, and nobody else."""

import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import ColumnElement, Connection, Table, delete, select

from liverd.config.settings import Settings
from liverd.daemon.base.batching import batches
from liverd.daemon.formats.dicom.header import BadHeader, read_header
from liverd.daemon.formats.hl7.reading import MessageParser
from liverd.daemon.labs.erasing import ERASURES, erase_messages
from liverd.daemon.labs.rereading import read_ahead
from liverd.daemon.store import audit, counters, outbox, told
from liverd.daemon.store.changes import mark_changed
from liverd.daemon.store.database import Database
from liverd.daemon.store.lost_images import still_named
from liverd.daemon.store.results import bequeath_versions
from liverd.daemon.store.spool import Spool
from liverd.daemon.store.tables import core, metadata
from liverd.daemon.store.tables.core import exams, images, pull_requests, rejections, reports
from liverd.daemon.store.tables.labels import label_claims
from liverd.daemon.store.tables.labs import hl7_messages, hl7_orders, lab_changes
from liverd.daemon.upkeep.erasure_plan import OWED_CORRECTION, ErasurePlan, Wanted, owes_correction, plan_erasure
from liverd.daemon.upkeep.leftovers import remove_leftovers
from liverd.models.errors import InputError

# A file without a row that is any younger may be on its way in.
_ARRIVING_SECONDS = 300
_POSTGRESQL = (
    "PostgreSQL keeps deleted rows in its files until `VACUUM FULL`, and in its write-ahead log, archives and replicas "
    "until those are recycled."
)


@dataclass(frozen=True)
class Erased:
    """How much an erasure removed."""

    exams: int
    messages: int


def prepare_erasure(settings: Settings, database: Database, wanted: Wanted) -> ErasurePlan:
    """The plan to show to a person. It goes by today's settings, even if the daemon has not caught up with them."""
    read_ahead(database, settings, MessageParser(settings), [wanted.patient_id])
    with database.read() as connection:
        return plan_erasure(connection, settings, wanted)


def erase_patient(
    settings: Settings,
    database: Database,
    wanted: Wanted,
    agreed: ErasurePlan | None = None,
    drop_corrections: bool = False,
) -> Erased:
    """Remove the patient's rows and images. `agreed` is the plan that a person was shown. Call `sweep` afterwards."""
    shown = (agreed or prepare_erasure(settings, database, wanted)).patient
    with database.write() as connection:
        plan = plan_erasure(connection, settings, wanted)
        if (plan.patient.details, plan.patient.identities) != (shown.details, shown.identities):
            raise InputError("The patient's details changed meanwhile, so nothing was erased. Run it again.")
        if not drop_corrections and owes_correction(connection, plan):
            raise InputError(f"Nothing was erased. {OWED_CORRECTION}")
        exam_ids = [exam.id for exam in plan.patient.exams]
        files = connection.scalars(
            select(images.c.file).where(images.c.exam_id.in_(exam_ids), images.c.file > "")
        ).all()
        for exam in plan.patient.exams:
            bequeath_versions(connection, exam)
        _erase_named_rows(connection, plan)
        _erase_messages(connection, plan)
        connection.execute(delete(exams).where(exams.c.id.in_(exam_ids)))
        counters.count(connection, ERASURES)
        erased = Erased(len(exam_ids), plan.message_count)
        audit.record(
            connection, audit.shell_user(), "erase", f"one patient, {erased.exams} exams, {erased.messages} messages"
        )
    spool = Spool(settings.state_dir)
    for name in files:
        spool.remove(name)
    return erased


def sweep(settings: Settings, database: Database, patient_ids: set[str]) -> list[str]:
    """Remove the copies that no row names, also after an erasure that was killed. Return what remains, in sentences."""
    spool, before = Spool(settings.state_dir), time.time() - _ARRIVING_SECONDS
    names = spool.names()
    while batch := set(islice(names, 500)):
        with database.read() as connection:
            batch -= set(still_named(connection, batch))
        # A file without a row has been erased, or was never acknowledged. Intake refuses one that goes under its hands.
        for name in batch:
            with suppress(FileNotFoundError):
                if spool.path(name).stat().st_mtime < before or _is_under(spool, name, patient_ids):
                    with database.write() as connection:
                        if not still_named(connection, [name]):
                            spool.remove(name)
    return remove_leftovers(settings, database) + ([] if database.is_sqlite else [_POSTGRESQL])


def _is_under(spool: Spool, name: str, patient_ids: set[str]) -> bool:
    try:
        return read_header(spool.path(name)).exam.patient_id in patient_ids
    except BadHeader:
        return False


def _erase_named_rows(connection: Connection, plan: ErasurePlan) -> None:
    """The rows that name the patient by id, and so don't go with an exam or a message."""
    own = {exam.id: exam for exam in plan.patient.exams}
    studies = {exam.study_uid for exam in own.values()}
    _erase_reports(connection, plan)
    for table in metadata.sorted_tables:
        if table.info.get("about_patient"):
            _erase_owned(connection, plan, table)
    waiting = label_claims.c.exam_id.is_(None)
    _erase_owned(connection, plan, label_claims, waiting)
    for column, values in (
        (label_claims.c.accession, {exam.accession for exam in own.values()}),
        (label_claims.c.study_uid, studies),
    ):
        connection.execute(
            delete(label_claims).where(waiting, label_claims.c.patient_id == "", column.in_(values - {""}))
        )
    connection.execute(delete(pull_requests).where(pull_requests.c.study_uid.in_(studies)))
    theirs = rejections.c.patient_id.in_(plan.ids)
    connection.execute(
        delete(rejections).where(theirs, *([rejections.c.study_uid.in_(studies)] if plan.others else []))
    )
    # The trail keeps who did what, but no longer to whom.
    trail, exam_entries = (
        core.audit.c,
        {f"exam {exam.id}": each is plan.patient for each in (*plan.others, plan.patient) for exam in each.exams},
    )
    entries = connection.execute(
        select(*trail["id", "patient_id", "issuer", "detail"]).where(trail.patient_id.in_(plan.ids))
    )
    forgotten = [
        entry.id for entry in entries if exam_entries.get(entry.detail, plan.owns(entry.patient_id, entry.issuer))
    ]
    for batch in batches(forgotten):
        connection.execute(core.audit.update().where(trail.id.in_(batch)).values(patient_id=None, issuer=None))


def _erase_owned(connection: Connection, plan: ErasurePlan, table: Table, *conditions: ColumnElement[bool]) -> None:
    names = [name for name in ("patient_id", "issuer", "birth") if name in table.c]
    found = select(*table.c[tuple(names)]).where(table.c.patient_id.in_(plan.ids), *conditions).distinct()
    for row in connection.execute(found).all():
        if plan.owns(*row):
            connection.execute(delete(table).filter_by(**row._mapping).where(*conditions))


def _erase_reports(connection: Connection, plan: ErasurePlan) -> None:
    """Score messages, and withdrawals of other patients' exams that were filed under this one."""
    orders = connection.execute(select(hl7_orders).where(hl7_orders.c.patient_id.in_(plan.ids)))
    topics = {told.scores_topic(row.order_number): plan.owns(row.patient_id, row.issuer, row.birth) for row in orders}
    theirs = {exam.study_uid for exam in plan.patient.exams}
    named = select(*reports.c["id", "patient_id", "issuer", "topic", "result_id", "is_withdrawal", "kind"])
    for report in connection.execute(named.where(reports.c.patient_id.in_(plan.ids))).all():
        if report.result_id is None and topics.get(report.topic, plan.owns(report.patient_id, report.issuer)):
            connection.execute(delete(reports).where(reports.c.id == report.id))
    in_studies = select(core.results.c.id).join(exams).where(exams.c.study_uid.in_(theirs))
    filed = (
        reports.c.result_id.in_(in_studies),
        reports.c.is_withdrawal,
        reports.c.kind != "hl7",
        reports.c.patient_id.in_(plan.ids),
    )
    outbox.drop(connection, [entry.id for entry in outbox.unsent(connection, *filed)])
    connection.execute(reports.update().where(*filed).values(content=b"", patient_id="", issuer=""))


def _erase_messages(connection: Connection, plan: ErasurePlan) -> None:
    erase_messages(connection, plan.patient.subjects, plan.patient.file)
    connection.execute(delete(hl7_messages).where(hl7_messages.c.id.in_(plan.unreadable)))
    shared = {name for other in plan.others for name, _ in other.identities} & plan.ids
    connection.execute(delete(lab_changes).where(lab_changes.c.patient_id.in_(plan.ids - shared)))
    mark_changed(connection, shared, live=False)
