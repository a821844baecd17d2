"""Whether an image's header says that its study is plainly of something other than the liver. Light to import."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from liverd.models.sentences import without_accents
from liverd.models.ultrasound.results import SetAside


def _terms(text: str) -> tuple[str, ...]:
    return tuple(term.strip() for term in text.split(","))


# A term is whole words. With a star, its last word may go on.
LIVER_TERMS = _terms(
    "liver, hepat*, abdomen, abdomin*, abd, abdo, ruq, right upper quadrant, gallbladder, gall bladder, gb, biliary, "
    "hpb, portal, steato*"
)
OTHER_TERMS = _terms(
    "spleen, splenic, luq, left upper quadrant, renal, kidney*, kub, urinary, bladder, retroperiton*, aorta, aaa, "
    "abdominal aorta, abd aorta, abdominal wall, abd wall, hernia, appendix, bowel, pylor*, pelvi*, transvaginal, "
    "transabdominal, uterus, ovar*, gyn*, ob, obstet*, pregnan*, fetal, foetal, fetus, nuchal, trimester, prostate, "
    "scrot*, testi*, thyroid, neck, breast*, axilla*, carotid*, venous, dvt, extremity, leg, arm, shoulder, knee, hip, "
    "hips, msk, soft tissue, heart, cardiac, echocardio*, tte, lung*, chest, pleura*, cranial"
)
CONTRAST_TERMS = _terms("contrast, ceus, sonovue, lumason, definity, optison, sonazoid")
_WITHOUT_CONTRAST = _terms(
    "without contrast, w o contrast, wo contrast, no contrast, non contrast, without iv contrast"
)
_NO_AGENT = ("", "none", "no", "n a", "na", "unknown")
_TRANSPLANTED_LIVER = re.compile(r"\b(liver|hepatic) (transplant|allograft|graft|tx\b)|\btransplant(ed)? liver")
_BEFORE_TRANSPLANT = re.compile(r"\b(pre|donor|candidate|work ?up)\b")


@dataclass(frozen=True)
class OrderRules:
    """A site's additions to the shipped terms. Each outranks every shipped term that overlaps it."""

    liver: tuple[str, ...] = ()
    other: tuple[str, ...] = ()
    contrast: tuple[str, ...] = ()
    # These mean nothing here, whatever the shipped lists say.
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class ImageOrder:
    """What one image's header says of its study. Any of it may be empty."""

    # The study description, and the meanings and values of the procedure codes.
    procedures: Sequence[str] = ()
    protocol: str = ""
    body_part: str = ""
    contrast_agent: str = ""


def set_aside_by_order(order: ImageOrder, rules: OrderRules) -> SetAside | None:
    """The procedures decide, and only where they say nothing the protocol, and then the body part.

    Scanners often leave the last two at the preset's value. A study of the liver and something else is kept.
    """
    ranked = [_meanings(tuple(texts), rules) for texts in (order.procedures, [order.protocol], [order.body_part])]
    if _plain(order.contrast_agent) not in _NO_AGENT or any("contrast" in meanings for meanings in ranked):
        return SetAside.CONTRAST
    deciding = next(filter(None, ranked), frozenset({"liver"}))
    return None if "liver" in deciding else SetAside.OTHER_STUDY


def is_of_transplant(description: str) -> bool:
    """Whether a study's description names a transplanted liver, and not the work-up for one."""
    text = _plain(description)
    return bool(_TRANSPLANTED_LIVER.search(text)) and not _BEFORE_TRANSPLANT.search(text)


@lru_cache(maxsize=256)
def _meanings(texts: tuple[str, ...], rules: OrderRules) -> frozenset[str]:
    shipped = {"ignore": _WITHOUT_CONTRAST, "other": OTHER_TERMS, "liver": LIVER_TERMS, "contrast": CONTRAST_TERMS}
    text, found = " | ".join(map(_plain, texts)), set()
    for lists in (vars(rules), shipped):
        terms = [(term, meaning) for meaning, terms in lists.items() for term in terms if _plain(term)]
        # Longer phrases use up their words first, so ABDOMINAL AORTA is not also ABDOMINAL.
        for term, meaning in sorted(terms, key=lambda pair: -len(pair[0].split())):
            ending = r"\w*" if term.endswith("*") else r"\b"
            text, count = re.subn(rf"\b{_plain(term)}{ending}", "|", text)
            if count:
                found.add(meaning)
    return frozenset(found - {"ignore"})


def _plain(text: str) -> str:
    """Lower-case words and numbers, without accents, one space apart."""
    return " ".join(re.findall(r"[^\W_]+", without_accents(text).casefold()))
