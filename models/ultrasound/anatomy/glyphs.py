"""Knowing a line of text again by the shapes of its characters, which is far quicker than reading it."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

import numpy as np

# In shares of the line's brightest ink: what counts as a stroke, and what as background.
_STROKE, _BACKGROUND = 0.5, 0.3
# Noise and JPEG move no pixel of a glyph by more than this share. Between two characters, some pixel differs by more.
_SAME_GLYPH = 0.2
_NUMBER = -1


class Spelling(NamedTuple):
    """A line's glyphs by number, and the columns between each and the next."""

    glyphs: tuple[int, ...]
    gaps: tuple[int, ...] = ()


class Glyphs:
    """The shapes of the characters seen so far, each with a number. It holds an alphabet, and no text."""

    def __init__(self) -> None:
        self._by_strokes: dict[tuple[int, bytes], int] = {}
        self._by_size: dict[tuple[int, ...], list[tuple[int, np.ndarray]]] = defaultdict(list)
        self._letters: set[int] = set()
        self._others: set[int] = set()

    def __len__(self) -> int:
        return len(self._by_strokes)

    def spell(self, picture: np.ndarray) -> Spelling:
        """The glyphs of a line of bright ink on black. Characters that touch are one glyph."""
        ink = np.maximum(picture.T / np.float32(max(picture.max(), 1)), _BACKGROUND)
        if not len(rows := np.flatnonzero((ink > _STROKE).any(axis=0))):
            return Spelling(())
        ink = ink[:, rows[0] : rows[-1] + 1]
        strokes = np.ascontiguousarray(ink > _STROKE)
        edges = np.flatnonzero(np.diff(strokes.any(axis=1), prepend=False, append=False)).tolist()
        spelling = []
        for left, right in zip(edges[::2], edges[1::2], strict=True):
            key = (right - left, strokes[left:right].tobytes())
            if key not in self._by_strokes:
                self._by_strokes[key] = self._number_of(ink[left:right])
            spelling.append(self._by_strokes[key])
        return Spelling(tuple(spelling), tuple(np.diff(edges)[1::2].tolist()))

    def learn(self, spelling: Spelling, text: str) -> None:
        """Note which glyphs are no letters, where the line's text shows it beyond doubt."""
        words = text.split()
        if not 0 < len(words) <= len(spelling.glyphs):
            return
        widest_gaps = np.argsort(spelling.gaps)[::-1][: len(words) - 1]
        for word, glyphs in zip(words, np.split(np.array(spelling.glyphs), np.sort(widest_gaps) + 1), strict=True):
            if len(word) == len(glyphs):
                for character, glyph in zip(word, glyphs.tolist(), strict=True):
                    (self._letters if character.isalpha() else self._others).add(glyph)
            elif len(word) > len(glyphs) and not any(map(str.isalpha, word)):
                self._others.update(glyphs.tolist())

    def without_numbers(self, spelling: Spelling) -> tuple[int, ...]:
        """The same for lines that differ only in a clock, a counter or a measurement."""
        runs = groupby(spelling.glyphs, lambda glyph: glyph in self._others and glyph not in self._letters)
        return tuple(glyph for is_number, run in runs for glyph in ([_NUMBER] if is_number else run))

    def _number_of(self, ink: np.ndarray) -> int:
        known = self._by_size[ink.shape]
        for number, other in known:
            if np.abs(ink - other).max() <= _SAME_GLYPH:
                return number
        known.append((len(self), ink.copy()))
        return len(self)
