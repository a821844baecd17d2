"""Plain words for classes, sets, reasons and numbers, shared by the reports, the console and the command line."""

import math
from collections.abc import Collection, Sequence

from liverd.models.sentences import listed
from liverd.models.ultrasound.results import Exclusion, FatEstimate, Grading, Reason, SetAside, Status, Withdrawal

DISCLAIMER = "This is unverified software output, not from a certified medical device. A clinician must confirm it."
NOT_SOUGHT = (
    "liverd judges diffuse liver fat alone. It did not look for masses, cirrhosis, or disease of the bile ducts, "
    "vessels or other organs."
)

CLASS_WORDS = {
    "normal": "no steatosis",
    "steatosis": "steatosis",
    "mild": "mild steatosis",
    "moderate": "moderate steatosis",
    "severe": "severe steatosis",
    "moderate_or_severe": "moderate or severe steatosis",
}
REASON_WORDS = {
    Reason.NO_LIVER_VIEW: "no usable liver view",
    Reason.UNFAMILIAR_SCANNER: "unfamiliar scanner or settings",
    Reason.UNREADABLE: "the images could not be read",
    Reason.IDENTITY_CONFLICT: "the patient's identity is in doubt",
    Reason.TOO_MANY_IMAGES: "too many images",
    Reason.PROCESSING_ERROR: "a software fault",
    Reason.CHILD: "the patient is under 18",
    Reason.PREGNANT: "the patient is pregnant",
    Reason.TRANSPLANT: "the liver is a transplant",
    Reason.WITHDRAWN: "the exam was withdrawn",
}
REASON_CAUSES = {
    Reason.NO_LIVER_VIEW: "The software recognised no plain B-mode image of the liver.",
    Reason.UNFAMILIAR_SCANNER: "The model is not validated for images like these, so a grade could be wrong.",
    Reason.UNREADABLE: "The image data are damaged, or in a form that the software can't decode.",
    Reason.IDENTITY_CONFLICT: "The images of this study disagree about who the patient is.",
    Reason.TOO_MANY_IMAGES: "The exam holds more images than the software is set to accept.",
    Reason.PROCESSING_ERROR: "The software failed while it was working on this exam.",
    Reason.CHILD: "The model was trained on adults, so a grade could be wrong.",
    Reason.PREGNANT: "The model was not trained on pregnant patients, so a grade could be wrong.",
    Reason.TRANSPLANT: "The model was not trained on transplanted livers, so a grade could be wrong.",
    Reason.WITHDRAWN: "Any earlier result for this exam must not be used.",
}
REASON_ADVICE = {
    Reason.NO_LIVER_VIEW: "If the liver was scanned, send its B-mode images, without Doppler or a split screen.",
    Reason.UNFAMILIAR_SCANNER: "To have such exams graded, ask the liverd administrator to train it on this scanner.",
    Reason.UNREADABLE: "Send the study again, uncompressed if possible.",
    Reason.IDENTITY_CONFLICT: "Ask the PACS administrator to correct the patient's details and send the study again.",
    Reason.TOO_MANY_IMAGES: "Ask the liverd administrator to raise the limit and process the exam again.",
    Reason.PROCESSING_ERROR: "Ask the liverd administrator to check the log and process the exam again.",
    Reason.CHILD: "If the birth date is wrong, correct it and send the study again.",
    Reason.PREGNANT: "If the pregnancy is recorded in error, correct it and have the exam processed again.",
    Reason.TRANSPLANT: "If the transplant is recorded in error, correct it and have the exam processed again.",
    Reason.WITHDRAWN: "If that was a mistake, the liverd administrator can release the exam.",
}
WITHDRAWAL_CAUSES = {
    Withdrawal.BY_PERSON: "A person withdrew the result.",
    Withdrawal.NOT_THIS_PATIENT: "The images were filed under the wrong patient.",
    Withdrawal.NO_IMAGES_LEFT: "Every image of the exam has been rejected or excluded.",
}
EXCLUSION_WORDS = {
    Exclusion.REJECTED: "rejected in the PACS",
    Exclusion.OTHER_EXAM: "belongs to another exam",
    Exclusion.PERSON: "excluded by a person",
}
OTHER_PATIENTS_REPORT = (
    "liverd reported on these images before, under another patient's details. That report must not be used."
)
SET_ASIDE_WORDS = {
    SetAside.DOPPLER: "Doppler",
    SetAside.M_MODE: "M-mode",
    SetAside.SPLIT_SCREEN: "split screen",
    SetAside.EMPTY: "no tissue shown",
    SetAside.NOT_LIVER: "not a liver view",
    SetAside.OTHER_STUDY: "ordered as a study of something else",
    SetAside.CONTRAST: "a contrast study",
    SetAside.UNFAMILIAR: "outside what the model is validated for",
    SetAside.UNREADABLE: "unreadable",
    SetAside.TOO_LARGE: "too large",
}


def headline(grading: Grading) -> str:
    """The result in a few words, without a full stop."""
    if grading.status != Status.ASSESSED:
        return f"Not graded: {REASON_WORDS[reason_of(grading)]}"
    return set_words(grading.prediction_set or (), list(grading.probabilities or CLASS_WORDS))


def reason_of(grading: Grading) -> Reason:
    return grading.reason or Reason.PROCESSING_ERROR


def set_words(prediction_set: Collection[str], classes: Sequence[str]) -> str:
    """`classes` are all those of the task, in order."""
    members = [name for name in classes if name in prediction_set]
    if len(members) in (0, len(classes)):
        return "Indeterminate for steatosis"
    if len(members) == 1:
        return CLASS_WORDS[members[0]].capitalize()
    grades = [grade for name in members for grade in name.replace("normal", "no").split("_or_")]
    if "normal" in members:
        return f"Uncertain: {listed(grades, 'or')} steatosis"
    return f"Steatosis of uncertain grade: {'mild to severe' if len(grades) == 3 else listed(grades, 'or')}"


def organ_sentence(organ: str, evidence: str) -> str:
    """What a frame was taken for, and why."""
    return f"Taken for {'something other than liver' if organ == 'other' else organ.replace('_', ' ')}, by {evidence}."


def percent(probability: float) -> str:
    """Never 0% or 100%, which would claim a certainty that no model has."""
    if probability < 0.01:
        return "under 1%"
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def fat_amount(fat_percent: float) -> str:
    """Small amounts keep a decimal and round down, so that 4.96 does not read as the threshold of 5."""
    if fat_percent < 1:
        return "under 1%"
    return f"{math.floor(fat_percent * 10 + 1e-9) / 10:g}%" if fat_percent < 10 else f"{fat_percent:.0f}%"


def fat_range(fat: FatEstimate) -> str:
    """Rounded outward."""
    return f"{math.floor(fat.interval[0])}% to {math.ceil(fat.interval[1])}%"
