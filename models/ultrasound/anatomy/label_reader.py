"""Reading the organ's name off a screen. No text leaves this module, and none is kept in it."""

import threading
from collections.abc import Mapping

import numpy as np
from xxhash import xxh3_128_digest

from liverd.models.ultrasound.anatomy.glyphs import Glyphs
from liverd.models.ultrasound.anatomy.recogniser import load_recogniser
from liverd.models.ultrasound.anatomy.text_lines import text_lines
from liverd.models.ultrasound.anatomy.vocabulary import Organ, ScreenLine, Vocabulary, named_organ

_MOST_REMEMBERED = 4096
_one_at_a_time = threading.Lock()


class LabelReader:
    """Tells the organ that a screen names.

    Most of a screen's text is the same in every image, but for its numbers. So what each line meant is remembered by a
    hash of its glyphs.
    """

    def __init__(self, site_words: Mapping[str, str]) -> None:
        self._vocabulary = Vocabulary(site_words)
        self._glyphs = Glyphs()
        self._meanings: dict[bytes, frozenset[str]] = {}

    def organ(self, screen: np.ndarray, fan_top: float) -> Organ:
        """`fan_top` is the row at which the fan begins."""
        lines = list(text_lines(screen))
        with _one_at_a_time:
            if max(len(self._meanings), len(self._glyphs)) > _MOST_REMEMBERED:
                self._glyphs, self._meanings = Glyphs(), {}
            return named_organ(meaning for row, picture in lines for meaning in self._meaning(picture, row < fan_top))

    def _meaning(self, picture: np.ndarray, is_in_banner: bool) -> frozenset[str]:
        def key(glyphs: tuple[int, ...]) -> bytes:
            return xxh3_128_digest(repr((glyphs, is_in_banner)).encode())

        spelling = self._glyphs.spell(picture)
        for known in (spelling.glyphs, self._glyphs.without_numbers(spelling)):
            if (meanings := self._meanings.get(key(known))) is not None:
                return meanings
        text = load_recogniser().read(picture)
        meanings = self._meanings[key(spelling.glyphs)] = self._vocabulary.meanings(ScreenLine(text, is_in_banner))
        self._glyphs.learn(spelling, text)
        # A label is never known by less than all its glyphs, in case a letter was taken for a digit.
        if not meanings:
            self._meanings[key(self._glyphs.without_numbers(spelling))] = meanings
        return meanings
