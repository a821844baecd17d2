"""From analysed images to a verdict and its encoded reports. The daemon and `replay` run this on their workers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from importlib.metadata import version
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from liverd.config.network import Reports
from liverd.config.operation import Limits
from liverd.daemon.tasks.verdict import ExamImage, ExamScanner, Verdict, judge
from liverd.dicom_sr.content import ExamReport, ReportKind, ReportReference
from liverd.models.bundle import Bundle
from liverd.models.labs.pathway.exam_context import ExamContext
from liverd.models.ultrasound.results import Grading, Reason, Status, Withdrawal

if TYPE_CHECKING:
    from pydicom import Dataset


@dataclass(frozen=True)
class ReportOrder:
    """What the reports need beside the verdict: whose they are, and which they replace."""

    identity: dict[str, Any]
    device_uid: str
    options: Reports
    limits: Limits
    version: int = 1
    replaces: tuple[ReportReference, ...] = ()
    lab_sentences: tuple[str, ...] = ()
    context: ExamContext | None = None
    cautions: tuple[str, ...] = ()
    # One of the `PATIENT_GROUPS`, where the laboratory's feed says so and the images may not.
    patient_group: Reason | None = None


@dataclass(frozen=True)
class EncodedReport:
    """A report's bytes, and its UIDs."""

    reference: ReportReference
    content: bytes


@dataclass(frozen=True)
class Conclusion:
    """An exam's verdict, and the reports written from it."""

    verdict: Verdict
    reports: tuple[EncodedReport, ...] = ()
    rejection_note: EncodedReport | None = None


def conclude(
    bundle: Bundle,
    images: Sequence[ExamImage],
    order: ReportOrder | None,
    verdict: Verdict | None = None,
    scanner: ExamScanner | None = None,
    device: str = "cpu",
) -> Conclusion:
    """Grade the exam, unless its verdict is given, and write the reports that are ordered and due."""
    verdict = verdict or judge(bundle, images, scanner, device)
    if order is None:
        return Conclusion(verdict)
    verdict = _within_intended_use(bundle, verdict, order)
    if not _is_reported(verdict, order):
        return Conclusion(verdict)
    from liverd.dicom_sr.reports import build_reports

    report = _exam_report(verdict, order)
    picture = _summary_frame(report, images, order.limits) if order.options.summary_image else None
    built = build_reports(report, picture, order.cautions)
    return Conclusion(verdict, tuple(_encoded(kind, dataset, report) for kind, dataset in built.items()))


def conclude_withdrawn(
    verdict: Verdict, order: ReportOrder, cause: Withdrawal, to_reject: Sequence[ReportReference]
) -> Conclusion:
    """Write the report that takes back those that the order replaces, and the note that rejects `to_reject`."""
    from liverd.dicom_sr.withdrawal import rejection_note, withdrawal_report

    report = _exam_report(verdict, order)
    reports = (_encoded(ReportKind.TEXT, withdrawal_report(report, cause), report),) if order.replaces else ()
    note = _encoded(ReportKind.TEXT, rejection_note(report, to_reject), report) if to_reject else None
    return Conclusion(verdict, reports, note)


def _within_intended_use(bundle: Bundle, verdict: Verdict, order: ReportOrder) -> Verdict:
    """Without its grade, if the model was not trained on such patients. An exam of another organ stays just that."""
    from liverd.dicom_sr.identity import patient_group

    grading, trained_on = verdict.grading, bundle.manifest.settings.get("patient_groups", ())
    groups = [group for group in (patient_group(order.identity), order.patient_group) if group]
    untrained = [group for group in groups if group not in trained_on]
    if not untrained or not (grading.reason in (None, Reason.UNFAMILIAR_SCANNER) or grading.hepatorenal):
        return verdict
    withheld = Grading(Status.NOT_ASSESSED, untrained[0], frame_set_aside=grading.frame_set_aside)
    return replace(verdict, grading=withheld, images=tuple(replace(image, weight=0.0) for image in verdict.images))


def _exam_report(verdict: Verdict, order: ReportOrder) -> ExamReport:
    return ExamReport(
        identity=order.identity,
        images=verdict.images,
        grading=verdict.grading,
        model=verdict.model,
        created=datetime.now().astimezone(),
        device_uid=order.device_uid,
        software_version=_software_version(),
        version=order.version,
        replaces=order.replaces,
        lab_sentences=order.lab_sentences,
        context=order.context,
    )


def _encoded(kind: ReportKind, dataset: "Dataset", report: ExamReport) -> EncodedReport:
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    uids = (str(dataset.SOPClassUID), str(dataset.SOPInstanceUID), str(dataset.SeriesInstanceUID))
    return EncodedReport(ReportReference(kind, *uids, report.created), file.getvalue())


def _is_reported(verdict: Verdict, order: ReportOrder) -> bool:
    """Most exams that a PACS forwards are of other organs. But a report that was sent must not stand uncorrected."""
    grading, options = verdict.grading, order.options
    if grading.status == Status.ASSESSED or grading.hepatorenal or order.replaces or order.cautions:
        return True
    return options.send_no_liver_view if grading.reason == Reason.NO_LIVER_VIEW else options.send_ungraded


def _summary_frame(report: ExamReport, images: Sequence[ExamImage], limits: Limits) -> np.ndarray | None:
    from liverd.daemon.formats.dicom.decoding import Undecodable, decode_frames
    from liverd.dicom_sr.summary import pictured_frame

    sources = {item.image.sop_instance_uid: item.source for item in images}
    if (shown := pictured_frame(report)) and (source := sources.get(shown[0].sop_instance_uid)):
        with suppress(Undecodable):
            return next((frame.pixels for frame in decode_frames(source, limits, only=shown[1]).frames), None)
    return None


@cache
def _software_version() -> str:
    return version("liverd")
