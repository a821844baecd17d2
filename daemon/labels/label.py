"""A label, and the ways to name its exam."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Label:
    # An index into GRADES.
    grade: int
    fat_percent: float | None = None
    # False where liverd's own grade may have swayed it. Such a label is kept out of validation.
    independent: bool = True


class ExamKey(NamedTuple):
    study_uid: str
    accession: str
    patient_id: str
    issuer: str = ""


def fitting_exams(wanted: ExamKey, candidates: list[ExamKey]) -> list[ExamKey]:
    """The exams that agree with every identifier given. Images often lack the issuer, so that alone may be absent."""
    fitting = [
        exam
        for exam in candidates
        if all(not given or given == actual for given, actual in zip(wanted[:3], exam[:3], strict=True))
    ]
    if not wanted.issuer:
        return fitting
    return [exam for exam in fitting if exam.issuer == wanted.issuer] or [exam for exam in fitting if not exam.issuer]


def patient_count(exams: list[ExamKey]) -> int:
    return len({(exam.patient_id, exam.issuer) for exam in exams})


def leading_field(key: ExamKey) -> str:
    """The most specific identifier that is given."""
    return "study_uid" if key.study_uid else "accession" if key.accession else "patient_id"
