"""Erasing one patient."""

from sqlalchemy import delete, select

from liverd.config.settings import Settings
from liverd.daemon.labels import store as labels
from liverd.daemon.labs import upkeep as labs
from liverd.daemon.store import audit
from liverd.daemon.store.database import Database
from liverd.daemon.store.spool import Spool
from liverd.daemon.store.tables import core
from liverd.daemon.store.tables.core import exams, pull_requests, reports
from liverd.daemon.upkeep.retention import remove_exams
from liverd.models.errors import InputError


def erase_patient(settings: Settings, database: Database, patient_id: str, issuer: str | None) -> int:
    """Return how many exams went. If it is interrupted, running it again finishes it."""
    if not patient_id.strip():
        raise InputError("The patient id is empty.")
    with database.write() as connection:
        if issuer is None:
            issuers = set(connection.scalars(select(exams.c.issuer).where(exams.c.patient_id == patient_id)))
            if len(issuers) > 1:
                raise InputError(f"That id exists under the issuers {sorted(issuers)}. Choose one with --issuer.")
            issuer = issuers.pop() if issuers else ""
        theirs = (exams.c.patient_id == patient_id) & (exams.c.issuer == issuer)
        labels.erase_patient(connection, patient_id, issuer)
        labs.erase_patient(connection, settings, patient_id, issuer)
        connection.execute(
            delete(pull_requests).where(pull_requests.c.study_uid.in_(select(exams.c.study_uid).where(theirs)))
        )
        connection.execute(delete(reports).where(reports.c.patient_id == patient_id, reports.c.issuer == issuer))
        # The trail keeps who did what, but no longer to whom.
        named = (core.audit.c.patient_id == patient_id) & (
            core.audit.c.issuer.is_(None) | (core.audit.c.issuer == issuer)
        )
        connection.execute(core.audit.update().where(named).values(patient_id=None, issuer=None))
    removed = remove_exams(database, Spool(settings.state_dir), theirs)
    with database.write() as connection:
        audit.record(connection, audit.shell_user(), "erase", f"one patient, {removed} exams")
    if database.is_sqlite:
        with database.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return removed
