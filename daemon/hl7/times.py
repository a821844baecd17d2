"""HL7 times, in every precision."""

import re
from datetime import date, datetime, tzinfo
from functools import lru_cache

import hl7

_DTM = re.compile(r"((?:1[89]|2[01])\d{6})(\d\d(?:\d\d(?:\d\d(?:\.\d{1,9})?)?)?)?([-+](?:[01]\d)[0-5]\d)?", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?", re.ASCII)


@lru_cache(maxsize=1024)
def parse_time(text: str) -> datetime | None:
    """Naive unless the text has an offset. None unless it names at least a day."""
    try:
        if match := _DTM.fullmatch(text):
            day, clock, offset = match.groups("")
            return hl7.parse_datetime(day + ("235959" if clock.startswith("24") else clock) + offset)
        if _ISO.fullmatch(text) and 1800 <= int(text[:4]) < 2200:
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    return None


def zoned_time(text: str, zone: tzinfo | None) -> datetime | None:
    """In `zone` unless the text has an offset. No zone means this machine's."""
    moment = parse_time(text) if text else None
    return moment.replace(tzinfo=zone) if moment and zone and moment.tzinfo is None else moment


def birth_digits(text: str) -> str:
    """YYYYMMDD, or as much of it as is known. Registries use the first of January 1900 for "unknown"."""
    if re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])?", text, re.ASCII):
        return text
    moment = parse_time(text)
    return f"{moment:%Y%m%d}" if moment and moment.date() > date(1900, 1, 1) else ""
