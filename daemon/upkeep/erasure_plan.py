"""Choosing the one patient whom an erasure means, and saying what it will remove and what it won't."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection, Row, or_, select

from liverd.config.settings import Settings
from liverd.daemon.base.terminal import printable
from liverd.daemon.store import holds, outbox, told
from liverd.daemon.store.tables.core import audit, reports
from liverd.daemon.store.tables.labels import label_claims
from liverd.daemon.store.tables.labs import hl7_messages, lab_subjects
from liverd.daemon.upkeep.claimants import Claimant, claimants_of
from liverd.models.errors import InputError
from liverd.models.identity.details import Mention
from liverd.models.sentences import counted, listed

OWED_CORRECTION = (
    "A destination has not yet got a correction or a withdrawal, and would keep the wrong result. Erase once the "
    "daemon has delivered it (see `liverd outbox`), or add --drop-corrections."
)


class NothingHeld(InputError):
    """No patient answers to the id."""


@dataclass(frozen=True)
class Wanted:
    """A patient as a person names them. The rest tells apart several who have the id."""

    patient_id: str
    issuer: str | None = None
    birth: str | None = None
    exam_id: int | None = None


@dataclass(frozen=True)
class ErasurePlan:
    """Whose data goes, and who else has one of their ids."""

    patient: Claimant
    others: list[Claimant]
    default_issuer: str
    # Messages that could not be read, whose PID segment holds one of the ids.
    unreadable: list[int]

    @property
    def ids(self) -> set[str]:
        return {patient_id for patient_id, _ in self.patient.identities} - {""}

    @property
    def message_count(self) -> int:
        return len({subject.message_id for subject in self.patient.subjects}) + len(self.unreadable)

    def owns(self, patient_id: str, issuer: str | None, birth: str = "") -> bool:
        """Whether a row that says no more than this is the patient's: nobody else has as good a claim."""

        def claim(claimant: Claimant) -> tuple[bool, ...]:
            issuers, given = (
                claimant.issuers(patient_id, self.default_issuer),
                (issuer or self.default_issuer).casefold(),
            )
            holds_id = claimant.file is not None and any(
                name == patient_id for name, _ in claimant.file.person.identities
            )
            may_be = bool(issuers) and (given in issuers or "" in {given, *issuers})
            return may_be, issuer is not None and given in issuers, claimant.is_born(birth), holds_id

        own = claim(self.patient)
        return own[0] and all(claim(other) < own for other in self.others)


def plan_erasure(connection: Connection, settings: Settings, wanted: Wanted) -> ErasurePlan:
    """Raises `InputError`, with the people to choose from, unless exactly one is meant."""
    if not (wanted.patient_id.strip() or wanted.exam_id):
        raise InputError("The patient id is empty. For an exam without one, add --exam.")
    default = settings.labs.issuer or ""
    everyone = claimants_of(connection, wanted.patient_id, default)
    bearers = [claimant for claimant in everyone if claimant.issuers(wanted.patient_id, default)]
    if not bearers:
        bearers = everyone = _known_only_by_id(connection, wanted)
    meant = [claimant for claimant in bearers if _is_meant(claimant, wanted, default)]
    if len(meant) != 1:
        problem = "More than one person has that id" if meant else "Nobody with that id fits"
        choices = [f"  {describe(claimant)}" for claimant in meant or bearers]
        raise InputError("\n".join([f"{problem}. Choose with --issuer, --birth-date or --exam:", *choices]))
    (patient,) = meant
    ids = {patient_id for patient_id, _ in patient.identities} - {""}
    others = [other for other in everyone if other is not patient and any(other.issuers(name, default) for name in ids)]
    unreadable = [key for key in _unreadable(connection, ids) if not others]
    return ErasurePlan(patient, others, default, unreadable)


def _is_meant(claimant: Claimant, wanted: Wanted, default: str) -> bool:
    return (
        (wanted.issuer is None or (wanted.issuer or default).casefold() in claimant.issuers(wanted.patient_id, default))
        and (wanted.birth is None or claimant.is_born(wanted.birth))
        and (wanted.exam_id is None or any(exam.id == wanted.exam_id for exam in claimant.exams))
    )


