"""Unit spellings and conversions. A value is converted by the unit that came with it, never by its code."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

# A unit's normal spelling, and what to multiply by to reach an analyte's own unit.
Factors = Mapping[str, float]

_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
_LITRES = {"l": 1.0, "dl": 0.1, "100ml": 0.1, "ml": 1e-3, "ul": 1e-6, "nl": 1e-9, "pl": 1e-12}
_SUPERSCRIPT_POWER = re.compile("10([⁰¹²³⁴⁵⁶⁷⁸⁹]+)")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\bper\b", "/"),
        (r"\s+|\{[^}]*\}|[\[\]()]|cells?", ""),
        # Remarks after the unit, such as the assay's temperature.
        (r"(?<=[a-z%])(calc(ulated)?|@?37°?c?|(of)?(total)?hg?b|crea(t(inine)?)?|h2o)$", ""),
        (r"sq\.?m$", "m2"),
        ("\N{GREEK SMALL LETTER MU}|micro|mc(?=g|l|mol|kat|u|iu)", "u"),
        (r"lit(er|re)s?", "l"),
        (r"\.([a-z]+)-1$", r"/\1"),
        (r"(mm|m)(\^|\*\*?)([23])$", r"\1\3"),
        (r"/(mm3|cumm|cmm|cu\.mm|mmc)$", "/ul"),
        ("^[x*\N{MULTIPLICATION SIGN}](?=1)", ""),
        (r"^(?:10(?:\^|\*\*?|~|x|\.?e\+?|exp)|1?e\+?)0?(\d+)(?=/)", r"10*\1"),
        (r"^10(3|6|9|12)(?=/)", r"10*\1"),
        (r"^(1[,.]?000|k|th|thou|thous|thousands?|tsd)\.?(?=/)", "10*3"),
        (r"^(m|mil|mill|millions?|mio)\.?(?=/ul)", "10*6"),
        (r"^(giga|gpt|mrd|bil|billions?)(?=/)", "10*9"),
        (r"^(t|tera|tpt)(?=/l)", "10*12"),
        (r"^[1#](?=/)", ""),
        (r"^([mu]?)(i\.?u\.?|ui|ie|e|units?|intlunits?)(?=/)", r"\1u"),
        (r"^gms?(?=/)", "g"),
        (r"(?<=g)%$", "/dl"),
    )
]


@lru_cache(maxsize=4096)
def normal_spelling(unit: str) -> str:
    """One lower-case spelling for the many ways in which laboratories write a unit."""
    text = unicodedata.normalize("NFKC", _SUPERSCRIPT_POWER.sub(r"10^\1", unit)).lower()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def factor_for(factors: Factors, unit: str) -> float | None:
    # Only case tells giga per litre from grams per litre, so a gram is never read as a count.
    if unit.replace(" ", "") in ("G/L", "G/l") and "10*9/l" in factors:
        return factors["10*9/l"]
    return factors.get(normal_spelling(unit))


def _per_litre(base: str, scale: float) -> dict[str, float]:
    return {
        f"{prefix}{base}/{volume}": size / litres * scale
        for prefix, size in _PREFIXES.items()
        for volume, litres in _LITRES.items()
    }


def mass_per_volume(unit: str, grams_per_mole: float | None = None, charge: int | None = None) -> Factors:
    """Factors into a unit such as mg/dL. A molar mass admits mol/L too, and a charge admits mEq/L."""
    scale = 1 / _per_litre("g", 1.0)[normal_spelling(unit)]
    factors = _per_litre("g", scale)
    if grams_per_mole:
        factors |= _per_litre("mol", scale * grams_per_mole)
        if charge:
            factors["meq/l"] = factors["mmol/l"] / charge
    return factors


def cells_per_volume(power: int) -> Factors:
    """Factors into 10^power per litre."""
    counts = {"": 1.0} | {f"10*{exponent}": 10.0**exponent for exponent in (3, 4, 6, 9, 12)}
    return {
        f"{count}/{volume}": size / litres / 10.0**power
        for count, size in counts.items()
        for volume, litres in _LITRES.items()
    }


ENZYME: Factors = {"u/l": 1, "mu/ml": 1, "ukat/l": 60, "nkat/l": 0.06} | dict.fromkeys(
    ("umol/l*s", "umol/s*l", "umol/s.l", "umol/l.s", "umol/sl", "umol/ls", "umol/l/s", "umol/s/l"), 60
)
MONOVALENT: Factors = {"mmol/l": 1, "meq/l": 1, "mval/l": 1}
PERCENT: Factors = {"%": 1, "percent": 1, "pct": 1}
KILOGRAMS: Factors = (
    dict.fromkeys(("kg", "kgs", "kilogram", "kilograms"), 1.0)
    | dict.fromkeys(("lb", "lbs", "lb_av", "pound", "pounds"), 0.45359237)
    | {"g": 1e-3, "oz": 0.028349523, "oz_av": 0.028349523}
)
CENTIMETRES: Factors = (
    dict.fromkeys(("cm", "centimeter", "centimeters", "centimetre", "centimetres"), 1.0)
    | dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 100.0)
    | dict.fromkeys(("in", "in_i", "in_us", "inch", "inches"), 2.54)
    | {"mm": 0.1}
)
PRESSURE: Factors = {"mmhg": 1, "kpa": 7.50062}
