"""What one frame is taken for, judged alone, for `preview`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from liverd.config.settings import Settings
from liverd.daemon.formats.dicom.order import read_order
from liverd.daemon.tasks.devices import loader_for
from liverd.daemon.tasks.image_reading import ViewRules, read_label
from liverd.models.ultrasound.anatomy.exam_index import exam_index
from liverd.models.ultrasound.anatomy.orders import set_aside_by_order
from liverd.models.ultrasound.anatomy.segmenter import Segmenter
from liverd.models.ultrasound.anatomy.views import taken_for
from liverd.models.ultrasound.features.polar import sector_of
from liverd.models.ultrasound.features.spec import anatomy_bundle
from liverd.models.ultrasound.features.survey import survey_frames
from liverd.models.ultrasound.frames import CleanFrame, Frame
from liverd.models.ultrasound.index_wording import index_sentence
from liverd.models.ultrasound.results import HepatorenalIndex, SetAside
from liverd.models.ultrasound.wording import SET_ASIDE_WORDS, organ_sentence


def frame_view(
    image: Path, frame: Frame, cleaned: CleanFrame | SetAside, settings: Settings
) -> tuple[list[str], HepatorenalIndex | None]:
    """Sentences on the frame's order, its organ and its hepatorenal index, and that index."""
    rules = ViewRules.of(settings.ultrasound)
    if reason := set_aside_by_order(read_order(image), rules.orders):
        return [f"Its header sets it aside: {SET_ASIDE_WORDS[reason]}."], None
    if isinstance(cleaned, SetAside):
        return [], None
    labelled = replace(cleaned, named_organ=read_label(frame, cleaned, rules))
    features = survey_frames([labelled], [sector_of(labelled)], Segmenter(anatomy_bundle(), loader_for("cpu")))
    sentence = organ_sentence(*taken_for(features)[0])
    measured = exam_index(features | {"fingerprint": np.zeros((1, 1))})
    return ([sentence, index_sentence(measured[0])], measured[0]) if measured else ([sentence], None)