def _known_only_by_id(connection: Connection, wanted: Wanted) -> list[Claimant]:
    """Those who have no exam and no readable message, but a waiting label, a score message or an audit entry."""
    issuers = {
        issuer or ""
        for table in (label_claims, audit, reports)
        for issuer in connection.scalars(
            select(table.c.issuer).where(table.c.patient_id == wanted.patient_id).distinct()
        )
    }
    if not (issuers or _unreadable(connection, {wanted.patient_id})):
        raise NothingHeld("liverd holds nothing under that patient id.")
    named = sorted(issuers - {""}) or [wanted.issuer or ""]
    return [Claimant.of(Mention(wanted.patient_id, issuer)) for issuer in named]


def _unreadable(connection: Connection, ids: set[str]) -> list[int]:
    """The messages that name nobody readably, but have one of the ids as a whole value in a PID segment."""
    if not ids:
        return []
    any_id = b"|".join(re.escape(patient_id.encode()) for patient_id in ids)
    in_pid = re.compile(rb"PID\W[^\r\n]*(?<![A-Za-z0-9])(?:%b)(?![A-Za-z0-9])" % any_id)
    query = select(hl7_messages.c.id, hl7_messages.c.content).join(lab_subjects).where(lab_subjects.c.patient_id == "")
    return [key for key, content in connection.execute(query) if content and in_pid.search(content)]


def describe(claimant: Claimant) -> str:
    """One line that a person can know the patient by."""
    details, birth = claimant.details, claimant.details.birth
    ids = [f"{name or '(no id)'} ({issuer or 'no issuer'})" for name, issuer in sorted(claimant.identities)]
    born = "-".join(filter(None, (birth[:4], birth[4:6], birth[6:]))) or "unknown"
    exams = f"exam{'s' * (len(claimant.exams) > 1)} {', '.join(str(exam.id) for exam in claimant.exams)}"
    messages = counted(len({subject.message_id for subject in claimant.subjects}), "lab message")
    who = f"{details.name.replace('^', ' ').strip() or '(no name)'}, born {born}, id {listed(ids)}"
    return printable(f"{who}: {exams if claimant.exams else 'no exam'}, {messages}")


def preview(connection: Connection, plan: ErasurePlan) -> Iterator[str]:
    """What a person must know before they agree."""
    yield f"To be erased, with their reports, scores and labels:\n  {describe(plan.patient)}"
    if plan.unreadable:
        yield f"  {counted(len(plan.unreadable), 'message')} that could not be read, with the id in a PID segment"
    if unsent := _unsent(connection, plan):
        yield f"{counted(len(unsent), 'report')} not yet delivered will never be sent."
    if owes_correction(connection, plan):
        yield OWED_CORRECTION
    yield from remaining(connection, plan)


def owes_correction(connection: Connection, plan: ErasurePlan) -> bool:
    """Whether a destination may hold a result whose correction or withdrawal is still being written, or waits."""
    is_reopened = any(exam.state == "open" and told.holders_of(connection, exam.id) for exam in plan.patient.exams)
    return is_reopened or any(told.is_correction(connection, entry) for entry in _unsent(connection, plan))


def _unsent(connection: Connection, plan: ErasurePlan) -> list[Row]:
    """The undelivered reports that would go. Another exam's withdrawal may be filed under this patient."""
    exam_ids = {exam.id for exam in plan.patient.exams}
    may_be_theirs = or_(reports.c.patient_id.in_(plan.ids), *map(outbox.of_exam, exam_ids))
    return [
        entry
        for entry in outbox.unsent(connection, may_be_theirs)
        if entry.exam_id in exam_ids
        or ((entry.exam_id is None or entry.is_withdrawal) and plan.owns(entry.patient_id, entry.issuer))
    ]


def remaining(connection: Connection, plan: ErasurePlan) -> Iterator[str]:
    """What stays in liverd that could be taken for the patient's."""
    for other in plan.others:
        yield f"Not erased, as someone else who has the id:\n  {describe(other)}"
    if plan.others and (count := len(_unreadable(connection, plan.ids))):
        yield f"Not erased, as it can't be told whose they are: {counted(count, 'unreadable message')} with the id."
    own = {exam.id for exam in plan.patient.exams}
    twins = {twin for exam in plan.patient.exams for twin in holds.sharing_images(connection, exam.id)} - own
    for exam_id in sorted(twins):
        yield f"Not erased, as it is filed under another patient: exam {exam_id}, which has some of the same images."
