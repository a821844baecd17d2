"""Graded exams with their references, and which of them may count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from liverd.models.labels.grades import ANY_GRADE
from liverd.models.labels.label import Label
from liverd.models.labels.references import ReferenceKind, parse_reference
from liverd.models.ultrasound.results import Grading, Status


@dataclass(frozen=True)
class ValidationCase:
    """One exam as the model graded it, with its reference label if it has one."""

    # How a validator finds the exam, such as its accession number.
    name: str
    patient: str
    scanner: str
    sex: str
    grading: Grading
    label: Label | None
    in_training: bool
    # A PNG. Called only for the worst misses.
    thumbnail: Callable[[], bytes | None] = lambda: None
    exam_id: int | None = None

    @property
    def graded(self) -> bool:
        return self.grading.status == Status.ASSESSED

    @property
    def person(self) -> str:
        """Exams without a patient id are not all one patient."""
        return f"patient {self.patient}" if self.patient else f"exam {self.name}"

    def reference_classes(self, class_count: int) -> range:
        """The classes that its label allows."""
        return (self.label.grades if self.label else ANY_GRADE).classes(class_count)

    @property
    def comparable_fat(self) -> float | None:
        """The label's fat percentage, unless it is known to be on another scale than the estimate."""
        if not (self.label and self.grading.fat):
            return None
        scales = {self.label.reference, parse_reference(self.grading.fat.scale)}
        return None if {ReferenceKind.BIOPSY, ReferenceKind.MRI} <= scales else self.label.fat_percent


@dataclass(frozen=True)
class Cohorts:
    """The cases, sorted by whether they may count in the figures. Each is in exactly one list."""

    unseen: list[ValidationCase]
    trained_on: list[ValidationCase]
    swayed: list[ValidationCase]
    unlabelled: list[ValidationCase]


def trained_on_people(cases: Sequence[ValidationCase]) -> set[str]:
    """One exam in the training set marks all of that patient's exams."""
    return {case.person for case in cases if case.in_training or case.grading.seen_in_training}


def split_cases(cases: Sequence[ValidationCase]) -> Cohorts:
    known, cohorts = trained_on_people(cases), Cohorts([], [], [], [])
    for case in cases:
        if case.label is None:
            cohorts.unlabelled.append(case)
        elif not case.label.independent:
            cohorts.swayed.append(case)
        else:
            (cohorts.trained_on if case.person in known else cohorts.unseen).append(case)
    return cohorts


def patient_count(cases: Sequence[ValidationCase]) -> int:
    return len({case.person for case in cases})
