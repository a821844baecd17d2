"""New views made from real ones.

Public data has many livers and no other abdominal organ by itself. But a liver view shows kidney, gallbladder, aorta
and bowel at its edges. So a scene puts one of those under a real body wall, in a new fan, and covers the liver with
other tissue. Livers are moved and patched in the same way, so that a seam says nothing of the answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from liverd.models.ultrasound.anatomy.segmenter import INPUT_SIZE
from liverd.models.ultrasound.anatomy.training.examples import OUTSIDE, ROWS, UNKNOWN, Example
from liverd.models.ultrasound.frames import Part

_HEPATIC = (Part.LIVER, Part.MASS)
_RENAL = (Part.RENAL_CORTEX, Part.RENAL_SINUS)
# How often each kind of scene is drawn.
_KINDS = {
    "as_scanned": 0.36,
    "moved_liver": 0.14,
    "kidney": 0.18,
    "beside_liver": 0.18,
    "foreign": 0.06,
    "simulated": 0.08,
}
_WIDER = np.ones((7, 7), np.uint8)


@dataclass
class _Layer:
    """Tissue at the network's size, scaled to a mean of about 1, and the part that each pixel shows."""

    levels: np.ndarray
    parts: np.ndarray

    def cover(self, other: "_Layer", where: np.ndarray, blur: float = 1.5) -> None:
        where = where & (other.parts != OUTSIDE)
        share = cv2.GaussianBlur(where.astype(np.float32), (0, 0), blur) * (other.parts != OUTSIDE)
        share = np.where(where & (self.parts == OUTSIDE), np.float32(1), share)
        self.levels = self.levels + share * (other.levels - self.levels)
        self.parts = np.where(where, other.parts, self.parts)

    def shows(self, parts: Sequence[int]) -> np.ndarray:
        return (self.parts == parts[0]) | (self.parts == parts[1])


class _Fan:
    """A random probe. `x` and `y` place each pixel, in units of the fan's height, from the middle of its top."""

    def __init__(self, rng: np.random.Generator) -> None:
        is_sector = rng.random() < 0.25
        half = np.radians(rng.uniform(32, 52) if is_sector else rng.uniform(24, 42))
        near = rng.uniform(0, 0.03) if is_sector else rng.uniform(0.17, 0.45)
        top = near * np.cos(half)
        width = 2 * np.sin(half) * (rng.uniform(0.7, 1) if rng.random() < 0.25 else 1)
        rows, columns = INPUT_SIZE
        across, down = np.meshgrid(
            np.linspace(-width / 2, width / 2, columns, dtype=np.float32), np.linspace(top, 1, rows, dtype=np.float32)
        )
        self.x, self.y = across / np.float32(1 - top), (down - np.float32(top)) / np.float32(1 - top)
        # From 0 at the probe's face to 1 at the far edge, and from -1 to 1 across the beams.
        self.depth = ((np.hypot(across, down) - near) / (1 - near)).astype(np.float32)
        self.beam = (np.arctan2(across, down) / half).astype(np.float32)
        self.inside = (self.depth >= 0) & (self.depth <= 1) & (np.abs(self.beam) <= 1)


