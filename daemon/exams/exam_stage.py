"""Concluding exams. Reports are drafted during the quiet time, and released when it ends if nothing has changed."""

import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from sqlalchemy import Row, bindparam, select

from liverd.config.settings import Settings
from liverd.daemon.base.clock import steady_time
from liverd.daemon.base.loop import POLL_SECONDS
from liverd.daemon.base.retry import TASK_ATTEMPTS
from liverd.daemon.exams.image_stage import Submit
from liverd.daemon.exams.reporting import Reporting, Situation
from liverd.daemon.registry.ultrasound_model import UltrasoundModel
from liverd.daemon.store.analyses import StoredImage, analyse_again, exam_images
from liverd.daemon.store.database import Database
from liverd.daemon.store.exams import BACKGROUND
from liverd.daemon.store.scanner_indexes import ScannerIndexes
from liverd.daemon.store.spool import Spool
from liverd.daemon.store.tables.core import exams, images
from liverd.daemon.tasks.analysis import Analysis
from liverd.daemon.tasks.conclusion import Conclusion, conclude, conclude_withdrawn
from liverd.daemon.tasks.executors import failure_of
from liverd.daemon.tasks.verdict import ExamImage, ExamScanner, Verdict, withhold
from liverd.models.ultrasound.results import Reason, SetAside, Status, Withdrawal

log = logging.getLogger(__name__)

# Drafting at once would be wasted on a sender that is only pausing between images.
_DRAFT_SHARE_OF_QUIET, _LONGEST_DRAFT_LEAD = 0.85, 10.0
_IN_TRANSIT_RECHECK_SECONDS = 0.05

# Only the head of the queue is looked at, so a step costs the same under any backlog.
_NEXT = (
    select(
        exams.c.id,
        exams.c.revision,
        exams.c.quiet_until,
        exams.c.study_uid,
        select(images.c.id)
        .where(images.c.state == "received", images.c.urgent.in_([True, False]), images.c.exam_id == exams.c.id)
        .exists()
        .label("is_analysing"),
    )
    .where(exams.c.state == "open")
    .order_by(exams.c.quiet_until, exams.c.id)
    .limit(64)
)
_QUEUES = (
    _NEXT.where(exams.c.origin == "live", exams.c.quiet_until > BACKGROUND),
    _NEXT.where(exams.c.origin == "live", exams.c.quiet_until == BACKGROUND),
    _NEXT.where(exams.c.origin == "pulled"),
)
_EXAM = select(exams).where(exams.c.id == bindparam("exam_id"))
_CLOSE = (
    exams.update()
    .where(exams.c.id == bindparam("exam_id"), exams.c.revision == bindparam("seen"), exams.c.state == "open")
    .values(state="done", regrade=False)
)


@dataclass(frozen=True)
class _Draft:
    """An exam's result and reports being written, with all that must still hold when they are released."""

    exam: Row
    model_id: str
    situation: Situation
    future: Future[Conclusion]


