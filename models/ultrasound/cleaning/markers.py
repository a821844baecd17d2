"""Finding grey text, calipers and traces inside the fan, and filling them in.

A beam is several pixels wide, so no echo ends abruptly across the beams, however bright it is. Drawn strokes do.
They also repeat one exact grey level, which speckle does not.
"""

import cv2
import numpy as np

_SQUARE, _PAIR = np.ones((3, 3), np.uint8), np.ones((2, 2), np.uint8)
# Grey levels by which a pixel stands out from its surroundings.
_STANDS_OUT, _PART_OF_STROKE, _ABRUPT, _UNMISTAKABLE = 28, 34, 64, 110
_FRINGE, _SHARP_RIM, _USUAL_SPECKLE = 45, 22, 20
_FAT_TO_MUSCLE = 0.7
_NEARLY_BLACK, _MIN_BACKING = 12, 150
_FOLLOW = 9
_LETTER = 12
_MAX_STROKES = 200
_MAX_FILLED_SHARE, _MAX_BOX_SHARE = 0.025, 0.05
_DONOR_DISTANCES = (5, -5, 9, -9, 14, -14, 21, -21, 32, -32, 48, -48, 72, -72)


def find_markers(
    grey: np.ndarray, mask: np.ndarray, apex: tuple[float, float], coloured: np.ndarray | None
) -> np.ndarray:
    surroundings = cv2.blur(grey, (15, 15))
    inner = cv2.erode(mask, _SQUARE, iterations=2, borderValue=(0,))
    contrast = cv2.bitwise_and(cv2.absdiff(grey, surroundings), inner)
    roughness = _roughness(contrast, inner)
    unusual = np.flatnonzero(contrast > round(_STANDS_OUT * roughness))
    markers = np.zeros_like(grey) if coloured is None else coloured.copy()
    _mark_abrupt_strokes(markers, grey, cv2.subtract(grey, surroundings), unusual, apex, roughness)
    _mark_single_level_strokes(markers, grey, mask, unusual, _SHARP_RIM * roughness**2)
    if cv2.countNonZero(markers):
        # Outlines, shadows and the softened edges of letters.
        close = unusual[cv2.dilate(markers, _SQUARE, iterations=3).ravel()[unusual] > 0]
        markers.ravel()[close[contrast.ravel()[close] > _FRINGE * roughness]] = 255
        _mark_backing(markers, grey, mask)
    return markers


