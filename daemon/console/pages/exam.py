"""One exam: its page, its pictures, and what a person can do to it."""

import time
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query
from sqlalchemy import Connection, Row, select
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from liverd.daemon.console import exam_record
from liverd.daemon.console.lab_history import lab_history
from liverd.daemon.console.pictures import View
from liverd.daemon.console.site import PageRequest, RowId, SignedIn, see_other
from liverd.daemon.labels.store import exam_claims, exam_entry
from liverd.daemon.store import audit, holds, outbox, told
from liverd.daemon.store.exams import Exclusion, exclude_images, include_images, note_grades_seen
from liverd.daemon.store.patients import current_identities
from liverd.daemon.store.tables.core import audit as audit_trail
from liverd.daemon.store.tables.core import exams, images
from liverd.daemon.upkeep import requests
from liverd.models.errors import InputError
from liverd.models.ultrasound.results import HepatorenalIndex

router = APIRouter(prefix="/exams/{exam_id}")
_THUMBNAIL_WIDTH = 560
_SAME_VIEWING_SECONDS = 600

Decision = Literal["release", "dismiss", "withdraw"]


def stored_exam(connection: Connection, exam_id: int) -> Row:
    if exam := connection.execute(select(exams).where(exams.c.id == exam_id)).first():
        return exam
    raise HTTPException(404, f"There is no exam {exam_id}. It may have been erased, or passed its retention.")


@router.get("")
def exam_page(visit: SignedIn, exam_id: RowId) -> Response:
    site = visit.site
    with site.database.read() as connection:
        exam = stored_exam(connection, exam_id)
        versions = exam_record.versions(connection, exam_id)
        is_unseen = exam.grade_visible_at is None and any(each.verdict.grading.probabilities for each in versions)
        is_hidden = is_unseen and (site.settings.reports.shadow or exam.origin == "pulled")
        rivals = _rivals(connection, exam)
        values = {
            "versions": [] if is_hidden else versions,
            "pictures": exam_record.pictures(
                connection, exam_id, versions[0].verdict if versions and not is_hidden else None
            ),
            "gone_out": told.holders_of(connection, exam_id),
            "present_id": current_identities(connection, site.settings, [exam])[exam.id][0],
            "deliveries": exam_record.deliveries(connection, exam_id),
            "entry": exam_entry(connection, exam_id),
            "claims": exam_claims(connection, exam_id),
            # The lab scores would sway a label that is to be given blind.
            "labs": None if is_hidden else lab_history(connection, site.settings, exam),
        }
    visit.saw("viewed", [(f"exam {exam_id}", exam.patient_id, exam.issuer)])
    visit.saw(
        "listed",
        ((f"exam {other.id}", other.patient_id, other.issuer) for other in (rival["exam"] for rival in rivals)),
    )
    if is_unseen and not is_hidden:
        _reveal(visit, exam_id)
    is_blind = exam.grade_visible_at is None and (is_hidden or not is_unseen)
    return visit.page("exam.html", exam=exam, rivals=rivals, is_hidden=is_hidden, is_blind=is_blind, **values)


@router.post("/reveal")
def reveal(visit: SignedIn, exam_id: RowId) -> Response:
    _reveal(visit, exam_id)
    return see_other(f"/exams/{exam_id}")


@router.post("/retry")
def retry(visit: SignedIn, exam_id: RowId) -> Response:
    with visit.site.database.write() as connection:
        _record(connection, visit, "retry", stored_exam(connection, exam_id))
        outbox.retry(connection, exam_id)
    return see_other(f"/exams/{exam_id}?done=retried")


@router.get("/confirm/{action}")
def confirmation(visit: SignedIn, exam_id: RowId, action: Decision) -> Response:
    with visit.site.database.read() as connection:
        exam = stored_exam(connection, exam_id)
        rivals, gone_out = _rivals(connection, exam), told.holders_of(connection, exam_id)
    shown = [exam, *(rival["exam"] for rival in rivals)]
    visit.saw("listed", ((f"exam {each.id}", each.patient_id, each.issuer) for each in shown))
    return visit.page("exam_confirm.html", exam=exam, action=action, rivals=rivals, gone_out=gone_out)


@router.post("/release")
def release(visit: SignedIn, exam_id: RowId) -> Response:
    return _decide(visit, exam_id, requests.release_exam, "released")


@router.post("/dismiss")
def dismiss(visit: SignedIn, exam_id: RowId) -> Response:
    return _decide(visit, exam_id, requests.dismiss_exam, "dismissed")


