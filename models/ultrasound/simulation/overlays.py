"""What scanners burn into a screen. Each function draws on a copy of any uint8 frame, grey or RGB, real or not."""

import cv2
import numpy as np

_WHITE, _YELLOW, _BANNER = (235, 235, 235), (250, 235, 70), (44, 52, 74)
OVERLAYS = ("banner", "label", "calipers", "grey_bar", "depth_scale")


def draw_overlays(
    pixels: np.ndarray,
    seed: int | np.random.Generator = 0,
    *,
    name: str = "SIMULATED^PATIENT",
    label: str = "LIVER SAG",
    parts: tuple[str, ...] = OVERLAYS,
) -> np.ndarray:
    """The label and the calipers land inside the fan. Give a tight frame room with `on_larger_screen` first."""
    screen, rng = _Screen(pixels.copy()), np.random.default_rng(seed)
    if "banner" in parts:
        screen.box((0, 0), (1, 0.07), _BANNER)
        screen.text(name.replace("^", ", ")[:30], (0.015, 0.048))
        screen.text("ABDOMEN  MI 1.2  TIS 0.4", (0.63, 0.048))
        for line, setting in enumerate(("2D", "3.5 MHz", "DR 66", "FR 24")):
            screen.text(setting, (0.015, 0.13 + 0.04 * line), size=0.8)
    if "grey_bar" in parts:
        for step in range(32):
            screen.box((0.955, 0.12 + 0.008 * step), (0.972, 0.128 + 0.008 * step), (255 - 8 * step,) * 3)
    if "depth_scale" in parts:
        for tick in range(16):
            down = 0.15 + 0.05 * tick
            screen.box((0.984 if tick % 5 == 0 else 0.99, down), (0.996, down + 0.002), _WHITE)
    if "label" in parts:
        screen.text(label, (rng.uniform(0.3, 0.5), rng.uniform(0.6, 0.74)), size=1.15)
    if "calipers" in parts:
        start = np.array([rng.uniform(0.38, 0.48), rng.uniform(0.33, 0.55)])
        end = start + np.array([rng.uniform(0.08, 0.18), rng.uniform(-0.06, 0.12)])
        screen.calipers(start, end)
        screen.text(f"+ D {rng.uniform(2, 9):.2f} cm", (0.015, 0.975), colour=_YELLOW, size=0.9)
    return screen.pixels


def on_larger_screen(pixels: np.ndarray, size: tuple[int, int] = (600, 800)) -> np.ndarray:
    """The frame, unscaled, in the middle of a black screen of `size` rows and columns."""
    rows, columns = size[0] - pixels.shape[0], size[1] - pixels.shape[1]
    top, left = rows // 2, columns // 2
    return cv2.copyMakeBorder(pixels, top, rows - top, left, columns - left, cv2.BORDER_CONSTANT, value=(0, 0, 0))


class _Screen:
    """Places are shares of the width and the height."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self._unit = pixels.shape[0] / 480

    def box(self, corner: tuple[float, float], opposite: tuple[float, float], colour: tuple[int, ...]) -> None:
        cv2.rectangle(self.pixels, self._at(corner), self._at(opposite), colour, cv2.FILLED)

    def text(self, words: str, place: tuple[float, float], colour: tuple[int, ...] = _WHITE, size: float = 1) -> None:
        printable, scale = words.encode("ascii", "replace").decode(), 0.45 * size * self._unit
        cv2.putText(self.pixels, printable, self._at(place), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)

    def calipers(self, start: np.ndarray, end: np.ndarray) -> None:
        for place in (start, end):
            cv2.drawMarker(self.pixels, self._at(place), _YELLOW, cv2.MARKER_CROSS, round(11 * self._unit))
        for place in np.linspace(start, end, 14)[1:-1]:
            cv2.circle(self.pixels, self._at(place), 1, _YELLOW, cv2.FILLED)

    def _at(self, place: tuple[float, float] | np.ndarray) -> tuple[int, int]:
        return round(place[0] * self.pixels.shape[1]), round(place[1] * self.pixels.shape[0])
