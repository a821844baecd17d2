"""Labelled exams from the daemon's own store, for training and for validation."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Row, select

from liverd.config.settings import Settings
from liverd.daemon.base.progress import with_progress
from liverd.daemon.formats.dicom.scanners import is_scanner
from liverd.daemon.labels.store import labelled_exams
from liverd.daemon.offline.cohort import Cohort
from liverd.daemon.offline.task_batches import analyse_all
from liverd.daemon.store.analyses import exam_images
from liverd.daemon.store.database import Database
from liverd.daemon.store.patients import current_identities
from liverd.daemon.store.spool import Spool
from liverd.daemon.store.tables.core import exams, results
from liverd.daemon.tasks.executors import open_workers
from liverd.daemon.tasks.image_reading import ImageSource
from liverd.daemon.tasks.model_files import EncoderFiles
from liverd.daemon.tasks.verdict import ExamImage
from liverd.daemon.upkeep.kept_frames import kept_frames_of
from liverd.dicom_sr.content import SourceImage
from liverd.dicom_sr.identity import patient_group
from liverd.models.errors import InputError
from liverd.models.labels.label import Label
from liverd.models.ultrasound.features.spec import FeatureSpec
from liverd.models.ultrasound.grading.membership import patient_key
from liverd.models.ultrasound.results import PATIENT_GROUPS, Reason


@dataclass(frozen=True)
class StoredExam:
    """A labelled exam's row, with its label and the key that it shares with its patient's other exams."""

    row: Row
    label: Label
    patient: str
    # One of the `PATIENT_GROUPS`.
    group: Reason | None


def stored_cohort(
    database: Database,
    spec: FeatureSpec,
    settings: Settings,
    scanners: Sequence[str] = (),
    includes: Collection[str] = (),
) -> Cohort:
    """The labelled exams of the given scanners, or of all."""
    chosen, problems = labelled_stored_exams(database, settings, scanners)
    if not chosen and not problems:
        raise InputError("No stored exam has a label yet. See `liverd labels --help`, or give --studies and --labels.")
    cohort = Cohort(includes, problems=problems)
    for exam, images in with_images(database, spec, settings, chosen):
        cohort.add(f"Exam {exam.row.id}", exam.patient, exam.row.scanner, images, exam.label, exam.group)
    return cohort


def labelled_stored_exams(
    database: Database, settings: Settings, scanners: Sequence[str], *conditions: ColumnElement[bool]
) -> tuple[list[StoredExam], list[str]]:
    """Those that can be used, and a sentence on each that can't."""
    with database.read() as connection:
        labels = labelled_exams(connection)
        rows = [
            row for row in connection.execute(select(exams).where(*conditions).order_by(exams.c.id)) if row.id in labels
        ]
        identities = current_identities(connection, settings, rows)
        said = select(results.c.exam_id, results.c.reason).where(
            results.c.current, results.c.reason.in_(PATIENT_GROUPS)
        )
        groups = {exam_id: Reason(reason) for exam_id, reason in connection.execute(said)}
    chosen = [row for row in rows if not scanners or any(is_scanner(row.scanner, asked) for asked in scanners)]
    if rows and not chosen:
        known = ", ".join(sorted({row.scanner for row in rows}))
        raise InputError(f"No labelled exam is from that scanner. There are: {known}.")
    usable, problems = [], []
    for row in chosen:
        if row.state == "held":
            problems.append(f"Exam {row.id} is left out: it is held.")
        else:
            patient = patient_key(identities[row.id][0], row.study_uid)
            usable.append(StoredExam(row, labels[row.id], patient, groups.get(row.id) or patient_group(row.identity)))
    return usable, problems


def with_images(
    database: Database, spec: FeatureSpec, settings: Settings, chosen: Sequence[StoredExam]
) -> Iterator[tuple[StoredExam, list[ExamImage]]]:
    """Each exam with its analysed images.

    An image whose stored features are out of date is analysed again, from its file or else from its kept frames. With
    neither, its older features are used.
    """
    spool, workers = Spool(settings.state_dir), None
    with ExitStack() as stack:
        for exam in with_progress(chosen, len(chosen), "Reading exams"):
            with database.read() as connection:
                stored = exam_images(connection, exam.row.id, FeatureSpec(spec.trunk).usable_keys)
                kept = kept_frames_of(connection, exam.row.id)
            images: list[ExamImage] = []
            pending: list[tuple[SourceImage, ImageSource]] = []
            for item in stored:
                if not item.is_current and (source := spool.path(item.file) if item.file else kept.get(item.id)):
                    pending.append((item.image, source))
                elif item.analysis:
                    images.append(ExamImage(item.image, item.analysis))
            if pending:
                if workers is None:
                    encoder = EncoderFiles.locate(spec, settings, download=True)
                    workers = stack.enter_context(open_workers(settings, live=False))
                analyses = analyse_all(workers, encoder, [source for _, source in pending], settings.limits)
                images += [ExamImage(image, analysis) for (image, _), analysis in zip(pending, analyses, strict=True)]
            yield exam, images