@router.post("/withdraw")
def withdraw(visit: SignedIn, exam_id: RowId) -> Response:
    return _decide(visit, exam_id, requests.withdraw_exam, "withdrawn")


def _decide(visit: PageRequest, exam_id: int, decide: Callable[[Connection, int, str], None], notice: str) -> Response:
    with visit.site.database.write() as connection:
        stored_exam(connection, exam_id)
        try:
            decide(connection, exam_id, visit.user)
        except InputError as error:
            raise HTTPException(409, f"{error} Someone else may have settled it.") from error
    visit.site.queues.forget()
    return see_other(f"/exams/{exam_id}?done={notice}")


def _rivals(connection: Connection, exam: Row) -> list[dict[str, Any]]:
    found = holds.rivals(connection, exam) if exam.state == "held" or exam.withdrawn else []
    return [{"exam": rival.exam, "gone_out": told.holders_of(connection, rival.exam.id)} for rival in found]


@router.get("/images/{image_id}/{view}.png")
async def picture(
    visit: SignedIn,
    exam_id: RowId,
    image_id: RowId,
    view: View,
    frame: Annotated[int | None, Query(ge=1)] = None,
    full: bool = False,
    regions: bool = False,
) -> Response:
    file = await run_in_threadpool(_open_image, visit, exam_id, image_id)
    index = await run_in_threadpool(_index_on, visit, exam_id, image_id, frame) if regions else None
    if png := await visit.site.pictures.png(image_id, file, frame, view, None if full else _THUMBNAIL_WIDTH, index):
        return Response(png, media_type="image/png")
    raise HTTPException(502, "This image can't be drawn. It may be damaged, or the workers may be too busy.")


@router.post("/images/{image_id}/{action}")
def count_image(visit: SignedIn, exam_id: RowId, image_id: RowId, action: Literal["exclude", "include"]) -> Response:
    with visit.site.database.write() as connection:
        exam, change = stored_exam(connection, exam_id), exclude_images if action == "exclude" else include_images
        if change(connection, exam_id, [_uid_of(connection, exam_id, image_id)], Exclusion.PERSON):
            _record(connection, visit, f"{action}_image", exam)
    return see_other(f"/exams/{exam_id}?done={action}d")


def _uid_of(connection: Connection, exam_id: int, image_id: int) -> str:
    if uid := connection.scalar(select(images.c.sop_instance_uid).filter_by(id=image_id, exam_id=exam_id)):
        return str(uid)
    raise HTTPException(404, "This image is no longer stored.")


def _index_on(visit: PageRequest, exam_id: int, image_id: int, frame: int | None) -> HepatorenalIndex | None:
    """The exam's hepatorenal index, if its regions lie on this very frame."""
    with visit.site.database.read() as connection:
        versions, uid = exam_record.versions(connection, exam_id), _uid_of(connection, exam_id, image_id)
    index = versions[0].verdict.grading.hepatorenal if versions else None
    return index if index and (index.sop_instance_uid, index.frame) == (uid, frame) else None


def _open_image(visit: PageRequest, exam_id: int, image_id: int) -> str:
    """A picture can name its patient, so it is recorded too, unless its page just was."""
    with visit.site.database.read() as connection:
        exam = stored_exam(connection, exam_id)
        file = connection.scalar(select(images.c.file).where(images.c.id == image_id, images.c.exam_id == exam_id))
        seen = {"patient_id": exam.patient_id, "actor": visit.user, "action": "viewed", "detail": f"exam {exam_id}"}
        lately = audit_trail.c.at > time.time() - _SAME_VIEWING_SECONDS
        is_recorded = connection.scalar(select(audit_trail.c.id).filter_by(**seen).where(lately).limit(1))
    if file is None:
        raise HTTPException(404, "This image is no longer stored.")
    if not is_recorded:
        visit.saw("viewed", [(f"exam {exam_id}", exam.patient_id, exam.issuer)])
    return file


def _reveal(visit: PageRequest, exam_id: int) -> None:
    """From now on a label for this exam may have been swayed."""
    with visit.site.database.write() as connection:
        exam = stored_exam(connection, exam_id)
        if exam.grade_visible_at is None:
            note_grades_seen(connection, [exam_id])
            _record(connection, visit, "grade_shown", exam)


def _record(connection: Connection, visit: PageRequest, action: str, exam: Row) -> None:
    audit.record(connection, visit.user, action, f"exam {exam.id}", exam.patient_id, exam.issuer)
