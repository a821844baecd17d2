"""Labelled exams for training, from the daemon's own store."""

from collections.abc import Sequence
from contextlib import ExitStack

from sqlalchemy import select

from liverd.config.settings import Settings
from liverd.daemon.compute import open_workers
from liverd.daemon.encoders import EncoderWeights
from liverd.daemon.labels.store import labelled_exams
from liverd.daemon.offline.batches import analyse_all
from liverd.daemon.offline.cohort import Cohort, patient_key
from liverd.daemon.offline.progress import with_progress
from liverd.daemon.pipeline.model_files import EncoderFiles
from liverd.daemon.pipeline.verdict import ExamImage
from liverd.daemon.store.analyses import exam_images
from liverd.daemon.store.database import Database
from liverd.daemon.store.spool import Spool
from liverd.daemon.store.tables.core import exams
from liverd.models.errors import InputError
from liverd.models.ultrasound.spec import FeatureSpec


def stored_cohort(database: Database, spec: FeatureSpec, settings: Settings, scanners: Sequence[str] = ()) -> Cohort:
    """Stored features are used where they fit the recipe. Other images are encoded now, if they are still kept."""
    with database.read() as connection:
        labels = labelled_exams(connection)
        columns = (exams.c.id, exams.c.patient_id, exams.c.study_uid, exams.c.scanner, exams.c.state)
        labelled = [row for row in connection.execute(select(*columns).order_by(exams.c.id)) if row.id in labels]
    chosen = [exam for exam in labelled if not scanners or exam.scanner in scanners]
    if not chosen:
        known = ", ".join(sorted({exam.scanner for exam in labelled}))
        raise InputError(f"No labelled exam is from that scanner. There are: {known}." if known else _NO_LABELS)
    cohort, spool, key = Cohort(), Spool(settings.state_dir), spec.key
    with ExitStack() as stack:
        workers = None
        for exam in with_progress(chosen, len(chosen), "Reading exams"):
            if exam.state == "held":
                cohort.problems.append(f"Exam {exam.id} is left out: it is held.")
                continue
            with database.read() as connection:
                stored = exam_images(connection, exam.id, key)
            images = [ExamImage(item.image, item.analysis) for item in stored if item.analysis]
            if pending := [(item.image, spool.path(item.file)) for item in stored if item.file and not item.analysis]:
                if workers is None:
                    encoder = EncoderFiles.locate(
                        spec, EncoderWeights(settings.encoder_dir, True), settings.compute.device
                    )
                    workers = stack.enter_context(open_workers(settings, live=False))
                analyses = analyse_all(workers, encoder, [path for _, path in pending], settings.limits)
                images += [ExamImage(image, analysis) for (image, _), analysis in zip(pending, analyses, strict=True)]
            cohort.add(
                f"Exam {exam.id}", patient_key(exam.patient_id, exam.study_uid), exam.scanner, images, labels[exam.id]
            )
    return cohort


_NO_LABELS = (
    "No stored exam has a label yet. See `liverd labels --help`, or train on a folder with --studies and --labels."
)
