"""Crowded screens: what `screen_styles` draws, and rulers, grey bars, body marks and backgrounds, in other hands."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from liverd.models.ultrasound.frames import Frame, Region, RegionKind

T = TypeVar("T")
Colour = tuple[int, int, int]
Point = tuple[int, int]
# A Byra frame's fan: where its beams meet, its depth in pixels, and half of its opening in radians.
APEX, DEPTH, HALF_OPENING = (318, 7), 360, 0.915


@dataclass(frozen=True)
class Hand:
    """One way of drawing. A font is one of OpenCV's, or a file that comes with matplotlib."""

    fonts: tuple[int | str, ...]
    inks: tuple[Colour, ...]
    grounds: tuple[Colour, ...]
    words: tuple[str, ...]
    calipers: tuple[int, ...]


HANDS = {
    "tuning": Hand(
        (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_PLAIN, cv2.FONT_HERSHEY_COMPLEX, "cmss10", "STIXGeneralBol"),
        ((255, 255, 255), (255, 255, 255), (220, 220, 220), (255, 255, 0), (0, 255, 0), (0, 255, 255)),
        ((0, 0, 0), (0, 0, 0), (12, 12, 12), (28, 28, 28), (10, 20, 50)),
        ("LIVER", "RT KIDNEY", "SAG RT LOBE", "D1 11.2 cm", "Liver Trans"),
        (cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS),
    ),
    "held out": Hand(
        (cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX, "cmtt10", "DejaVuSansMono-Bold", "STIXGeneralItalic"),
        ((250, 250, 250), (240, 240, 240), (205, 205, 205), (255, 215, 40), (110, 235, 110), (70, 200, 240)),
        ((0, 0, 0), (0, 0, 0), (6, 6, 6), (48, 48, 48), (24, 32, 40)),
        ("RIGHT LOBE", "HEPAR", "RUQ LONG", "+ 8.47cm", "LIV/RK"),
        (cv2.MARKER_CROSS, cv2.MARKER_STAR, cv2.MARKER_DIAMOND),
    ),
}


@cache
def _font(name: str, height: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), height)


@dataclass
class _Screen:
    pixels: np.ndarray
    hand: Hand
    rng: np.random.Generator
    # Where the frame's corner lies, and how much it was enlarged.
    corner: Point = (0, 0)
    zoom: float = 1.0

    def pick(self, choices: tuple[T, ...]) -> T:
        return choices[self.rng.integers(len(choices))]

    def edges(self) -> int:
        return self.pick((cv2.LINE_8, cv2.LINE_AA))

    def in_fan(self, depth: float, side: float) -> Point:
        """`depth` runs from 0 to 1, and `side` from -1 to 1."""
        place = APEX + depth * DEPTH * np.array([np.sin(side * HALF_OPENING), np.cos(side * HALF_OPENING)])
        return round(self.corner[0] + self.zoom * place[0]), round(self.corner[1] + self.zoom * place[1])

    def write(self, words: str, place: Point, ink: Colour, height: int) -> None:
        font = self.pick(self.hand.fonts)
        if isinstance(font, int):
            weight = self.pick((1, 2)) if height > 15 else 1
            scale = cv2.getFontScaleFromHeight(font, round(0.8 * height), weight)
            cv2.putText(self.pixels, words, place, font, scale, ink, weight, self.edges())
        else:
            image = Image.fromarray(self.pixels)
            ImageDraw.Draw(image).text(place, words, ink, _font(font, height), anchor="ls")
            self.pixels = np.array(image)


def _larger_screen(screen: _Screen) -> None:
    screen.zoom = screen.pick((1.0, 1.0, 1.25, 1.5))
    frame = cv2.resize(screen.pixels, None, fx=screen.zoom, fy=screen.zoom, interpolation=cv2.INTER_LINEAR)
    top, bottom, left, right = screen.rng.integers(30, 130, 4).tolist()
    ground = screen.pick(screen.hand.grounds)
    screen.pixels = cv2.copyMakeBorder(frame, top, bottom, left, right, cv2.BORDER_CONSTANT, value=ground)
    if screen.rng.random() < 0.5:
        # The background reaches the fan, and shows through its blackest pixels.
        screen.pixels[screen.pixels[..., 0] == 0] = ground
    screen.corner = (left, top)


def _banner(screen: _Screen) -> None:
    rows, ink = int(screen.rng.integers(20, 52)), screen.pick(screen.hand.inks)
    panel = screen.pick(((0, 0, 0), (35, 35, 35), (60, 60, 60), (20, 40, 110), (150, 150, 150), None))
    if panel:
        screen.pixels[:rows] = np.linspace(1, screen.pick((1, 1, 0.5)), rows)[:, None, None] * panel
    screen.write(
        "CITY HOSPITAL   ROE, RICHARD  4471902   ABD  09:14:55", (6, 17), ink, int(screen.rng.integers(13, 19))
    )
    for line, words in enumerate(("FR 31", "G 62", "DR 70", "3.5MHz")):
        screen.write(words, (8, rows + 24 + 19 * line), ink, 14)


