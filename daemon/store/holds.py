"""Exams whose patient is in doubt: holding them, and settling whose the images are."""

import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, select, union

from liverd.daemon.store import exams as lifecycle
from liverd.daemon.store.changes import mark_changed
from liverd.daemon.store.conflicts import SAME_PIXELS, TWO_EXAMS, TWO_PATIENTS
from liverd.daemon.store.patients import load_people, mention_of
from liverd.daemon.store.tables.core import analyses, exams, images, same_pixels
from liverd.models.identity.details import Mention, is_same_person
from liverd.models.identity.people import whose
from liverd.models.ultrasound.results import Exclusion, Withdrawal

log = logging.getLogger(__name__)

_own, _theirs = images.alias(), images.alias()
_EXAM = select(exams).where(exams.c.id == bindparam("exam_id"))
# A dismissed exam is held again if its images come again.
_CLAIMS = exams.c.withdrawn.is_(None) | (exams.c.state == "held")
_STANDING = select(exams).where(_CLAIMS, exams.c.id != bindparam("exam_id")).order_by(exams.c.id)
_PAIRS = (
    _own.c.exam_id == bindparam("exam_id"),
    _theirs.c.exam_id != bindparam("exam_id"),
    _own.c.excluded.is_(None),
    _theirs.c.excluded.is_(None),
)
_SAME_UID, _SAME_PIXELS = _own.c.sop_instance_uid == _theirs.c.sop_instance_uid, same_pixels(_own, _theirs)
# Blank screens and title pages are the same for everyone, so only an image that shows tissue says anything.
_SHOWS_TISSUE = select(analyses.c.image_id).where(
    analyses.c.image_id.in_([_own.c.id, _theirs.c.id]), analyses.c.features.is_not(None)
)
_RIVALS = {
    TWO_PATIENTS: _STANDING.where(exams.c.study_uid == bindparam("study_uid")),
    TWO_EXAMS: _STANDING.where(exams.c.id.in_(select(_theirs.c.exam_id).where(*_PAIRS, _SAME_UID))),
    SAME_PIXELS: _STANDING.where(
        exams.c.id.in_(select(_theirs.c.exam_id).where(*_PAIRS, _SAME_PIXELS, _SHOWS_TISSUE.exists()))
    ),
}
_SHARED = union(
    *(
        select(_theirs.c.sop_instance_uid).where(*_PAIRS, alike, _theirs.c.exam_id == bindparam("rival_id"))
        for alike in (_SAME_UID, _SAME_PIXELS)
    )
)


class Rival(NamedTuple):
    """Another exam that claims an exam's study or images."""

    exam: Row
    reason: str


def is_one_patient(connection: Connection, one: Mention, other: Mention) -> bool:
    """Whether two images' details are one patient's: by their look, or by the registry's merges and corrections."""
    if one.identity == other.identity and is_same_person(one, other):
        return True
    is_renamed, is_redated = one.patient_id != other.patient_id, one.birth and other.birth and one.birth != other.birth
    if not (is_renamed or (is_redated and one.issuer == other.issuer)):
        return False
    people = load_people(connection, [one.patient_id, other.patient_id])
    person, second = (whose(people, mention._replace(sex="")).person for mention in (one, other))
    return person is not None and person is second and bool(is_renamed or person.births)


def rivals(connection: Connection, exam: Any, reasons: Iterable[str] = tuple(_RIVALS)) -> list[Rival]:
    """The other exams that claim this one's study or any of its images."""
    found: dict[int, Rival] = {}
    for reason in reasons:
        for other in connection.execute(_RIVALS[reason], {"exam_id": exam.id, "study_uid": exam.study_uid}).all():
            if reason != SAME_PIXELS or not is_one_patient(connection, mention_of(exam), mention_of(other)):
                found.setdefault(other.id, Rival(other, reason))
    return list(found.values())


def sharing_images(connection: Connection, exam_id: int) -> set[int]:
    """The other exams that store any of this one's images, whether or not they count there."""
    others = select(_theirs.c.exam_id).where(*_PAIRS[:2])
    alike = ((_SAME_UID,), (_SAME_PIXELS, _SHOWS_TISSUE.exists()))
    return {other for how in alike for other in connection.scalars(others.where(*how), {"exam_id": exam_id})}


def hold_if_disputed(connection: Connection, exam_id: int, reasons: Iterable[str] = tuple(_RIVALS)) -> None:
    """Hold an exam and its rivals, if it has any."""
    exam = connection.execute(_EXAM, {"exam_id": exam_id}).one()
    found = rivals(connection, exam, reasons)
    for held, reason in [*found, *((exam, reason) for _, reason in found[:1])]:
        if held.state != "held":
            lifecycle.revise(connection, exams.c.id == held.id, state="held", hold_reason=reason)
            mark_changed(connection, [held.patient_id], live=False)
            log.warning("Exam %d is held. %s See `liverd exams --state held`.", held.id, reason)


def release(connection: Connection, exam_id: int) -> bool:
    """Give a held or withdrawn exam its images, and so take them from its rivals. False if it is neither."""
    exam = connection.execute(_EXAM, {"exam_id": exam_id}).one()
    counting = select(images.c.sop_instance_uid).where(lifecycle.COUNTING)
    if not (exam.state == "held" or exam.withdrawn) or exam.withdrawn == Withdrawal.NO_IMAGES_LEFT:
        return False
    losers = [rival.exam for rival in rivals(connection, exam)]
    for rival in losers:
        shared = set(connection.scalars(_SHARED, {"exam_id": exam_id, "rival_id": rival.id}))
        if rival.study_uid == exam.study_uid or shared >= set(connection.scalars(counting.filter_by(exam_id=rival.id))):
            lifecycle.withdraw(connection, rival.id, Withdrawal.NOT_THIS_PATIENT, heir_id=exam_id)
        else:
            lifecycle.exclude_images(connection, rival.id, shared, Exclusion.OTHER_EXAM)
    again = {"withdrawn": None, "heir_id": None, "regrade": True} if exam.withdrawn else {}
    lifecycle.revise(connection, exams.c.id == exam_id, state="open", hold_reason=None, **again)
    release_undisputed(connection, [rival.id for rival in losers])
    return True


def dismiss(connection: Connection, exam_id: int) -> None:
    """Record that an exam's images are not its patient's. Its rivals stay held, as they may be nobody's either."""
    lifecycle.withdraw(connection, exam_id, Withdrawal.NOT_THIS_PATIENT)


def release_undisputed(connection: Connection, exam_ids: Iterable[int]) -> None:
    """Let those of the exams go on that are held, but have lost their last rival."""
    for exam_id in exam_ids:
        exam = connection.execute(_EXAM, {"exam_id": exam_id}).one()
        if exam.state == "held" and not rivals(connection, exam):
            lifecycle.revise(connection, exams.c.id == exam_id, state="open", hold_reason=None)
