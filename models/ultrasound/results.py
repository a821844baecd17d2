"""What grading says about an exam. Plain values, so any process can hold them without torch or numpy."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

GRADES = ("normal", "mild", "moderate", "severe")
TASKS = {
    2: ("normal", "steatosis"),
    3: ("normal", "mild", "moderate_or_severe"),
    4: GRADES,
}


def class_of_grade(grade: int, class_count: int) -> int:
    """Coarser tasks join the highest grades."""
    return min(grade, class_count - 1)


def grade_of_fat_percent(fat_percent: float) -> int:
    """The histological grades: under 5% of cells, to 33%, to 66%, and above."""
    return int(fat_percent >= 5) + int(fat_percent > 33) + int(fat_percent > 66)


class Status(StrEnum):
    """Whether an exam got a grade."""

    ASSESSED = "assessed"
    NOT_ASSESSED = "not_assessed"
    FAILED = "failed"


class Reason(StrEnum):
    """Why an exam has no grade."""

    NO_LIVER_VIEW = "no_liver_view"
    UNFAMILIAR_SCANNER = "unfamiliar_scanner"
    UNREADABLE = "unreadable"
    IDENTITY_CONFLICT = "identity_conflict"
    TOO_MANY_IMAGES = "too_many_images"
    PROCESSING_ERROR = "processing_error"
    CHILD = "child"
    PREGNANT = "pregnant"
    TRANSPLANT = "transplant"
    WITHDRAWN = "withdrawn"


# A model grades these patients only if it was trained on some.
PATIENT_GROUPS = (Reason.CHILD, Reason.PREGNANT, Reason.TRANSPLANT)


class Withdrawal(StrEnum):
    """Why an exam no longer counts."""

    BY_PERSON = "by_person"
    NOT_THIS_PATIENT = "not_this_patient"
    NO_IMAGES_LEFT = "no_images_left"


class Exclusion(StrEnum):
    """Why an image no longer counts, for grading or for training."""

    REJECTED = "rejected"
    OTHER_EXAM = "other_exam"
    PERSON = "person"


class SetAside(StrEnum):
    """Why an image or a frame was not used."""

    DOPPLER = "doppler"
    M_MODE = "m_mode"
    SPLIT_SCREEN = "split_screen"
    EMPTY = "empty"
    NOT_LIVER = "not_liver"
    # The header says that the study is of something else, or that contrast was given.
    OTHER_STUDY = "other_study"
    CONTRAST = "contrast"
    UNFAMILIAR = "unfamiliar"
    UNREADABLE = "unreadable"
    TOO_LARGE = "too_large"


@dataclass(frozen=True)
class FatEstimate:
    """A fat percentage with its interval, and the measure of fat that it is on."""

    percent: float
    interval: tuple[float, float]
    scale: str


Outline = tuple[tuple[float, float], ...]


FEWEST_TO_RANK = 30


@dataclass(frozen=True)
class ScannerRank:
    """Of a scanner's recent exams with an index, how many had a lower one."""

    below: int
    exams: int


@dataclass(frozen=True)
class HepatorenalIndex:
    """The liver's brightness over the renal cortex's. It is a measurement, and never a grade."""

    value: float
    # The lowest and the highest of the frames that were measured.
    spread: tuple[float, float]
    frame_count: int
    # How far the two regions differ in depth, as a share of the image's depth.
    depth_gap: float
    # A label on the screen said that this is the right side, and so no spleen.
    is_side_named: bool
    # The regions in the most telling frame, as (x, y) corners on its screen.
    liver: Outline
    kidney: Outline
    sop_instance_uid: str = ""
    frame: int = 1
    # Other patients' exams move it, which is no reason for a new report.
    rank: ScannerRank | None = field(default=None, compare=False)

    def ranked(self, others: tuple[float, ...]) -> "HepatorenalIndex":
        rank = ScannerRank(sum(other < self.value for other in others), len(others))
        return replace(self, rank=rank) if len(others) >= FEWEST_TO_RANK else self


@dataclass(frozen=True)
class Grading:
    """The result of one exam: its grade and how sure that is, or why it has none."""

    status: Status
    reason: Reason | None = None
    # In the order of the task's classes.
    probabilities: dict[str, float] | None = None
    prediction_set: tuple[str, ...] | None = None
    fat: FatEstimate | None = None
    # One entry for each frame given, in the same order. Weights sum to 1 over the frames used.
    frame_weights: tuple[float, ...] = ()
    frame_set_aside: tuple[SetAside | None, ...] = ()
    # Distance from the training data, where 1 is the limit of what counts as familiar.
    novelty: float | None = None
    # A few appearance figures of the liver frames, comparable across exams and models, for watching drift.
    signature: tuple[float, ...] = field(default=())
    # The very frames were in the training set, under whatever patient id.
    seen_in_training: bool = False
    # Given whether or not the exam is graded.
    hepatorenal: HepatorenalIndex | None = None