def _labels(screen: _Screen) -> None:
    for _ in range(screen.rng.integers(1, 4)):
        place = screen.in_fan(screen.rng.uniform(0.25, 1), screen.rng.uniform(-1.1, 0.6))
        height = round(screen.zoom * screen.rng.integers(12, 24))
        screen.write(screen.pick(screen.hand.words), place, screen.pick(screen.hand.inks), height)


def _calipers(screen: _Screen) -> None:
    for _ in range(screen.rng.integers(1, 3)):
        ink, weight, edges = screen.pick(screen.hand.inks), screen.pick((1, 1, 2)), screen.edges()
        ends = [screen.in_fan(screen.rng.uniform(0.25, 0.85), screen.rng.uniform(-0.7, 0.7)) for _ in range(2)]
        mark, size = screen.pick(screen.hand.calipers), int(screen.rng.integers(9, 19))
        for end in ends:
            cv2.drawMarker(screen.pixels, end, ink, mark, size, weight, edges)
        steps = np.linspace(*ends, 2 + int(np.hypot(*np.subtract(*ends)) / screen.rng.uniform(3, 6))).astype(int)
        kind = screen.pick(("dots", "discs", "dashes", "line"))
        for start, end in zip(steps[:-1:2].tolist(), steps[1::2].tolist(), strict=True):
            if kind == "discs":
                cv2.circle(screen.pixels, start, 1, ink, cv2.FILLED, edges)
            else:
                cv2.line(screen.pixels, start, end if kind == "dashes" else start, ink, weight, edges)
        if kind == "line":
            cv2.line(screen.pixels, *ends, ink, 1, edges)
        screen.write(f"{screen.rng.uniform(2, 14):.1f} cm", (ends[1][0] + size, ends[1][1]), ink, 14)


def _scales(screen: _Screen) -> None:
    """A grey bar that touches the fan's corner, and a depth ruler along its side or through it."""
    x, y = screen.in_fan(1, screen.pick((-1, 1)))
    x, rows = x + int(screen.rng.integers(-16, 3)), int(screen.rng.integers(90, 180))
    top = y - int(screen.rng.uniform(0.2, 0.9) * rows)
    screen.pixels[top : top + rows, x : x + 16] = np.linspace(255, 0, rows)[:, None, None]
    ink, side, upright = screen.pick(screen.hand.inks), screen.pick((-1, 1)), screen.rng.random() < 0.5
    column = screen.in_fan(1, side * screen.rng.uniform(0.8, 1))[0]
    for tick, depth in enumerate(np.linspace(0.05, 1, 16)):
        x, y = (column, screen.in_fan(depth, 0)[1]) if upright else screen.in_fan(depth, side)
        cv2.line(screen.pixels, (x, y), (x + side * (5 if tick % 5 else 10), y), ink, 2)
        if not tick % 5:
            screen.write(str(tick), (x + side * 22 - 6, y + 5), ink, 13)


def _body_mark(screen: _Screen) -> None:
    centre = screen.in_fan(screen.rng.uniform(0.95, 1.1), screen.pick((-1, 1)) * screen.rng.uniform(0.5, 0.8))
    torso = np.array([(-22, -30), (22, -30), (16, 0), (23, 30), (0, 22), (-23, 30), (-16, 0)]) + centre
    if screen.rng.random() < 0.4:
        cv2.fillPoly(screen.pixels, [torso], screen.pick(((0, 0, 0), (110, 110, 110))))
    cv2.polylines(screen.pixels, [torso], True, (210, 210, 210), screen.pick((1, 2)), screen.edges())
    cv2.line(screen.pixels, (centre[0] - 12, centre[1] - 14), centre, screen.pick(screen.hand.inks), 3)


def _grey(screen: _Screen) -> None:
    """Half of the scanners store no colour."""
    if screen.rng.random() < 0.5:
        screen.pixels = cv2.cvtColor(screen.pixels, cv2.COLOR_RGB2GRAY)


def _jpeg(screen: _Screen) -> None:
    pixels = screen.pixels[..., ::-1] if screen.pixels.ndim == 3 else screen.pixels
    packed = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, screen.pick((80, 90, 95))])[1]
    screen.pixels = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR_RGB))


PARTS: dict[str, Callable[[_Screen], None]] = {
    "larger screen": _larger_screen,
    "banner": _banner,
    "labels": _labels,
    "calipers": _calipers,
    "scales": _scales,
    "body mark": _body_mark,
    "grey": _grey,
    "JPEG": _jpeg,
}


def furnished(frame: np.ndarray, parts: Collection[str], hand: Hand, seed: int) -> Frame:
    """A grey Byra frame with `parts` drawn on it. An odd seed declares the tissue region too."""
    screen = _Screen(cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB), hand, np.random.default_rng(seed))
    for number, (part, draw) in enumerate(PARTS.items()):
        if part in parts:
            screen.rng = np.random.default_rng((seed, number))
            draw(screen)
    edges = screen.in_fan(1, -1)[0], screen.in_fan(0, 0)[1], screen.in_fan(1, 1)[0], screen.in_fan(1, 0)[1]
    return Frame(screen.pixels, regions=(Region(RegionKind.TISSUE, *edges),) if seed % 2 else ())
