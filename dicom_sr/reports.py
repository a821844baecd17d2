"""An exam's reports, ready to be saved or sent."""

import math

import numpy as np
from pydicom import Dataset

from liverd.dicom_sr import codes
from liverd.dicom_sr.coded import coded_content, key_image
from liverd.dicom_sr.content import ExamReport, ReportKind, ReportReference
from liverd.dicom_sr.documents import Origin, Series, structured_report
from liverd.dicom_sr.narrative import exam_sections
from liverd.dicom_sr.summary import summary_capture
from liverd.dicom_sr.text import text_content
from liverd.models.ultrasound.results import Status

SERIES = {
    ReportKind.TEXT: (9001, "liverd report"),
    ReportKind.CODED: (9002, "liverd measurements"),
    ReportKind.SUMMARY: (9003, "liverd summary"),
}


def build_reports(report: ExamReport, summary_image: np.ndarray | None = None) -> dict[ReportKind, Dataset]:
    """Always the text report. The coded one needs an outline, because without a region it blanks the viewer.

    `summary_image` is the original frame that mattered most, as uint8 grey or RGB. It adds the one-page summary.
    """
    _check(report)
    origin = Origin(
        report.identity,
        report.images,
        report.created,
        report.device_uid,
        report.software_version,
        report.model.id,
        report.version,
    )
    sections = exam_sections(report)
    contents = {}
    if image := key_image(report):
        contents[ReportKind.CODED] = coded_content(report, image, sections, origin)
    contents[ReportKind.TEXT] = text_content(codes.LIVER_REPORT, sections, origin)

    built = {}
    for kind, content in contents.items():
        earlier = _replaced(report, kind)
        # Viewers open the last instance of a series, so staying in the series hides the outdated report.
        series = Series(*SERIES[kind], uid=earlier[-1].series_uid if earlier else None)
        if ReportKind.CODED not in contents:
            earlier += _replaced(report, ReportKind.CODED)
        built[kind] = structured_report(content, origin, series, earlier)
    if summary_image is not None:
        # Viewers open the first image of a series, so each summary gets its own.
        number, description = SERIES[ReportKind.SUMMARY]
        series = Series(number + report.version - 1, f"{description}, version {report.version}")
        built[ReportKind.SUMMARY] = summary_capture(report, summary_image, sections, origin, series)
    return built


def _replaced(report: ExamReport, kind: ReportKind) -> list[ReportReference]:
    return sorted((earlier for earlier in report.replaces if earlier.kind == kind), key=lambda found: found.created)


def _check(report: ExamReport) -> None:
    grading = report.grading
    if grading.status != Status.ASSESSED:
        return
    probabilities = grading.probabilities or {}
    if not grading.prediction_set or not set(grading.prediction_set) <= set(probabilities):
        raise ValueError("An assessed exam needs probabilities and a prediction set of the same classes.")
    numbers = [*probabilities.values(), *(image.weight for image in report.images)]
    if grading.fat:
        numbers += [grading.fat.percent, *grading.fat.interval]
    if not all(map(math.isfinite, numbers)):
        raise ValueError("A report can't hold a number that is not finite.")
