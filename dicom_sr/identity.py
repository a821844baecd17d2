"""The patient and study attributes that a report takes from its source, whatever state they are in.

Values go around pydicom's and highdicom's checks, which would stop at an invalid one or quote it in a warning.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, tzinfo
from typing import Any

from pydicom import DataElement, Dataset, Sequence, config
from pydicom.charset import STAND_ALONE_ENCODINGS, python_encoding
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.multival import MultiValue
from pydicom.uid import generate_uid
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, PersonName

from liverd.dicom_sr.content import RECEIVED
from liverd.models.identity.details import Mention
from liverd.models.ultrasound.anatomy.orders import is_of_transplant
from liverd.models.ultrasound.results import Reason

# A PACS files a report by these, so they are copied as they are, valid or not.
ALWAYS_PRESENT = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
COPIED_IF_PRESENT = ("IssuerOfPatientID", "StudyDescription")
ISSUER_SEQUENCES = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
ISSUER_PARTS = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType", "IdentifierTypeCode")
SEXES = {"M": "M", "F": "F", "O": "O", "MALE": "M", "FEMALE": "F", "OTHER": "O"}
UTF_8, LATIN_1 = "ISO_IR 192", "ISO_IR 100"
# These can't spell ASCII, so they are valid only after another set.
KANJI_SETS = ("ISO 2022 IR 87", "ISO 2022 IR 159")
_DEFINITELY_PREGNANT = 3

Identity = Mapping[str, Any]


def unchecked(**values: Any) -> Dataset:
    """A dataset that keeps values as they were received, such as a UID with leading zeros."""
    elements = (
        DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE)
        for keyword, value in values.items()
    )
    return Dataset({element.tag: element for element in elements})


def patient_and_study(identity: Identity) -> Dataset:
    return unchecked(
        **_copied(identity, _text),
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


def is_child(identity: Identity) -> bool:
    """Under 18 on the day of the exam. An unknown age counts as an adult's."""
    born, examined = (_date(_text(identity, keyword)) for keyword in ("PatientBirthDate", "StudyDate"))
    # Anonymisers give the day of the exam as the birth date, and 000Y as the age.
    if "" < born < examined:
        return (int(examined) - int(born)) // 10_000 < 18
    age = re.fullmatch(r"(\d{1,3})([DWMY])", _text(identity, "PatientAge").strip().upper())
    return age is not None and 0 < int(age[1]) < 18 * {"D": 365, "W": 52, "M": 12, "Y": 1}[age[2]]


def patient_group(identity: Identity) -> Reason | None:
    """Which of the `PATIENT_GROUPS` the patient is in, as far as the images say."""
    if is_child(identity):
        return Reason.CHILD
    if _values(identity, "PregnancyStatus") == [_DEFINITELY_PREGNANT]:
        return Reason.PREGNANT
    return Reason.TRANSPLANT if is_of_transplant(_text(identity, "StudyDescription")) else None


def refiled(identity: Identity, patient: Mention) -> dict[str, Any]:
    """The identity under the patient's present id and details, as after a merge."""
    values = {
        "PatientID": patient.patient_id,
        "PatientName": patient.name and {"Alphabetic": patient.name},
        "PatientBirthDate": _date(patient.birth),
        "PatientSex": patient.sex,
        # A PACS that is sent no issuer by its scanners may take one for another patient.
        "IssuerOfPatientID": _text(identity, "IssuerOfPatientID") and patient.issuer,
    }
    entries = {
        f"{tag_for_keyword(keyword):08X}": {"vr": dictionary_VR(keyword), "Value": [value]}
        for keyword, value in values.items()
        if value
    }
    return {**identity, **entries}


def declare_character_set(document: Dataset, identity: Identity) -> None:
    """Give the identity its source's very bytes and character set, so that a PACS reads the two alike.

    Scanners often declare the wrong set, and then any conversion would make another name, or another patient. Only
    a report whose own words go beyond ASCII is converted, to UTF-8.
    """
    terms = [str(term or "").strip() for term in _values(identity, "SpecificCharacterSet")]
    if terms and terms[0] in KANJI_SETS:
        terms.insert(0, "")
    is_declared = bool(set(terms) - {"", "ISO_IR 6", "ISO 2022 IR 6"})
    is_valid = all(term in python_encoding and (len(terms) == 1 or term not in STAND_ALONE_ENCODINGS) for term in terms)
    document.update(unchecked(**_copied(identity, _as_received)))
    texts = list(_texts(document))
    if terms != [UTF_8] and any(isinstance(text, str) and not text.isascii() for text in texts):
        document.update(unchecked(**_copied(identity, _text), SpecificCharacterSet=UTF_8))
    elif any(isinstance(text, bytes) for text in texts):
        document.update(unchecked(SpecificCharacterSet=terms if is_declared else LATIN_1))
    elif is_declared and is_valid:
        document.SpecificCharacterSet = terms


def _copied(identity: Identity, read: Callable[[Any, str], str | bytes]) -> dict[str, Any]:
    values: dict[str, Any] = {keyword: read(identity, keyword) for keyword in ALWAYS_PRESENT}
    values |= {keyword: text for keyword in COPIED_IF_PRESENT if (text := read(identity, keyword))}
    for keyword in ISSUER_SEQUENCES:
        for item in _values(identity, keyword)[:1]:
            if parts := {part: text for part in ISSUER_PARTS if (text := read(item, part))}:
                values[keyword] = [unchecked(**parts)]
    return values


def _texts(dataset: Dataset) -> Iterator[str | bytes]:
    for element in dataset.values():
        if isinstance(element.value, Sequence):
            for item in element.value:
                yield from _texts(item)
        elif element.VR in CUSTOMIZABLE_CHARSET_VR:
            for value in element.value if isinstance(element.value, MultiValue) else [element.value]:
                yield (value.original_string or str(value)) if isinstance(value, PersonName) else value or ""


def _entry(identity: Any, keyword: str) -> Mapping[str, Any]:
    entry = identity.get(f"{tag_for_keyword(keyword):08X}") if isinstance(identity, Mapping) else None
    return entry if isinstance(entry, Mapping) else {}


def _as_received(identity: Any, keyword: str) -> str | bytes:
    return _entry(identity, keyword).get(RECEIVED, "").encode("latin-1") or _text(identity, keyword)


def _values(identity: Any, keyword: str) -> list[Any]:
    values = _entry(identity, keyword).get("Value")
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
