"""From an exam's analysed images to its grade, and what each image had to do with it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from liverd.daemon.formats.dicom.scanners import scanner_model
from liverd.daemon.tasks.analysis import Analysis, join_features
from liverd.daemon.tasks.model_files import grader_for
from liverd.dicom_sr.content import ModelSummary, SourceImage
from liverd.models.bundle import Bundle
from liverd.models.sentences import listed
from liverd.models.ultrasound.features.spec import FeatureSpec, anatomy_bundle
from liverd.models.ultrasound.frames import Features
from liverd.models.ultrasound.results import Grading, Reason, SetAside, Status

_NOT_READ = (SetAside.UNREADABLE, SetAside.TOO_LARGE)


@dataclass(frozen=True)
class ExamImage:
    """One image of an exam, with its analysis."""

    image: SourceImage
    analysis: Analysis
    # Given only when the pixels are needed again, because a cluster would have to be sent them.
    source: Path | None = None


@dataclass(frozen=True)
class ExamScanner:
    """The machine that made an exam, and the hepatorenal indexes of its other recent exams."""

    name: str
    indexes: tuple[float, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """An exam's result, the part that each image played in it, and the models that gave it."""

    grading: Grading
    images: tuple[SourceImage, ...]
    model: ModelSummary


# To and from JSON.
VERDICT = TypeAdapter(Verdict)


def in_exam_order(images: Sequence[ExamImage]) -> list[ExamImage]:
    """Sort by series and number, so that the order of arrival can't show in a result."""

    def place(item: ExamImage) -> tuple[int, str, int, str]:
        image = item.image
        return image.series_number or 0, image.series_uid, image.instance_number or 0, image.sop_instance_uid

    return sorted(images, key=place)


def judge(
    bundle: Bundle, images: Sequence[ExamImage], scanner: ExamScanner | None = None, device: str = "cpu"
) -> Verdict:
    """Grade an exam from its analysed images, and measure its hepatorenal index."""
    from liverd.models.ultrasound.anatomy.exam_index import exam_index
    from liverd.models.ultrasound.anatomy.views import taken_for

    images = in_exam_order(images)
    features, places = join_features([item.analysis for item in images])
    grading = Grading(Status.NOT_ASSESSED, Reason.NO_LIVER_VIEW)
    frames_of: dict[int, list[_JudgedFrame]] = defaultdict(list)
    if places:
        grading = grader_for(bundle, device).grade(features, scanner_model(scanner.name) if scanner else None)
        columns = (places, grading.frame_weights, grading.frame_set_aside, taken_for(features))
        for (position, frame), weight, set_aside, (organ, evidence) in zip(*columns, strict=True):
            frames_of[position].append(_JudgedFrame(frame, weight, set_aside, organ, evidence))
        if measured := exam_index(features):
            position, frame = places[measured[1]]
            uid, number = images[position].image.sop_instance_uid, images[position].analysis.frames[frame][0]
            index = replace(measured[0], sop_instance_uid=uid, frame=number)
            grading = replace(grading, hepatorenal=index.ranked(scanner.indexes if scanner else ()))
    unread = sum(item.analysis.set_aside in _NOT_READ for item in images)
    # The liver may be in what could not be read. But one bad file must not put a report on every other organ's exam.
    if grading.reason == Reason.NO_LIVER_VIEW and 2 * unread >= len(images) and not grading.hepatorenal:
        grading = replace(grading, status=Status.FAILED, reason=Reason.UNREADABLE)
    described = tuple(_described(item, frames_of[position]) for position, item in enumerate(images))
    if any(image.set_aside == SetAside.CONTRAST for image in described):
        described = tuple(replace(image, set_aside=SetAside.CONTRAST) for image in described)
    return Verdict(grading, described, _summary(bundle, features))


def withhold(bundle: Bundle, images: Sequence[ExamImage], status: Status, reason: Reason) -> Verdict:
    """The verdict of an exam that is not put to the model at all."""
    described = tuple(_described(item, []) for item in in_exam_order(images))
    return Verdict(Grading(status, reason), described, _summary(bundle, {}))


class _JudgedFrame(NamedTuple):
    # Its position among the usable frames of its image.
    position: int
    weight: float
    set_aside: SetAside | None
    organ: str
    evidence: str


def _described(item: ExamImage, frames: list[_JudgedFrame]) -> SourceImage:
    """An image stands as its best frame does."""
    if not frames:
        return replace(item.image, set_aside=item.analysis.set_aside)
    best = max(
        frames, key=lambda frame: (frame.set_aside is None, frame.set_aside == SetAside.UNFAMILIAR, frame.weight)
    )
    number, outline = item.analysis.frames[best.position]
    return replace(
        item.image,
        set_aside=best.set_aside,
        weight=sum(frame.weight for frame in frames),
        frame=number,
        outline=tuple((x, y) for x, y in outline),
        organ=str(best.organ),
        evidence=best.evidence,
    )


def _summary(bundle: Bundle, features: Features) -> ModelSummary:
    from liverd.models.ultrasound.anatomy.first_check import first_check_bundle
    from liverd.models.ultrasound.anatomy.recogniser import READER_MODEL

    helpers = {
        "view check": anatomy_bundle().id,
        "label reader": READER_MODEL,
        "encoder": listed(list(FeatureSpec.of(bundle).encoders)),
    }
    if features and (features["liver_view"][np.isnan(features["part_shares"][:, 0])] > 0).any():
        helpers["earlier view check"] = first_check_bundle().id
    return ModelSummary(bundle.id, bundle.manifest.trained_on, bundle.manifest.settings["alpha"], helpers)
