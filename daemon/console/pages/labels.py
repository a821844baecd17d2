"""The label queue, and labelling. These pages never load liverd's grade."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query
from starlette.responses import Response

from liverd.daemon.console import exam_record
from liverd.daemon.console.exam_list import list_exams, to_label
from liverd.daemon.console.pages.exam import stored_exam
from liverd.daemon.console.site import PAGE_ROWS, Before, RowId, SignedIn, see_other
from liverd.daemon.labels import store
from liverd.models.ultrasound.results import GRADES

router = APIRouter(prefix="/labels")
_DOUBTS_SHOWN = 20


@router.get("")
def queue(visit: SignedIn, before: Before = None, skip: Annotated[int, Query(ge=0)] = 0) -> Response:
    with visit.site.database.read() as connection:
        doubts, doubt_count = store.review_queue(connection, _DOUBTS_SHOWN, skip), store.review_count(connection)
        rows = list_exams(connection, *to_label(), before=before, limit=PAGE_ROWS + 1)
    shown = rows[:PAGE_ROWS]
    seen = [(entry.exam_id, entry.key) for entry in doubts] + [(row.id, row) for row in shown]
    visit.saw("listed", ((f"exam {exam_id}", of.patient_id, of.issuer) for exam_id, of in seen))
    more = skip + _DOUBTS_SHOWN if skip + _DOUBTS_SHOWN < doubt_count else None
    return visit.page(
        "labels.html", doubts=doubts, doubt_count=doubt_count, more=more, rows=shown, **visit.paging(rows)
    )


@router.get("/{exam_id}")
def labelling(visit: SignedIn, exam_id: RowId) -> Response:
    with visit.site.database.read() as connection:
        exam = stored_exam(connection, exam_id)
        entry, claims = store.exam_entry(connection, exam_id), store.exam_claims(connection, exam_id)
        pictures = exam_record.pictures(connection, exam_id)
    visit.saw("viewed", [(f"exam {exam_id}", exam.patient_id, exam.issuer)])
    is_blind = exam.grade_visible_at is None
    return visit.page("label.html", exam=exam, entry=entry, claims=claims, pictures=pictures, is_blind=is_blind)


@router.post("/{exam_id}")
def save(
    visit: SignedIn,
    exam_id: RowId,
    grade: Annotated[Literal["normal", "mild", "moderate", "severe", "none"], Form()],
    fat_percent: Annotated[float | None, Form(ge=0, le=100)] = None,
    independent: Annotated[bool, Form()] = False,
    then: Annotated[Literal["exam", "next"], Form()] = "exam",
) -> Response:
    # The grade is never taken from the percentage, because biopsy and MRI have different thresholds.
    number = None if grade == "none" else GRADES.index(grade)
    with visit.site.database.write() as connection:
        was_doubted = bool((entry := store.exam_entry(connection, exam_id)) and entry.doubt)
        store.set_label(connection, exam_id, number, visit.user, fat_percent, independent)
    if then == "exam":
        return see_other(f"/exams/{exam_id}?done=labelled")
    with visit.site.database.read() as connection:
        if was_doubted:
            following = [entry.exam_id for entry in store.review_queue(connection, 1)]
        else:
            following = [row.id for row in list_exams(connection, *to_label(), before=exam_id, limit=1)]
    return see_other(f"/labels/{following[0]}?done=next" if following else "/labels?done=labelled")
