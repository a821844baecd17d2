"""The patient and study attributes that a report takes from its source, whatever state they are in.

Values go around pydicom's and highdicom's checks, which would stop at an invalid one or quote it in a warning.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime, tzinfo
from typing import Any

from pydicom import DataElement, Dataset, Sequence, config
from pydicom.charset import STAND_ALONE_ENCODINGS, custom_encoders, default_encoding, python_encoding
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.uid import generate_uid
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

# A PACS files a report by these, so they are copied as they are, valid or not.
ALWAYS_PRESENT = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
COPIED_IF_PRESENT = ("IssuerOfPatientID", "StudyDescription")
ISSUER_SEQUENCES = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
ISSUER_PARTS = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType", "IdentifierTypeCode")
SEXES = {"M": "M", "F": "F", "O": "O", "MALE": "M", "FEMALE": "F", "OTHER": "O"}
UTF_8 = "ISO_IR 192"

Identity = Mapping[str, Any]


def unchecked(**values: Any) -> Dataset:
    """A dataset that keeps values as they were received, such as a UID with leading zeros."""
    elements = (
        DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE)
        for keyword, value in values.items()
    )
    return Dataset({element.tag: element for element in elements})


def patient_and_study(identity: Identity) -> Dataset:
    values: dict[str, Any] = {keyword: _text(identity, keyword) for keyword in ALWAYS_PRESENT}
    values |= {keyword: text for keyword in COPIED_IF_PRESENT if (text := _text(identity, keyword))}
    for keyword in ISSUER_SEQUENCES:
        for item in _values(identity, keyword)[:1]:
            if parts := {part: text for part in ISSUER_PARTS if (text := _text(item, part))}:
                values[keyword] = [unchecked(**parts)]
    return unchecked(
        **values,
        StudyInstanceUID=_text(identity, "StudyInstanceUID") or generate_uid(None),
        PatientSex=SEXES.get(_text(identity, "PatientSex").strip().upper(), ""),
        PatientBirthDate=_date(_text(identity, "PatientBirthDate")),
        StudyDate=_date(_text(identity, "StudyDate")),
        StudyTime=_time(_text(identity, "StudyTime")),
    )


def source_zone(identity: Identity) -> tzinfo | None:
    """One offset covers every time in a dataset, so a report keeps to its source's where that has one."""
    try:
        return datetime.strptime(_text(identity, "TimezoneOffsetFromUTC").strip(), "%z").tzinfo
    except ValueError:
        return None


def declare_character_set(document: Dataset, identity: Identity) -> None:
    """The source's own, which its PACS is known to read, if it can spell everything. Otherwise UTF-8."""
    terms = [str(term or "").strip() for term in _values(identity, "SpecificCharacterSet")]
    if all(term in python_encoding and (len(terms) == 1 or term not in STAND_ALONE_ENCODINGS) for term in terms):
        # pydicom reads the default repertoire as Latin-1, but it is ASCII.
        encodings = ["ascii" if python_encoding[term] == default_encoding else python_encoding[term] for term in terms]
        if all(_can_spell(text, encodings) for text in _texts_beyond_ascii(document)):
            if set(encodings) - {"ascii"}:
                document.SpecificCharacterSet = terms
            return
    document.SpecificCharacterSet = UTF_8


def _texts_beyond_ascii(dataset: Dataset) -> Iterator[str]:
    for element in dataset.values():
        if isinstance(element.value, Sequence):
            for item in element.value:
                yield from _texts_beyond_ascii(item)
        elif element.VR in CUSTOMIZABLE_CHARSET_VR and not (text := str(element.value)).isascii():
            # pydicom encodes a name part by part.
            yield from re.split("[=^]", text) if element.VR == "PN" else [text]


def _can_spell(text: str, encodings: list[str]) -> bool:
    """Only with code extensions can one value mix character sets."""
    pieces = set(text) if len(encodings) > 1 else {text}
    return all(piece.isascii() or any(_encodes(piece, encoding) for encoding in encodings) for piece in pieces)


def _encodes(text: str, encoding: str) -> bool:
    try:
        custom_encoders[encoding](text) if encoding in custom_encoders else text.encode(encoding)
    except UnicodeError:
        return False
    return True


def _values(identity: Any, keyword: str) -> list[Any]:
    entry = identity.get(f"{tag_for_keyword(keyword):08X}") if isinstance(identity, Mapping) else None
    values = entry.get("Value") if isinstance(entry, Mapping) else None
    return values if isinstance(values, list) else []


def _text(identity: Any, keyword: str) -> str:
    return "\\".join(map(_spelled, _values(identity, keyword)))


def _spelled(value: Any) -> str:
    if isinstance(value, Mapping):
        return "=".join(value.get(group) or "" for group in ("Alphabetic", "Ideographic", "Phonetic")).rstrip("=")
    return "" if value is None else str(value)


def _date(text: str) -> str:
    """Old scanners write 1994.01.30. Anything that is no date becomes empty, which means unknown."""
    digits = re.sub(r"[./\s-]", "", text)
    try:
        datetime.strptime(digits, "%Y%m%d")
    except ValueError:
        return ""
    return digits if re.fullmatch(r"[12][0-9]{7}", digits) else ""


def _time(text: str) -> str:
    digits = text.strip().replace(":", "")
    return digits if re.fullmatch(r"([01][0-9]|2[0-3])([0-5][0-9]([0-5][0-9](\.[0-9]{1,6})?)?)?", digits) else ""
