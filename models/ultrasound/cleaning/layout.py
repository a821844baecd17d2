"""Screens that are not one B-mode picture."""

from collections.abc import Sequence

import cv2
import numpy as np

from liverd.models.ultrasound.cleaning.fan import Fan
from liverd.models.ultrasound.cleaning.screen import Echoes
from liverd.models.ultrasound.frames import Region, RegionKind
from liverd.models.ultrasound.results import SetAside

_MIN_FAN_PIXELS = 48


def _area(region: Region) -> int:
    return max(0, region.right - region.left) * max(0, region.bottom - region.top)


def tissue_region(regions: Sequence[Region]) -> Region | None:
    return max((region for region in regions if region.kind is RegionKind.TISSUE), key=_area, default=None)


def declared_layout(regions: Sequence[Region]) -> SetAside | None:
    kinds = {region.kind for region in regions if _area(region)}
    if RegionKind.M_MODE in kinds:
        return SetAside.M_MODE
    if RegionKind.DOPPLER in kinds:
        return SetAside.DOPPLER
    if main := tissue_region(regions):
        for other in regions:
            across = min(main.right, other.right) - max(main.left, other.left)
            down = min(main.bottom, other.bottom) - max(main.top, other.top)
            if other.kind is RegionKind.TISSUE and _area(other) - max(0, across) * max(0, down) > 0.4 * _area(main):
                return SetAside.SPLIT_SCREEN
    return None


def visible_layout(grey: np.ndarray, echoes: Echoes, fan: Fan) -> SetAside | None:
    """What the pixels show, for the many files that declare no regions."""
    left, top, width, height = cv2.boundingRect(echoes.patches[0])
    if min(width, height) * echoes.step < _MIN_FAN_PIXELS:
        return SetAside.EMPTY
    area = cv2.contourArea(echoes.patches[0])
    # Pieces of one heart are ragged, while whole pictures are solid.
    solid = area > 0.85 * cv2.contourArea(cv2.convexHull(echoes.patches[0]))
    for patch in echoes.patches[1:3] if solid else ():
        other_left, other_top, other_width, other_height = cv2.boundingRect(patch)
        share = cv2.contourArea(patch) / area
        centre = (echoes.step * (other_left + other_width / 2), echoes.step * (other_top + other_height / 2))
        if share < 0.04 or cv2.pointPolygonTest(fan.outline.astype(np.float32), centre, False) > 0:
            continue
        if share > 0.5 and min(other_width / width, other_height / height) > 0.7:
            return SetAside.SPLIT_SCREEN
        # A sweep is a wide strip under a small picture.
        if fan.linear and width > 1.5 * height and other_top + other_height <= top and other_height > 0.3 * height:
            return SetAside.M_MODE
    shallow_on_purpose = fan.linear and width * echoes.step > 0.4 * grey.shape[1]
    if height < (0.22 if shallow_on_purpose else 0.42) * width:
        return SetAside.EMPTY
    box = grey[top * echoes.step : (top + height) * echoes.step, left * echoes.step : (left + width) * echoes.step]
    skyline = echoes.filled()[top:, left:].argmax(axis=0) / height
    if (area > 0.5 * width * height and _two_peaks(skyline)) or (np.mean(skyline < 0.15) > 0.55 and _has_seam(box)):
        return SetAside.SPLIT_SCREEN
    return SetAside.M_MODE if fan.linear and _is_sweep(box) else None


def _two_peaks(skyline: np.ndarray) -> bool:
    """Two fans that touch: two probe faces, far apart, with a deep notch between them."""
    left, middle, right = np.split(skyline, [int(0.35 * len(skyline)), int(0.65 * len(skyline))])
    return len(middle) > 0 and max(left.min(), right.min()) < 0.08 and middle.max() > 0.33


def _has_seam(box: np.ndarray) -> bool:
    """Two pictures edge to edge: speckle does not carry across the middle, though it does on either side."""
    middle, reach = box.shape[1] // 2, max(8, box.shape[1] // 16)
    strip = np.ascontiguousarray(box[:, middle - reach : middle + reach])
    jumps = cv2.absdiff(strip[:, 1:], strip[:, :-1]).mean(axis=0)
    seam = int(jumps.argmax())
    # A drawn line makes a second jump just beside the first.
    rest = np.delete(jumps, seam)
    return bool(jumps[seam] > 3 + 2.5 * np.median(rest) and jumps[seam] > 2 * rest.max())


def _is_sweep(box: np.ndarray) -> bool:
    """M-mode repeats one beam, so its fine detail runs on for a long way sideways."""
    detail = np.diff(box[:, :: max(1, box.shape[1] // 24)].astype(np.float32), axis=0)
    return float((detail[:, 1:] * detail[:, :-1]).sum()) > 0.8 * float((detail[:, 1:] ** 2).sum()) > 0


def is_empty(pixels: np.ndarray, mask: np.ndarray) -> bool:
    """A probe in air rings near its face, and shows at most even noise below."""
    deep = np.s_[len(pixels) * 3 // 10 :: 4, ::4]
    levels = np.sort(pixels[deep][mask[deep] > 0], kind="stable")
    return len(levels) < 50 or int(levels[int(0.98 * len(levels))]) - int(levels[len(levels) // 10]) < 10
