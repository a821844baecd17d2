"""Which exam each row of a labels file means."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from liverd.daemon.labels.files import LabelFile, LabelRow
from liverd.daemon.labels.label import ExamKey, Label, fitting_exams, leading_field, patient_count

__all__ = ["ExamIndex", "ExamKey", "Label", "Matching", "match_labels"]

_FIELDS = ("study_uid", "accession", "patient_id")


@dataclass(frozen=True)
class Matching:
    labels: dict[ExamKey, Label]
    # For the person who gave the file. They quote its identifiers, so keep them out of logs and bundles.
    problems: list[str]


class ExamIndex:
    def __init__(self, exams: Sequence[ExamKey]) -> None:
        self._alike: dict[tuple[str, str], list[ExamKey]] = defaultdict(list)
        for exam in dict.fromkeys(exams):
            for field in _FIELDS:
                self._alike[field, _loosely(getattr(exam, field))].append(exam)

    def find(self, wanted: ExamKey) -> tuple[list[ExamKey], str]:
        """The exams meant, or none and the reason."""
        field = leading_field(wanted)
        value = getattr(wanted, field)
        alike = self._alike.get((field, _loosely(value)), [])
        fitting = fitting_exams(wanted, alike)
        if patient_count(fitting) > 1:
            return [], f"{field} {value} fits {patient_count(fitting)} patients; add the patient_id and issuer"
        if fitting:
            return fitting, ""
        if not alike:
            order = f" (accession {wanted.accession})" if wanted.study_uid and wanted.accession else ""
            return [], f"no exam has {field} {value}{order}"
        exam = next((exam for exam in alike if getattr(exam, field) == value), alike[0])
        name, given, actual = next(
            (name, given, actual)
            for name, given, actual in zip(ExamKey._fields, wanted, exam, strict=True)
            if given and given != actual
        )
        if _loosely(given) != _loosely(actual):
            return [], f"the exam with {field} {value} has {name} {actual or '(empty)'}, not {given}"
        cause = "the letter case differs"
        if len(given) != len(actual):
            cause = "the leading zeros differ, as when a spreadsheet drops them; save the column as text"
        return [], f"no exam has {name} {given}, but one has {actual}: {cause}"


def _loosely(identifier: str) -> str:
    return identifier.lstrip("0").casefold()


def match_labels(labels: LabelFile, exams: Sequence[ExamKey]) -> Matching:
    """A row that names only a patient covers each of that patient's exams that has no row of its own."""
    index = ExamIndex(exams)
    problems = list(labels.problems)
    own: dict[ExamKey, list[LabelRow]] = defaultdict(list)
    by_patient: dict[ExamKey, list[LabelRow]] = defaultdict(list)
    for row in labels.rows:
        found, reason = index.find(row.key)
        names_patient = leading_field(row.key) == "patient_id"
        if reason:
            problems.append(f"line {row.line}: {reason}")
        elif names_patient and len(found) > 1:
            problems.append(
                f"line {row.line}: patient_id {row.key.patient_id} has {len(found)} exams, and the label is used for "
                "each; name the accession if it holds for only one"
            )
        for exam in found:
            (by_patient if names_patient else own)[exam].append(row)

    matched = {}
    for exam, rows in (by_patient | own).items():
        grades = {row.label.grade for row in rows}
        fats = {row.label.fat_percent for row in rows} - {None}
        if len(grades) > 1 or len(fats) > 1:
            lines = ", ".join(str(row.line) for row in rows)
            problems.append(f"lines {lines}: contradict each other, so study {exam.study_uid} has no label")
        else:
            matched[exam] = Label(grades.pop(), next(iter(fats), None), all(row.label.independent for row in rows))
    return Matching(matched, problems)