class ExamStage:
    """Drafts the result of each exam that is nearly quiet, and stores it once the quiet time has passed."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        submit: Submit,
        device_uid: str,
        is_receiving: Callable[[str, float], bool],
        on_queued: Callable[[], None],
    ) -> None:
        self._settings, self._database, self._submit = settings, database, submit
        self._reporting = Reporting(settings, device_uid)
        self._is_receiving, self._on_queued = is_receiving, on_queued
        self._lead = min(_DRAFT_SHARE_OF_QUIET * settings.dicom.quiet_seconds, _LONGEST_DRAFT_LEAD)
        self._indexes = ScannerIndexes()
        self._drafts: dict[int, _Draft] = {}
        self._failures: Counter[tuple[int, int]] = Counter()

    @property
    def running(self) -> int:
        return sum(not draft.future.done() for draft in self._drafts.values())

    def advance(self, model: UltrasoundModel, free_workers: int) -> float:
        """Start and release the drafts that are due, and return the seconds until more will be."""
        with self._database.read() as connection:
            queue = [row for query in _QUEUES for row in connection.execute(query)]
        wanted = {(exam.id, exam.revision, model.bundle.id) for exam in queue if not exam.is_analysing}
        self._drafts = {
            exam_id: draft
            for exam_id, draft in self._drafts.items()
            if (exam_id, draft.exam.revision, draft.model_id) in wanted
        }
        delay = POLL_SECONDS
        for exam in queue:
            draft, remaining = self._drafts.get(exam.id), exam.quiet_until - steady_time()
            if exam.is_analysing or (draft and not draft.future.done()):
                continue
            if draft is None and remaining > self._lead:
                delay = min(delay, remaining - self._lead)
            elif draft is None:
                if free_workers > 0:
                    free_workers -= 1
                    delay = min(delay, self._begin_draft(exam.id, model))
            elif remaining > 0:
                delay = min(delay, remaining)
            elif self._is_receiving(exam.study_uid, exam.quiet_until):
                delay = min(delay, _IN_TRANSIT_RECHECK_SECONDS)
            else:
                self._release(self._drafts.pop(exam.id))
                delay = 0
        return delay

    def _begin_draft(self, exam_id: int, model: UltrasoundModel) -> float:
        with self._database.read() as connection:
            if (exam := connection.execute(_EXAM, {"exam_id": exam_id}).first()) is None:
                return 0
            stored, situation = (
                exam_images(connection, exam_id, model.feature_keys),
                self._reporting.situation(connection, exam),
            )
            scanner = ExamScanner(exam.scanner, self._indexes.others(connection, exam.scanner, exam.id))
        verdict = _standing_verdict(exam, situation.history.verdict, stored)
        if not verdict and (outdated := [item.id for item in stored if item.file and not item.is_current]):
            with self._database.write() as connection:
                analyse_again(connection, outdated)
            return 0
        spool, options = Spool(self._settings.state_dir), self._settings.reports
        found = [
            ExamImage(
                item.image,
                item.analysis or Analysis(SetAside.UNREADABLE),
                spool.path(item.file) if item.file and options.summary_image else None,
            )
            for item in stored
        ]
        failures, order = self._failures[exam.id, exam.revision], self._reporting.order(exam, situation)
        if exam.withdrawn:
            verdict = verdict or withhold(model.bundle, [], Status.NOT_ASSESSED, Reason.WITHDRAWN)
        elif failures >= TASK_ATTEMPTS:
            verdict = withhold(model.bundle, found, Status.FAILED, Reason.PROCESSING_ERROR)
        elif len(stored) > self._settings.limits.images_per_exam:
            verdict = withhold(model.bundle, found, Status.NOT_ASSESSED, Reason.TOO_MANY_IMAGES)
        if verdict and exam.withdrawn and order:
            # However often it fails, a withdrawal is never given up.
            future = self._submit(conclude_withdrawn, verdict, order, Withdrawal(exam.withdrawn), situation.to_reject)
        elif verdict and failures >= 2 * TASK_ATTEMPTS:
            # Even the report that says so can't be written, but the failure is recorded.
            future = Future()
            future.set_result(Conclusion(verdict))
        else:
            future = self._submit(conclude, model.bundle, found, order, verdict, scanner, self._settings.compute.device)
        self._drafts[exam_id] = _Draft(exam, model.bundle.id, situation, future)
        return POLL_SECONDS

    def _release(self, draft: _Draft) -> None:
        exam = draft.exam
        if failure := failure_of(draft.future):
            self._failures[exam.id, exam.revision] += 1
            log.error("Concluding exam %d failed, and will be tried again: %s", exam.id, failure)
            return
        conclusion = draft.future.result()
        with self._database.write() as connection:
            if self._reporting.situation(connection, exam) != draft.situation:
                return
            if not connection.execute(_CLOSE, {"exam_id": exam.id, "seen": exam.revision}).rowcount:
                return
            queued = self._reporting.record(connection, exam, draft.situation, conclusion)
        self._failures.pop((exam.id, exam.revision), None)
        self._on_queued()
        if queued is not None:
            grading, count = conclusion.verdict.grading, len(conclusion.verdict.images)
            log.info(
                "Exam %d: %s, %d images, %d reports queued", exam.id, grading.reason or grading.status, count, queued
            )


def _standing_verdict(exam: Row, earlier: Verdict | None, stored: list[StoredImage]) -> Verdict | None:
    """The exam's last verdict, if it is to be kept."""
    if earlier is None or exam.withdrawn:
        return earlier if earlier and earlier.grading.reason == Reason.WITHDRAWN else None
    counting = {item.image.sop_instance_uid for item in stored}
    if earlier.grading.reason == Reason.WITHDRAWN or any(
        image.sop_instance_uid not in counting for image in earlier.images
    ):
        return None
    # A grade from the whole exam is not replaced by one from the part that this model can still see.
    is_whole = all(item.file or item.analysis for item in stored)
    return None if exam.regrade and is_whole else earlier
