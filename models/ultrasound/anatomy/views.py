"""What each frame is taken for, from its pixels and its label together. Grading, training and drift all ask here."""

from enum import IntEnum

import numpy as np

from liverd.models.ultrasound.anatomy.vocabulary import ORGANS, Organ
from liverd.models.ultrasound.frames import Features, Part

# The liver's share of the fan. From the second, a frame counts by itself.
LIKELY_SHARE, SURE_SHARE = 0.11, 0.15
# With LIVER on the screen less will do, but a label alone never makes a liver.
NAMED_SHARE = 0.06
_KIDNEY_SHARE = 0.03
# A frame labelled RT KIDNEY is often the very view of the liver that is wanted.
_BESIDE_LIVER = (Organ.NONE, Organ.LIVER, Organ.RIGHT_KIDNEY)


class LiverView(IntEnum):
    """How surely a frame shows enough liver to measure."""

    NO = 0
    LIKELY = 1
    SURE = 2


def may_show_liver(named: str) -> bool:
    """False where the label names another organ, whatever the pixels look like."""
    return named in _BESIDE_LIVER


def liver_view(liver_share: float, named: str) -> LiverView:
    """The decision on one frame whose label allows a liver."""
    if liver_share >= (NAMED_SHARE if named == Organ.LIVER else SURE_SHARE):
        return LiverView.SURE
    return LiverView.LIKELY if liver_share >= LIKELY_SHARE else LiverView.NO


def liver_frames(features: Features) -> np.ndarray:
    """Which frames of one exam show the liver. The number of other frames makes no difference."""
    views = features["liver_view"]
    is_sure, is_likely = views == LiverView.SURE, views == LiverView.LIKELY
    if is_sure.any():
        # Release 0.1.0 measured no shares, and counted its likely frames beside a sure one.
        return is_sure | (is_likely & np.isnan(features["part_shares"][:, Part.LIVER]))
    # A fatty liver fades early and fills little of a deep fan. Several such frames beside a kidney settle the doubt.
    beside_kidney = is_likely & (features["index_for_grade"][:, 1] > 0)
    return beside_kidney & (beside_kidney.sum() >= 2)


def named_organs(features: Features) -> list[Organ]:
    """What each frame's label named."""
    return [ORGANS[position] for position in features["named_organ"].tolist()]


def taken_for(features: Features) -> list[tuple[Organ, str]]:
    """For each frame of one exam, its organ and the evidence for that, in words."""
    found = []
    for named, is_liver, shares in zip(
        named_organs(features), liver_frames(features), features["part_shares"], strict=True
    ):
        share = "" if np.isnan(shares[Part.LIVER]) else f": liver fills {shares[Part.LIVER]:.0%} of the fan"
        if not may_show_liver(named):
            found.append((named, "its label"))
        elif is_liver:
            found.append((Organ.LIVER, f"{'its label and ' if named == Organ.LIVER else ''}its pixels{share}"))
        elif named == Organ.RIGHT_KIDNEY:
            found.append((named, f"its label and its pixels{share}"))
        else:
            is_kidney = shares[Part.RENAL_CORTEX] + shares[Part.RENAL_SINUS] >= _KIDNEY_SHARE
            found.append((Organ.KIDNEY if is_kidney else Organ.OTHER, f"its pixels{share}"))
    return found