def _roughness(contrast: np.ndarray, inner: np.ndarray) -> float:
    """How much more a stroke must stand out, where high gain or edge enhancement makes the speckle itself harsh."""
    speckle = np.sort(contrast[::5, ::5][inner[::5, ::5] > 0], kind="stable")
    return max(1.0, int(speckle[len(speckle) * 3 // 4]) / _USUAL_SPECKLE) if len(speckle) else 1.0


def mark_panel(markers: np.ndarray, mask: np.ndarray, box: tuple[int, int, int, int], slack: int) -> None:
    """The part of a grey bar or a body mark that reaches into the fan. A box wholly inside may be a saturated echo."""
    left, top, width, rows = box
    inside = np.s_[
        max(0, top - slack) : max(0, top + rows + slack), max(0, left - slack) : max(0, left + width + slack)
    ]
    if mask[inside].size and cv2.countNonZero(mask[inside]) < width * rows:
        markers[inside] = mask[inside]


def _mark_backing(markers: np.ndarray, grey: np.ndarray, mask: np.ndarray) -> None:
    """The black box behind a label, once JPEG has spoiled its single level."""
    black = (grey < _NEARLY_BLACK) * mask & ~markers
    if cv2.countNonZero(black) < _MIN_BACKING:
        return
    labelled = cv2.dilate(markers, _SQUARE, iterations=2)
    outlines, _ = cv2.findContours(cv2.dilate(black, _SQUARE), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for outline in outlines:
        left, top, width, rows = cv2.boundingRect(outline)
        box = np.s_[top : top + rows, left : left + width]
        # A cyst with a caliper in it is neither this square nor this full of strokes.
        if _MIN_BACKING < width * rows < _MAX_FILLED_SHARE * grey.size and labelled[box].mean() > 0.3 * 255:
            covered = cv2.countNonZero(black[box] | labelled[box] | ~mask[box])
            if covered > 0.75 * width * rows:
                markers[box] = mask[box]


def _across_the_beam(x: np.ndarray, y: np.ndarray, apex: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    right, down = x - apex[0], y - apex[1]
    length = np.maximum(np.hypot(right, down), 1e-3)
    return down / length, -right / length


def _mark_abrupt_strokes(
    markers: np.ndarray,
    grey: np.ndarray,
    height: np.ndarray,
    unusual: np.ndarray,
    apex: tuple[float, float],
    roughness: float,
) -> None:
    high = unusual[height.ravel()[unusual] >= _ABRUPT * roughness]
    # OpenCV samples fewer than 2 ** 15 rows at a time.
    high = high[:: len(high) // 30_000 + 1]
    if not len(high):
        return
    y, x = np.divmod(high[:, None], grey.shape[1])
    right, down = _across_the_beam(x, y, apex)
    across, along = np.array([[1.3, -1.3, 4, -4, 0, 0], [0, 0, 0, 0, 1.7, -1.7]])
    probes = [
        (x + across * right - along * down).astype(np.float32),
        (y + across * down + along * right).astype(np.float32),
    ]
    levels = grey.ravel()[high].astype(int)
    drops = levels - cv2.remap(grey, probes[0], probes[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).T
    drops = drops / roughness
    edge, thin, hairline = drops[:2].max(axis=0), drops[2:4].min(axis=0), drops[4:].min(axis=0)
    drawn = (np.minimum(edge, thin) >= _ABRUPT) | (np.maximum(edge, hairline) >= _UNMISTAKABLE)
    seeds = high[drawn]
    if not len(seeds):
        return
    # Follow each stroke a short way, through pixels about as bright as it.
    floor = np.zeros_like(grey)
    floor.ravel()[seeds] = levels[drawn] - 0.45 * height.ravel()[seeds]
    left, top, width, rows = cv2.boundingRect(floor)
    box = np.s_[max(0, top - _FOLLOW) : top + rows + _FOLLOW, max(0, left - _FOLLOW) : left + width + _FOLLOW]
    floor = cv2.dilate(floor[box], _SQUARE, iterations=_FOLLOW)
    markers[box][(floor > 0) & (grey[box] >= floor) & (height[box] > _PART_OF_STROKE * roughness)] = 255
    markers.ravel()[seeds] = 255


def _mark_single_level_strokes(
    markers: np.ndarray, grey: np.ndarray, mask: np.ndarray, unusual: np.ndarray, rim: float
) -> None:
    levels, columns = grey.ravel(), grey.shape[1]
    own = levels[unusual]
    in_a_run = np.zeros(len(unusual), bool)
    for offset in (1, columns - 1, columns, columns + 1):
        in_a_run |= (levels[unusual + offset] == own) & (levels[unusual - offset] == own)
    runs, own = unusual[in_a_run], own[in_a_run]
    counts = np.bincount(own, minlength=256)
    for level in np.argsort(-counts, kind="stable")[:6]:
        if counts[level] <= 10 + 5 * np.sort(counts[max(0, level - 12) : level + 13])[-4]:
            continue
        drawn = (grey == int(level)) * mask
        # Letters on tissue nearly as bright as they are don't stand out, but have the same ink.
        waiting = np.union1d(runs[own == level], np.flatnonzero(cv2.erode(drawn, _PAIR) > 0))
        waiting = waiting[markers.ravel()[waiting] == 0]
        for _ in range(_MAX_STROKES):
            if not len(waiting):
                break
            _mark_if_stroke(markers, grey, mask, drawn, (int(waiting[0] % columns), int(waiting[0] // columns)), rim)
            waiting = waiting[drawn.ravel()[waiting] == 255]


def _mark_if_stroke(
    markers: np.ndarray, grey: np.ndarray, mask: np.ndarray, drawn: np.ndarray, seed: tuple[int, int], rim: float
) -> None:
    area, _, _, (left, top, width, rows) = cv2.floodFill(drawn, None, seed, (2,), flags=8)
    box = np.s_[max(0, top - 3) : top + rows + 3, max(0, left - 3) : left + width + 3]
    stroke = drawn[box] == 2
    drawn[box][stroke] = 1
    # Filling a large blank would invent tissue, unless it is the square box of a measurement.
    square = area > 0.85 * cv2.countNonZero(mask[top : top + rows, left : left + width])
    if not 6 <= area <= (_MAX_BOX_SHARE if square else _MAX_FILLED_SHARE) * grey.size:
        return
    # A saturated echo also has one level, but it fades over a few pixels.
    distance = cv2.distanceTransform((~stroke).astype(np.uint8), cv2.DIST_C, 3)
    level = int(grey[seed[1], seed[0]])
    rings = [grey[box][(distance == ring) & (mask[box] > 0)].astype(int) for ring in (1, 3)]
    if not all(map(len, rings)):
        return
    near, far = (np.abs(level - ring) for ring in rings)
    abrupt = near.mean() > max(rim, 0.66 * far.mean())
    # Smoothed letters have a rim of blended pixels, but part of it is already plain tissue.
    smoothed = area >= _LETTER and np.mean(level - rings[0] > max(rim, 0.75 * np.median(far))) > 0.25
    if abrupt or smoothed:
        markers[box][stroke] = 255


def fill_markers(pixels: np.ndarray, markers: np.ndarray, mask: np.ndarray, apex: tuple[float, float]) -> None:
    """Give each marked pixel its neighbourhood's brightness and the speckle of tissue beside it, at the same depth.

    A smooth patch would itself be a mark to a model that reads texture.
    """
    # The gaps between letters hold their blur and the middle of bold strokes, not tissue.
    holes = cv2.erode(cv2.dilate(markers, _SQUARE, iterations=2), _SQUARE) & mask
    rows, columns = pixels.shape
    y, x = np.divmod(np.flatnonzero(holes > 0), columns)
    if not len(y):
        return
    tissue = mask & ~holes
    brightness = _local_brightness(pixels, tissue)
    filled = brightness[y // 4, x // 4]
    # Neighbouring pixels borrow from one direction, or the speckle would be scrambled.
    right, down = _across_the_beam(x | 15, y | 15, apex)
    waiting = np.arange(len(y))
    for distance in _DONOR_DISTANCES:
        donor_x = np.clip(x[waiting] + np.rint(distance * right[waiting]).astype(int), 0, columns - 1)
        donor_y = np.clip(y[waiting] + np.rint(distance * down[waiting]).astype(int), 0, rows - 1)
        found = tissue[donor_y, donor_x] > 0
        donor_x, donor_y = donor_x[found], donor_y[found]
        filled[waiting[found]] += pixels[donor_y, donor_x] - brightness[donor_y // 4, donor_x // 4]
        waiting = waiting[~found]
        if not len(waiting):
            break
    pixels[y, x] = np.clip(np.rint(filled), 0, 255)


def dim_tip(pixels: np.ndarray, rows: int) -> None:
    """A tip that a banner covered was filled from the muscle below it, and the fat that it hides is darker."""
    fade = np.minimum(1, np.arange(rows, 0, -1) / 12)[:, None]
    pixels[:rows] = pixels[:rows] * (1 - (1 - _FAT_TO_MUSCLE) * fade)


def _local_brightness(pixels: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """The mean of the tissue around each block of 4 x 4 pixels, reaching further where there is none nearby."""
    blocks = []
    for plane in (pixels & tissue, tissue):
        padded = cv2.copyMakeBorder(
            plane, 0, -plane.shape[0] % 4, 0, -plane.shape[1] % 4, cv2.BORDER_CONSTANT, value=(0,)
        )
        halved = cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        block = cv2.resize(halved, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.float32)
        blocks.append(cv2.GaussianBlur(block, (5, 5), 1) + 0.02 * cv2.blur(block, (21, 21)))
    return 255 * blocks[0] / np.maximum(blocks[1], 1e-3)
