"""liverd's answers beside the references, for a department's quality audit."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from typing import Any

from sqlalchemy import Connection, select

from liverd.daemon.base.batching import batches
from liverd.daemon.store.exams import note_grades_seen
from liverd.daemon.store.tables.core import exams, results
from liverd.daemon.store.tables.labels import exam_labels
from liverd.models.labels.grades import GradeRange
from liverd.models.labs.pathway.exam_context import grade_span

HIDDEN = "hidden until labelled"
COMPARED = ("answer", "fat_percent", "reference", "reference_kind", "reference_independent", "agrees", "model")
COLUMNS = ("exam", "study_date", "scanner", "accession", "patient_id", "issuer", "status", "reason", *COMPARED)


def audited_exams(
    connection: Connection, since: date | None, until: date | None, scanner: str | None
) -> list[dict[str, Any]]:
    """The exams with a result that stands, by date. `scanner` is any part of a scanner's name."""
    query = select(exams.c.id, *exams.c[COLUMNS[1:6]], results.c.status, results.c.reason).join(results)
    query = query.where(results.c.current, exams.c.state != "held", exams.c.withdrawn.is_(None))
    query = query.where(exams.c.study_date >= since) if since else query
    query = query.where(exams.c.study_date <= until) if until else query
    query = query.where(exams.c.scanner.icontains(scanner, autoescape=True)) if scanner else query
    rows = connection.execute(query.order_by(exams.c.study_date, exams.c.id))
    return [dict(zip(COLUMNS, row, strict=False)) for row in rows]


def answers_and_references(connection: Connection, exam_ids: Collection[int]) -> dict[int, dict[str, Any]]:
    """The COMPARED columns of each exam. It needs a write transaction, as it records which grades are now seen.

    A grade that nobody has seen stays hidden until its exam has a label, so that the label can still be blind.
    """
    query = select(exams.c.id, exams.c.grade_visible_at, *results.c["prediction_set", "grading", "model_id"])
    query = query.add_columns(*exam_labels.c["grade", "up_to", "reference", "independent"])
    query = query.outerjoin_from(exams, results, (results.c.exam_id == exams.c.id) & results.c.current)
    query = query.outerjoin(exam_labels, exam_labels.c.exam_id == exams.c.id)
    compared: dict[int, dict[str, Any]] = {}
    for batch in batches(exam_ids):
        rows = connection.execute(query.where(exams.c.id.in_(batch))).all()
        compared |= {row.id: dict.fromkeys(COMPARED) | _compared(row) for row in rows}
        note_grades_seen(connection, [row.id for row in rows if row.prediction_set and row.grade is not None])
    return compared


def _compared(row: Any) -> dict[str, Any]:
    label = None if row.grade is None else GradeRange.of(row.grade, row.up_to)
    columns: dict[str, Any] = {"model": row.model_id}
    if label:
        columns |= {"reference": label.name, "reference_kind": row.reference, "reference_independent": row.independent}
    if not row.prediction_set:
        return columns
    if not (label or row.grade_visible_at):
        return columns | {"answer": HIDDEN}
    grades, fat = tuple(row.prediction_set.split(",")), row.grading.get("fat")
    agrees = label and label.overlap(GradeRange(*grade_span(grades))) is not None
    return columns | {"answer": " or ".join(grades), "fat_percent": fat and round(fat["percent"], 1), "agrees": agrees}


def audit_summary(rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Counts by month and scanner. Only independent references are compared, as any other may echo liverd."""
    groups: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for row in rows:
        is_compared = row["agrees"] is not None and bool(row["reference_independent"])
        groups[f"{row['study_date']:%Y-%m}" if row["study_date"] else "", row["scanner"]].update(
            exams=1,
            graded=row["answer"] is not None,
            compared=is_compared,
            agree=is_compared and row["agrees"],
            # An answer that names several grades agrees more easily.
            one_grade=is_compared and " or " not in row["answer"],
        )
    return [
        {"month": month, "scanner": scanner} | {name: int(number) for name, number in counts.items()}
        for (month, scanner), counts in sorted(groups.items())
    ]
