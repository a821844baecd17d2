"""The features of one frame that need its anatomy: the organs' shares, the hepatorenal index and the liver's signs."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from liverd.models.ultrasound.anatomy import hepatorenal
from liverd.models.ultrasound.anatomy.first_check import first_check_scores
from liverd.models.ultrasound.anatomy.views import LiverView, liver_view, may_show_liver
from liverd.models.ultrasound.anatomy.vocabulary import ORGANS, Organ
from liverd.models.ultrasound.features.liver_signs import SIGNS, USUAL_DEPTH_CM, measure_liver
from liverd.models.ultrasound.features.polar import Sector, frame_points, planes_to_polar, polar_with_mask
from liverd.models.ultrasound.frames import CleanFrame, Features, Part

_REGION_CORNERS = 6
# An apex this many fan depths above the picture means parallel beams.
_LINEAR_APEX = 10
# Radians to each side. The corners of a wider fan are mostly noise, and would make every organ look small.
_MIDDLE_BEAMS = 0.6
# In the first check's scores, what the best frame of an exam had to reach.
_SURE_FIRST_SCORE = 0.7


def unsurveyed(named: str = Organ.NONE) -> Features:
    """The arrays of one frame in which nothing was measured. NaN stands for unknown."""
    return {
        "named_organ": np.array(ORGANS.index(Organ(named)), np.uint8),
        "liver_view": np.array(LiverView.NO, np.uint8),
        "part_shares": np.full(len(Part), np.nan, np.float32),
        "liver_signs": np.full(len(SIGNS), np.nan, np.float32),
        # The index, its weight and its regions' gap in depth. Then their outlines on the screen, the liver's first.
        "hepatorenal": np.array([np.nan, 0, np.nan], np.float32),
        "hepatorenal_regions": np.zeros((2, _REGION_CORNERS, 2), np.float32),
        # The pooled index and its weight, from regions that may cover filled markers.
        # Going round them lets a caliper move the grade.
        "index_for_grade": np.array([np.nan, 0], np.float32),
    }


def survey_frames(
    frames: Sequence[CleanFrame], sectors: Sequence[Sector], segment: Callable[[Sequence[CleanFrame]], np.ndarray]
) -> Features:
    """The anatomy network sees only frames whose label and probe allow a liver."""
    surveys = [unsurveyed(frame.named_organ) for frame in frames]
    if rows := [row for row, frame in enumerate(frames) if may_show_liver(frame.named_organ) and _is_curved(frame)]:
        for row, maps in zip(rows, segment([frames[row] for row in rows]), strict=True):
            surveys[row] = survey_frame(frames[row], sectors[row], maps)
    return {name: np.stack([survey[name] for survey in surveys]) for name in surveys[0]}


def _is_curved(frame: CleanFrame) -> bool:
    """A linear probe sees a few centimetres, which is too little liver to measure even when it sees some."""
    return frame.apex[1] > -_LINEAR_APEX * len(frame.pixels)


def survey_frame(frame: CleanFrame, sector: Sector, maps: np.ndarray) -> Features:
    """`maps` holds the anatomy network's probability of each part."""
    found = unsurveyed(frame.named_organ)
    fan = cv2.resize(frame.mask.view(np.uint8), maps.shape[:0:-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
    x, y = (np.arange(size) + 0.5 for size in maps.shape[:0:-1])
    x, y = x * frame.pixels.shape[1] / len(x) - frame.apex[0], y * len(frame.pixels) / len(y) - frame.apex[1]
    fan &= np.abs(np.arctan2(x, y[:, None]) - (sector.left + sector.right) / 2) <= _MIDDLE_BEAMS
    # Only what the network is sure of counts, and a soft edge keeps the share steady.
    found["part_shares"] = (np.clip(5 * maps[:, fan] - 2.5, 0, 1).sum(axis=1) / max(fan.sum(), 1)).astype(np.float32)
    view = liver_view(float(found["part_shares"][Part.LIVER]), frame.named_organ)
    found["liver_view"] = np.array(view, np.uint8)
    if view == LiverView.NO and frame.named_organ != Organ.RIGHT_KIDNEY:
        return found
    levels, usable = polar_with_mask(frame, *hepatorenal.GRID, sector)
    parts = planes_to_polar(maps, frame, sector, hepatorenal.GRID)
    tissue = hepatorenal.clear_tissue(levels, parts, usable)
    depth_cm = (sector.far - sector.near) * frame.cm_per_pixel if frame.cm_per_pixel else USUAL_DEPTH_CM
    found["liver_signs"] = measure_liver(levels, tissue.liver, usable, float(np.clip(depth_cm, 4, 40)))
    if pair := hepatorenal.place_regions(levels, tissue):
        found["index_for_grade"] = np.array(pair.pooled, np.float32)
        markers = _marked_cells(frame, sector)
        if markers[pair.liver].any() or markers[pair.cortex].any():
            pair = hepatorenal.place_regions(levels, hepatorenal.clear_tissue(levels, parts, usable & ~markers))
    if pair:
        found["hepatorenal"] = np.array([pair.index, pair.weight, pair.depth_gap], np.float32)
        outlines = [_outline(region, frame, sector) for region in (pair.liver, pair.cortex)]
        found["hepatorenal_regions"] = np.array(outlines, np.float32)
    return found


def _marked_cells(frame: CleanFrame, sector: Sector) -> np.ndarray:
    """The cells of the index's grid that lie on or beside a filled marker."""
    if frame.filled is None or not frame.filled.any():
        return np.zeros(hepatorenal.GRID, bool)
    markers = cv2.dilate(frame.filled.view(np.uint8), np.ones((7, 7), np.uint8))
    return planes_to_polar(markers[None], frame, sector, hepatorenal.GRID)[0] > 0


def with_survey(features: Features) -> Features:
    """Stored features in today's layout. Those of release 0.1.0 get its own view check, and no measurements."""
    if "liver_view" in features:
        return {"index_for_grade": features["hepatorenal"][:, :2]} | features
    scores = first_check_scores(features)
    blank = {name: np.stack([array] * len(scores)) for name, array in unsurveyed().items()}
    kept = {name: array for name, array in features.items() if name not in ("liver_cues", "linear_probe")}
    blank["acoustic_deep_gain"] = features["acoustic"]
    return kept | blank | {"liver_view": (scores > 0).astype(np.uint8) + (scores > _SURE_FIRST_SCORE)}


def _outline(region: hepatorenal.Cells, frame: CleanFrame, sector: Sector) -> np.ndarray:
    """Along the region's top edge and back along its bottom, on the screen."""
    rows = np.repeat([region[0].start, region[0].stop], _REGION_CORNERS // 2) - 0.5
    beams = np.linspace(region[1].start, region[1].stop, _REGION_CORNERS // 2) - 0.5
    return frame.on_screen(*frame_points(frame, sector, hepatorenal.GRID, rows, np.r_[beams, beams[::-1]]))
