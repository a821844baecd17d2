"""`liverd replay`: the daemon's own path from pixels to reports, over a folder. Nothing is sent."""

import json
import shutil
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from liverd.config.settings import Settings
from liverd.daemon.base.progress import with_progress
from liverd.daemon.base.result_cache import ResultCache, cache_key, write_whole
from liverd.daemon.offline.folder import FolderExam
from liverd.daemon.offline.task_batches import analyse_all, run_ahead, run_with_retries
from liverd.daemon.registry.ultrasound_model import UltrasoundModel
from liverd.daemon.tasks.conclusion import Conclusion, ReportOrder, conclude
from liverd.daemon.tasks.executors import Workers, failure_of
from liverd.daemon.tasks.verdict import VERDICT, ExamImage, ExamScanner, Verdict, withhold
from liverd.models.ultrasound.results import Reason, Status

# Every replay is the same device, and never a site's daemon.
_DEVICE_UID = "2.25.96432114815706412385417902385112604713"
_REGION_FIELDS = ("sop_instance_uid", "frame", "liver", "kidney")


@dataclass(frozen=True)
class ReplayedExam:
    """An exam of the folder, with its result and the files of its reports."""

    exam: FolderExam
    verdict: Verdict
    reports: list[Path]


class Replay:
    """Grades exams into an output folder, and resumes where an earlier run there stopped."""

    def __init__(self, out: Path, model: UltrasoundModel, settings: Settings) -> None:
        self._out, self._model, self._settings = out, model, settings
        self.resumed = 0

    def run(self, exams: list[FolderExam], workers: Workers) -> list[ReplayedExam]:
        """Each exam is saved as it finishes, so an interrupted replay goes on where it stopped."""
        verdicts = {exam.identity: verdict for exam in exams if (verdict := self._saved(exam))}
        self.resumed = len(verdicts)
        remaining = [exam for exam in exams if exam.identity not in verdicts]
        for exam, conclusion in with_progress(self._conclusions(remaining, workers), len(remaining), "Grading exams"):
            self._save(exam, conclusion)
            verdicts[exam.identity] = conclusion.verdict
        replayed = [
            ReplayedExam(exam, verdicts[exam.identity], sorted(self._folder(exam).glob("*.dcm"))) for exam in exams
        ]
        lines = "".join(json.dumps(self._line(item), ensure_ascii=False) + "\n" for item in replayed)
        write_whole(self._out / "results.jsonl", lines.encode())
        return replayed

    def _conclusions(self, exams: list[FolderExam], workers: Workers) -> Iterator[tuple[FolderExam, Conclusion]]:
        settings, bundle = self._settings, self._model.bundle
        analyses = analyse_all(
            workers, self._model.encoder, [path for exam in exams for path in exam.paths], settings.limits
        )

        def task_of(exam: FolderExam) -> tuple[Any, ...]:
            own = zip(exam.images.values(), islice(analyses, len(exam.images)), strict=True)
            images = [
                ExamImage(image, found, path if settings.reports.summary_image else None)
                for (image, path), found in own
            ]
            if exam.is_conflicted:
                return bundle, images, None, withhold(bundle, images, Status.NOT_ASSESSED, Reason.IDENTITY_CONFLICT)
            if len(images) > settings.limits.images_per_exam:
                return bundle, images, None, withhold(bundle, images, Status.NOT_ASSESSED, Reason.TOO_MANY_IMAGES)
            order = ReportOrder(exam.facts["identity"], _DEVICE_UID, settings.reports, settings.limits)
            return bundle, images, order, None, ExamScanner(exam.facts["scanner"]), settings.compute.device

        def start(item: tuple[FolderExam, tuple[Any, ...]]) -> Future[Any]:
            return workers.submit(conclude, *item[1])

        for (exam, task), future in run_ahead(((exam, task_of(exam)) for exam in exams), start, 2 * workers.capacity):
            conclusion = run_with_retries(workers, conclude, *task) if failure_of(future) else future.result()
            yield exam, conclusion or Conclusion(withhold(bundle, task[1], Status.FAILED, Reason.PROCESSING_ERROR))

    def _folder(self, exam: FolderExam) -> Path:
        return self._out / "reports" / cache_key([exam.identity])[:16]

    def _checkpoint(self, exam: FolderExam) -> str:
        """The name of the exam's saved result. It follows the files, the model and the settings."""
        files = [(uid, path.stat().st_size, path.stat().st_mtime_ns) for uid, (_, path) in exam.images.items()]
        inputs = (
            files,
            exam.is_conflicted,
            self._model.bundle.id,
            self._model.feature_keys,
            self._model.encoder.rules,
            self._settings.reports,
            self._settings.limits,
        )
        return f".{cache_key(inputs)[:16]}.done"

    def _saved(self, exam: FolderExam) -> Verdict | None:
        try:
            verdict = VERDICT.validate_json(ResultCache(self._folder(exam))[self._checkpoint(exam)])
        except (FileNotFoundError, ValidationError):
            return None
        return None if verdict.grading.reason == Reason.PROCESSING_ERROR else verdict

    def _save(self, exam: FolderExam, conclusion: Conclusion) -> None:
        folder = self._folder(exam)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for report in conclusion.reports:
            (folder / f"{report.reference.kind}.dcm").write_bytes(report.content)
        ResultCache(folder)[self._checkpoint(exam)] = VERDICT.dump_json(conclusion.verdict)

    def _line(self, item: ReplayedExam) -> dict[str, Any]:
        grading, identity, index = item.verdict.grading, item.exam.identity, item.verdict.grading.hepatorenal
        return {
            "study_uid": identity.study_uid,
            "accession": item.exam.facts["accession"],
            "patient_id": identity.patient_id,
            "status": grading.status,
            "reason": grading.reason,
            "probabilities": grading.probabilities,
            "prediction_set": grading.prediction_set,
            "fat_percent": grading.fat and grading.fat.percent,
            "fat_interval": grading.fat and grading.fat.interval,
            "fat_scale": grading.fat and grading.fat.scale,
            "hepatorenal_index": index and index.value,
            "hepatorenal_spread": index and index.spread,
            "hepatorenal_regions": index and {name: getattr(index, name) for name in _REGION_FIELDS},
            "issuer": identity.issuer,
            "model": item.verdict.model.id,
            "other_models": item.verdict.model.helpers,
            "images": [
                {name: getattr(image, name) for name in ("sop_instance_uid", "weight", "set_aside", "organ")}
                for image in sorted(item.verdict.images, key=lambda image: -image.weight)
            ],
            "reports": [str(path.relative_to(self._out)) for path in item.reports],
        }
