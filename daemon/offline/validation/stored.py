"""Validating a model on the exams in the daemon's store. The report names no patient and shows no image."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from liverd.config.settings import Settings
from liverd.daemon.labels.progress import VALIDATED
from liverd.daemon.offline.stored_cohort import labelled_stored_exams, with_images
from liverd.daemon.offline.validation.cases import ValidationCase
from liverd.daemon.offline.validation.report import write_validation_report
from liverd.daemon.store import audit
from liverd.daemon.store.database import Database
from liverd.daemon.store.exams import note_grades_seen
from liverd.daemon.store.tables.core import exams
from liverd.daemon.tasks.verdict import ExamScanner, judge
from liverd.models.bundle import Bundle, Estimate
from liverd.models.errors import InputError
from liverd.models.ultrasound.features.spec import FeatureSpec
from liverd.models.ultrasound.grading.membership import patient_key, was_trained_on


def validate_stored(
    path: Path,
    database: Database,
    settings: Settings,
    bundle: Bundle,
    actor: str,
    since: date | None = None,
    until: date | None = None,
    scanners: Sequence[str] = (),
) -> dict[str, Estimate]:
    """Grade the labelled exams of those study dates with this model, and return the report's headline figures.

    No result is stored and only the worst misses show an exam's grade. A later label of those is not independent.
    """
    period = [exams.c.study_date >= since] if since else []
    period += [exams.c.study_date <= until] if until else []
    chosen, problems = labelled_stored_exams(database, settings, scanners, *period)
    if not chosen:
        raise InputError("No stored exam of those dates has a label. `liverd status` says how to get some.")
    cases = []
    for exam, images in with_images(database, FeatureSpec.of(bundle), settings, chosen):
        row, label = exam.row, exam.label
        if not images:
            problems.append(f"Exam {row.id} is left out: none of its images or features is still stored.")
            continue
        if exam.group and exam.group not in bundle.manifest.settings.get("patient_groups", ()):
            problems.append(f"Exam {row.id} is left out: the model does not grade such patients.")
            continue
        grading = judge(bundle, images, ExamScanner(row.scanner)).grading
        keys = {exam.patient, patient_key(row.patient_id, row.study_uid)}
        in_training = grading.seen_in_training or any(was_trained_on(bundle, key) for key in keys)
        cases.append(
            ValidationCase(
                f"Exam {row.id}", exam.patient, row.scanner, row.sex, grading, label, in_training, exam_id=row.id
            )
        )
    dates = [f"{word} {day}" for word, day in (("from", since), ("to", until)) if day]
    scope = " ".join(["the labelled exams in liverd's store", *dates])

    def note_shown(shown: list[ValidationCase]) -> None:
        with database.write() as connection:
            note_grades_seen(connection, [case.exam_id for case in shown if case.exam_id])

    figures = write_validation_report(path, cases, bundle, problems, scope, False, note_shown)
    with database.write() as connection:
        audit.record(connection, actor, VALIDATED if "auc" in figures else "validation_without_figures", bundle.id)
    return figures
