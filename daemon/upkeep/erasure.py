"""Erasing one patient."""

from sqlalchemy import Connection, delete, select, tuple_

from liverd.config.settings import Settings
from liverd.daemon.labels import store as labels
from liverd.daemon.labs import upkeep as labs
from liverd.daemon.store import audit
from liverd.daemon.store.database import Database
from liverd.daemon.store.spool import Spool
from liverd.daemon.store.tables import core
from liverd.daemon.store.tables.core import exams, images, pull_requests, reports
from liverd.models.errors import InputError


def erase_patient(settings: Settings, database: Database, patient_id: str, issuer: str | None) -> tuple[int, int]:
    """Under every id that was merged with this one. Return how many exams and lab messages went."""
    with database.write() as connection:
        identities = _identities(connection, settings, patient_id, issuer)
        theirs = tuple_(exams.c.patient_id, exams.c.issuer).in_(identities)
        label_count = sum(labels.erase_patient(connection, *identity) for identity in identities)
        message_count = labs.erase_patient(connection, settings, patient_id, issuer)
        files = connection.scalars(select(images.c.file).join(exams).where(theirs, images.c.file > "")).all()
        connection.execute(
            delete(pull_requests).where(pull_requests.c.study_uid.in_(select(exams.c.study_uid).where(theirs)))
        )
        connection.execute(delete(reports).where(tuple_(reports.c.patient_id, reports.c.issuer).in_(identities)))
        exam_count = connection.execute(delete(exams).where(theirs)).rowcount
        # The trail keeps who did what, but no longer to whom.
        trail, forgotten = core.audit.c, 0
        for name, known in identities:
            named = core.audit.update().where(
                trail.patient_id == name, trail.issuer.is_(None) | (trail.issuer == known)
            )
            forgotten += connection.execute(named.values(patient_id=None, issuer=None)).rowcount
        if not (exam_count or message_count or label_count or forgotten):
            raise InputError("liverd holds nothing under that patient id.")
        audit.record(
            connection, audit.shell_user(), "erase", f"one patient, {exam_count} exams, {message_count} messages"
        )
    # If this is interrupted, housekeeping removes the files, as no row names them.
    for name in files:
        Spool(settings.state_dir).remove(name)
    if database.is_sqlite:
        with database.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return exam_count, message_count


def _identities(
    connection: Connection, settings: Settings, patient_id: str, issuer: str | None
) -> list[tuple[str, str]]:
    """Images often lack the issuer that the laboratory sends, so an exam without one counts as the patient's."""
    if not patient_id.strip():
        raise InputError("The patient id is empty.")
    known = labs.known_identities(connection, settings, patient_id, issuer)
    imaged = set(connection.scalars(select(exams.c.issuer).where(exams.c.patient_id == patient_id)))
    named = {issuer} if issuer is not None else imaged - {""}
    if len(named) > 1:
        raise InputError(f"That id exists under the issuers {sorted(named)}. Choose one with --issuer.")
    identities = known | {(patient_id, name) for name in named}
    return sorted(identities | {(name, "") for name in (patient_id, *(name for name, _ in identities))})