class _Source:
    """An example, with the places in it that a scene can be centred on."""

    def __init__(self, example: Example) -> None:
        self.example, parts = example, example.parts
        inside = parts != OUTSIDE
        self.levels = example.pixels / np.float32(max(example.pixels[inside].mean(), 1))
        rows, columns = np.indices(parts.shape)
        across, down = columns - example.apex[0], rows - example.apex[1]
        radius, bearing = np.hypot(across, down), np.arctan2(across, down)
        self.near, self.far = np.quantile(radius[inside], [0.0005, 0.995])
        self.left, self.right = np.quantile(bearing[inside], [0.005, 0.995])
        depth, liver = (radius - self.near) / (self.far - self.near), np.isin(parts, _HEPATIC)
        self.wall = float(np.quantile(depth[liver], 0.02)) if liver.any() else 0.2
        # Lit tissue well clear of the liver, the body wall and the fan's edge.
        clear = cv2.erode(((parts == Part.OTHER) & (depth > self.wall)).view(np.uint8), _WIDER, iterations=3) > 0
        lit = cv2.blur(self.levels, (25, 25)) > 0.85
        self.places = {
            name: np.argwhere(where)[::7, ::-1]
            for name, where in (("liver", liver), ("kidney", parts == Part.RENAL_SINUS), ("other", clear & lit))
        }

    def along_beams(self, fan: _Fan, rng: np.random.Generator, deepest: float, narrowest: float) -> _Layer:
        """The top `deepest` share of this view, and a random run of its beams, as the fan's probe would show them."""
        share = rng.uniform(narrowest, 1)
        beams = fan.beam * share * rng.choice([-1, 1]) + rng.uniform(-1, 1) * (1 - share)
        bearing = (self.left + self.right) / 2 + beams * (self.right - self.left) / 2
        radius = self.near + fan.depth * deepest * (self.far - self.near)
        apex = self.example.apex
        return self._sampled(apex[0] + radius * np.sin(bearing), apex[1] + radius * np.cos(bearing))

    def centred_on(self, place: str, fan: _Fan, rng: np.random.Generator, at_depth: float, zoom: float) -> _Layer:
        """This view turned and enlarged, with a random spot of `place` near the middle of the fan."""
        x, y = self.places[place][rng.integers(len(self.places[place]))]
        across = (fan.x - rng.normal(0, 0.1)) * rng.choice([-1, 1]) * rng.uniform(0.85, 1.15)
        turned = (across + 1j * (fan.y - at_depth)) * (np.exp(1j * rng.normal(0, 0.3)) * ROWS / zoom)
        return self._sampled(x + turned.real, y + turned.imag)

    def _sampled(self, x: np.ndarray, y: np.ndarray) -> _Layer:
        x, y = x.astype(np.float32), y.astype(np.float32)
        return _Layer(
            cv2.remap(self.levels, x, y, cv2.INTER_LINEAR),
            cv2.remap(self.example.parts, x, y, cv2.INTER_NEAREST, borderValue=(OUTSIDE,)),
        )


