"""The organ that the words on a screen name. Light to import."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum

from liverd.models.sentences import without_accents


class Organ(StrEnum):
    """What a sonographer's label can name. Features store its position, so new members go at the end."""

    NONE = "none"
    LIVER = "liver"
    RIGHT_KIDNEY = "right_kidney"
    LEFT_KIDNEY = "left_kidney"
    # Its side was not given.
    KIDNEY = "kidney"
    SPLEEN = "spleen"
    GALLBLADDER = "gallbladder"
    PANCREAS = "pancreas"
    AORTA = "aorta"
    BLADDER = "bladder"
    BOWEL = "bowel"
    OTHER = "other"


ORGANS = tuple(Organ)
# Beside the organs, a word can give a side, or mean nothing, which takes a shipped word out of use.
LEFT, RIGHT, IGNORE = "left", "right", "ignore"
MEANINGS = (*ORGANS[1:], LEFT, RIGHT, IGNORE)

_SHIPPED: dict[str, str] = {
    Organ.LIVER: "LIVER, LIV, LVR, HEPATIC, HEPATORENAL, CAUDATE, RLL, LLL, MORISONS, MORRISONS",
    Organ.RIGHT_KIDNEY: "RK, RTK, RKID, R KIDNEY, R KID, RT KID, KIDNEY R",
    Organ.LEFT_KIDNEY: "LK, LTK, LKID, L KIDNEY, L KID, LT KID, KIDNEY L",
    Organ.KIDNEY: "KIDNEY, KIDNEYS, KID, KDNY, RENAL",
    Organ.SPLEEN: "SPLEEN, SPL, SPLN, SPLENIC, SPLENULE, SPLENORENAL, LUQ",
    Organ.GALLBLADDER: "GALLBLADDER, GALL BLADDER, GB, CBD, CHD, BILE DUCT",
    Organ.PANCREAS: "PANCREAS, PANC, PANCREATIC",
    Organ.AORTA: "AORTA, AO, AORTIC, ILIAC, ILIACS, BIFURCATION, SMA",
    Organ.BLADDER: "BLADDER, BLAD, UB, PREVOID, POSTVOID, VOID",
    Organ.BOWEL: "BOWEL, APPENDIX, COLON, ILEUM, STOMACH, PYLORUS, RLQ, LLQ, RIF, LIF",
    Organ.OTHER: "UTERUS, OVARY, ADNEXA, CERVIX, PROSTATE, TESTIS, TESTICLE, THYROID, BREAST, FETAL, FETUS, PLACENTA, "
    "HEART, LUNG, PELVIS, PSOAS, CEUS",
    LEFT: "LEFT, LT, LFT",
    RIGHT: "RIGHT, RT, RGT",
    # They make a line a label, and say nothing of the organ. A left lateral position is not a left organ.
    IGNORE: "SAG, SAGITTAL, TRANS, TRV, TRANSVERSE, TR, TS, LS, LONG, LONGITUDINAL, COR, CORONAL, OBL, MID, MED, LAT, "
    "SUP, INF, UPPER, LOWER, POLE, PROX, DIST, DOME, LOBE, HILUM, HEAD, BODY, TAIL, AREA, LENGTH, SUPINE, DECUB, "
    "LLD, RLD, RUQ, LEFT LATERAL, LT LATERAL, LEFT DECUB, LT DECUB, AND, US",
}
_BY_RANK = (Organ.SPLEEN, Organ.LEFT_KIDNEY, Organ.LIVER, *ORGANS[1:])
_LONGEST_PHRASE = 3
# Shorter words are too easily made of other ones by one wrong letter.
_LETTERS_TO_GUESS = 6


@dataclass(frozen=True)
class ScreenLine:
    """One line of text from a screen."""

    text: str
    # Above the fan, where names of patients, hospitals and presets stand.
    is_in_banner: bool = False


def words_of(text: str) -> list[str]:
    """The words of a text, in capitals and without accents or digits."""
    return re.findall(r"[^\W\d_]+", without_accents(text).upper())


class Vocabulary:
    """The shipped words, with a site's own on top."""

    def __init__(self, site_words: Mapping[str, str]) -> None:
        shipped = {word: meaning for meaning, words in _SHIPPED.items() for word in words.split(",")}
        # Spaces are dropped, since a reader often finds one too many or too few.
        self._meanings = {"".join(words_of(word)): meaning for word, meaning in (shipped | dict(site_words)).items()}
        self._long_words = [word for word in self._meanings if len(word) >= _LETTERS_TO_GUESS]

    def meanings(self, line: ScreenLine) -> frozenset[str]:
        """What a line's words stand for. In the banner only a line of known words counts, so no name is a label."""
        words, found, has_unknown = words_of(line.text), set(), False
        while words:
            for count in range(min(_LONGEST_PHRASE, len(words)), 0, -1):
                if meanings := self._look_up("".join(words[:count]), may_guess=count == 1):
                    break
            found.update(meanings)
            has_unknown |= not meanings and len(words[0]) > 2
            words = words[count:]
        if line.is_in_banner and has_unknown:
            return frozenset()
        if Organ.KIDNEY in found and (sides := found & {LEFT, RIGHT}):
            return frozenset(
                found - sides - {Organ.KIDNEY} | {Organ.LEFT_KIDNEY if LEFT in sides else Organ.RIGHT_KIDNEY}
            )
        # In LEFT LOBE the side is the liver's.
        return frozenset(found - {IGNORE} - ({LEFT, RIGHT} if Organ.LIVER in found else set()))

    def _look_up(self, word: str, may_guess: bool) -> list[str]:
        if word in self._meanings:
            return [self._meanings[word]]
        if not may_guess or len(word) < _LETTERS_TO_GUESS - 1:
            return []
        for cut in range(2, len(word) - 1):
            # Two words run together, one of them long enough that this is no accident.
            if word[:cut] in self._meanings and max(cut, len(word) - cut) >= 5 and word[cut:] in self._meanings:
                return [self._meanings[word[:cut]], self._meanings[word[cut:]]]
        return [self._meanings[close] for close in get_close_matches(word, self._long_words, 1, cutoff=0.82)]


def named_organ(meanings: Iterable[str]) -> Organ:
    """The one organ that a whole screen names.

    A word for the left side outranks the liver's, because a preset called Liver stays on the screen while the spleen is
    scanned. The liver outranks its neighbours, as in LIVER/GB.
    """
    found = set(meanings)
    if Organ.KIDNEY in found and (sides := found & {LEFT, RIGHT}):
        found.add(Organ.LEFT_KIDNEY if LEFT in sides else Organ.RIGHT_KIDNEY)
    return next((organ for organ in _BY_RANK if organ in found), Organ.NONE)