class SceneMaker:
    """Draws scenes from the examples that it is given, and from no others."""

    def __init__(self, examples: Sequence[Example]) -> None:
        sources = [_Source(example) for example in examples]
        self._simulated = [source for source in sources if source.example.source == "simulated"]
        real = [source for source in sources if source.example.source != "simulated"]
        self._livers = [source for source in real if len(source.places["liver"])]
        self._foreign = [source for source in real if not len(source.places["liver"]) and len(source.places["other"])]
        self._kidneys = [source for source in real if len(source.places["kidney"])]
        self._beside = [source for source in self._livers if len(source.places["other"]) > 60]
        # A patient's frames are nearly alike, so each group counts once however many it has.
        self._groups: dict[int, list[list[_Source]]] = {}

    def scene(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Grey levels and parts, both uint8 at the network's size."""
        kind, fan = rng.choice(list(_KINDS), p=list(_KINDS.values())), _Fan(rng)
        if kind in ("as_scanned", "simulated", "foreign"):
            pool = {"simulated": self._simulated, "foreign": self._foreign}.get(kind)
            source = self._pick(pool or (self._kidneys if rng.random() < 0.4 else self._livers), rng)
            layer = source.along_beams(fan, rng, min(1, rng.uniform(0.7, 1.15)), narrowest=0.65)
        else:
            layer = self._composed(kind, fan, rng)
        if rng.random() < 0.3:
            _cast_rib_shadow(layer, fan, rng)
        parts = np.where(fan.inside, layer.parts, OUTSIDE).astype(np.uint8)
        return (np.clip(layer.levels * 64, 0, 255) * (parts != OUTSIDE)).astype(np.uint8), parts

    def _pick(self, pool: list[_Source], rng: np.random.Generator) -> _Source:
        if id(pool) not in self._groups:
            by_group: dict[str, list[_Source]] = {}
            for source in pool:
                by_group.setdefault(source.example.group, []).append(source)
            self._groups[id(pool)] = list(by_group.values())
        group = (groups := self._groups[id(pool)])[rng.integers(len(groups))]
        return group[rng.integers(len(group))]

    def _composed(self, kind: str, fan: _Fan, rng: np.random.Generator) -> _Layer:
        layer = self._other_tissue(fan, rng)
        if kind == "moved_liver":
            organ = self._pick(self._livers, rng).centred_on("liver", fan, rng, 0.5, rng.uniform(0.9, 1.4))
            keep = _widened(organ.shows(_HEPATIC)) if rng.random() < 0.5 else organ.parts != OUTSIDE
        else:
            place, pool = ("kidney", self._kidneys) if kind == "kidney" else ("other", self._beside)
            organ = self._pick(pool, rng).centred_on(place, fan, rng, rng.uniform(0.33, 0.6), rng.uniform(0.85, 1.8))
            # Now and then the liver stays, as the wedge that a real kidney view has.
            keep = ~organ.shows(_HEPATIC) | (rng.random() < 0.2)
            if kind == "kidney" and rng.random() < 0.4:
                keep = _widened(organ.shows(_RENAL))
        layer.cover(organ, keep)
        if kind != "kidney" and rng.random() < 0.3:
            _add_fluid(layer, fan, rng, is_small=kind == "moved_liver")
        if rng.random() < (0.5 if kind == "beside_liver" else 0.15):
            _add_gas(layer, fan, rng)
        wall, thickness = self._pick(self._livers, rng), rng.uniform(0.1, 0.3)
        above = wall.along_beams(fan, rng, np.clip(wall.wall / thickness, 0.4, 1.5), narrowest=0.6)
        thickness = wall.wall / np.clip(wall.wall / thickness, 0.4, 1.5)
        above.parts = np.where(above.parts == OUTSIDE, OUTSIDE, Part.OTHER).astype(np.uint8)
        layer.cover(above, fan.depth < min(thickness, 0.33), blur=2)
        return layer

    def _other_tissue(self, fan: _Fan, rng: np.random.Generator) -> _Layer:
        """Bowel, fat and muscle over the whole fan, pieced together from several views."""
        layer = _Layer(0.5 + 0.12 * _noise(rng, 60, 40), np.full(INPUT_SIZE, Part.OTHER, np.uint8))
        for _ in range(4):
            source = self._pick(self._foreign if self._foreign and rng.random() < 0.25 else self._beside, rng)
            patch = source.centred_on("other", fan, rng, rng.uniform(0.15, 0.75), rng.uniform(0.9, 1.9))
            layer.cover(patch, patch.parts == Part.OTHER, blur=3)
        return layer


def _noise(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((rows, columns), np.float32), INPUT_SIZE[::-1], interpolation=cv2.INTER_CUBIC)


def _widened(where: np.ndarray) -> np.ndarray:
    return cv2.dilate(where.view(np.uint8), _WIDER) > 0


def _add_fluid(layer: _Layer, fan: _Fan, rng: np.random.Generator, is_small: bool) -> None:
    """A bladder, a gallbladder or a large vessel, with its bright wall."""
    length, width = rng.uniform(0.08, 0.2 if is_small else 0.4), rng.uniform(0.04, 0.1 if is_small else 0.27)
    if rng.random() < 0.35:
        length, width = 2.0, rng.uniform(0.03, 0.08)
    placed = (fan.x - rng.normal(0, 0.1) + 1j * (fan.y - rng.uniform(0.35, 0.65))) * np.exp(1j * rng.normal(0, 0.3))
    reach = (np.hypot(placed.real / length, placed.imag / width) + 0.07 * _noise(rng, 5, 5) - 1) * width
    inside = np.clip(-reach / 0.012, 0, 1)
    wall = np.exp(-(((reach - 0.008) / 0.012) ** 2)) * rng.uniform(0.2, 1.2)
    layer.levels = (layer.levels * (1 + wall) * (1 - inside * rng.uniform(0.6, 0.97))).astype(np.float32)
    layer.parts[reach < 0.01] = Part.OTHER


def _add_gas(layer: _Layer, fan: _Fan, rng: np.random.Generator) -> None:
    """A bright edge with grey haze behind it. The haze is as even as a liver, and must not be taken for one."""
    across = (fan.beam - rng.uniform(-0.9, 0.9)) / rng.uniform(0.2, 1.0)
    below = fan.depth - rng.uniform(0.15, 0.5) - 0.08 * across**2 - 0.03 * _noise(rng, 2, 12)
    share = np.clip(3 * (1 - np.abs(across)), 0, 1) * np.clip(1 + below / 0.015, 0, 1)
    fading = np.exp(-np.maximum(below, 0) / rng.uniform(0.1, 0.5)) * rng.uniform(0.6, 1.6) + rng.uniform(0.05, 0.5)
    haze = (fading + 1.5 * np.exp(-((below / 0.02) ** 2))) * (1 + 0.1 * _noise(rng, 90, 40) + 0.08 * _noise(rng, 3, 14))
    layer.levels = (layer.levels + share * (haze - layer.levels)).astype(np.float32)
    layer.parts[share > 0.5] = Part.OTHER


def _cast_rib_shadow(layer: _Layer, fan: _Fan, rng: np.random.Generator) -> None:
    shade = np.exp(-(((fan.beam - rng.uniform(-1.1, 1.1)) / rng.uniform(0.08, 0.35)) ** 4)) * rng.uniform(0.3, 0.95)
    shade *= np.clip((fan.depth - rng.uniform(0, 0.15)) / 0.04, 0, 1)
    layer.levels = (layer.levels * (1 - shade)).astype(np.float32)
    layer.parts[(shade > 0.6) & (layer.parts != Part.OTHER) & (layer.parts != OUTSIDE)] = UNKNOWN
