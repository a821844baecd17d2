"""The few attributes that place an image in an exam. Pixels and all other attributes are left unread."""

import io
import math
import struct
import zlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, BinaryIO

from pydicom import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.filereader import read_dataset, read_preamble
from pydicom.tag import BaseTag, Tag
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian

from liverd.daemon.dicom.classes import CAPTURE_CLASSES, ULTRASOUND_CLASSES

# Bounds the time and memory that sequences before the pixels can take, however wide or deep.
MAX_HEADER_BYTES = 2**20
MAX_INFLATED_BYTES = 16 * 2**20
MAX_TEXT_LENGTH = 256

_IDENTITY = """SpecificCharacterSet PatientName PatientID IssuerOfPatientID IssuerOfPatientIDQualifiersSequence
    PatientBirthDate PatientSex PatientAge PatientSize PatientWeight StudyInstanceUID StudyDate StudyTime StudyID
    StudyDescription AccessionNumber IssuerOfAccessionNumberSequence ReferringPhysicianName
    TimezoneOffsetFromUTC""".split()  # noqa: SIM905
_PLACEMENT = """SOPClassUID SOPInstanceUID SeriesInstanceUID SeriesNumber InstanceNumber NumberOfFrames Modality
    Manufacturer ManufacturerModelName""".split()  # noqa: SIM905
_TAGS = {keyword: Tag(keyword) for keyword in _IDENTITY + _PLACEMENT}
_WANTED: list[BaseTag | int] = list(_TAGS.values())
_LAST_TAG = int(max(_WANTED))
_FIRST_ITEM_TAG = 0xFFFE0000
# Tiny elements cost time out of proportion to their bytes.
_LEAST_READ_COST = 32
_CAPTURE_MODALITIES = ("US", "OT", "SC", "")
_PARSE_ERRORS = (
    BytesLengthException,
    EOFError,
    InvalidDicomError,
    LookupError,
    NotImplementedError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)


class BadHeader(Exception):
    """The message holds no patient data, and fits a DICOM error comment."""


@dataclass(frozen=True, order=True)
class ExamIdentity:
    study_uid: str
    patient_id: str
    issuer: str


class Header:
    def __init__(self, dataset: Dataset, announced_class: str) -> None:
        self._dataset = dataset
        self.sop_class_uid = self.text("SOPClassUID") or announced_class
        self.sop_instance_uid = self.text("SOPInstanceUID")
        self.series_uid = self.text("SeriesInstanceUID")
        self.exam = ExamIdentity(self.text("StudyInstanceUID"), self.text("PatientID"), self.text("IssuerOfPatientID"))

    @property
    def is_ultrasound(self) -> bool:
        if self.sop_class_uid in CAPTURE_CLASSES:
            return self.text("Modality").upper() in _CAPTURE_MODALITIES and self.text("Manufacturer") != "liverd"
        return self.sop_class_uid in ULTRASOUND_CLASSES

    def require_uids(self) -> None:
        uids = {"SOP": self.sop_instance_uid, "Series": self.series_uid, "Study": self.exam.study_uid}
        for name, value in uids.items():
            if not value:
                raise BadHeader(f"The {name} Instance UID is missing")

    def image_facts(self) -> dict[str, Any]:
        return {
            "sop_class_uid": self.sop_class_uid,
            "sop_instance_uid": self.sop_instance_uid,
            "series_uid": self.series_uid,
            "series_number": self._whole_number("SeriesNumber"),
            "instance_number": self._whole_number("InstanceNumber"),
            "frame_count": self._whole_number("NumberOfFrames") or 1,
        }

    def exam_facts(self) -> dict[str, Any]:
        metres = self._number("PatientSize")
        return {
            "accession": self.text("AccessionNumber"),
            "patient_name": self.text("PatientName"),
            "sex": self.text("PatientSex").upper(),
            "scanner": f"{self.text('Manufacturer')} {self.text('ManufacturerModelName')}".strip() or "unknown",
            "birth_date": self._date("PatientBirthDate"),
            "study_date": self._date("StudyDate"),
            "weight_kg": self._number("PatientWeight") or None,
            "height_cm": metres * 100 if metres else None,
            "identity": self._identity(),
        }

    def text(self, keyword: str) -> str:
        """Empty for an attribute that is missing or can't be read."""
        try:
            element = self._dataset[_TAGS[keyword]]
            values = [] if element.is_empty else element.value if element.VM > 1 else [element.value]
        except _PARSE_ERRORS:
            return ""
        text = "\\".join(map(str, values)).replace("\0", "").strip()
        if len(text) > MAX_TEXT_LENGTH:
            raise BadHeader(f"{keyword} is over {MAX_TEXT_LENGTH} characters")
        return text

    def _number(self, keyword: str) -> float | None:
        with suppress(ValueError):
            number = float(self.text(keyword))
            return number if math.isfinite(number) else None
        return None

    def _whole_number(self, keyword: str) -> int | None:
        number = self._number(keyword)
        return int(number) if number is not None and abs(number) < 2**31 else None

    def _date(self, keyword: str) -> date | None:
        with suppress(ValueError):
            return datetime.strptime("".join(filter(str.isdigit, self.text(keyword))), "%Y%m%d").date()
        return None

    def _identity(self) -> dict[str, Any]:
        identity = {}
        for keyword in _IDENTITY:
            if keyword in ("PatientSize", "PatientWeight") and self._number(keyword) is None:
                continue
            with suppress(*_PARSE_ERRORS):
                identity[f"{_TAGS[keyword]:08X}"] = self._dataset[_TAGS[keyword]].to_json_dict(None, 0)
        return identity


class _Metered(io.BufferedReader):
    """Skipping a value is free, and reading one counts."""

    budget = MAX_HEADER_BYTES

    def read(self, size: int | None = -1) -> bytes:
        self.budget -= MAX_HEADER_BYTES if size is None or size < 0 else max(size, _LEAST_READ_COST)
        if self.budget < 0:
            raise BadHeader("The attributes before the pixels are too large")
        return super().read(size)


def read_file_meta(stream: BinaryIO) -> tuple[Dataset, UID]:
    """Leave the stream at the data set. A bare data set, as old archives export, counts as implicit VR."""
    try:
        read_preamble(stream, force=True)
        meta = read_dataset(stream, False, True, stop_when=lambda tag, _vr, _length: tag.group != 2)
        return meta, UID(meta.get("TransferSyntaxUID") or ImplicitVRLittleEndian)
    except _PARSE_ERRORS as error:
        raise BadHeader("The file is not DICOM") from error


def read_header(path: Path) -> Header:
    with _Metered(io.FileIO(path)) as stream:
        meta, syntax = read_file_meta(stream)
        try:
            return Header(_read_attributes(stream, syntax), str(meta.get("MediaStorageSOPClassUID") or ""))
        except RecursionError as error:
            raise BadHeader("Sequences are nested too deeply") from error
        except (*_PARSE_ERRORS, OSError) as error:
            # pydicom raises a bare OSError for a sequence that is cut short. A real one has a number.
            if getattr(error, "errno", None):
                raise
            raise BadHeader("The data set can't be parsed") from error


def _read_attributes(stream: BinaryIO, syntax: UID) -> Dataset:
    if syntax == DeflatedExplicitVRLittleEndian:
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(
            stream.read(MAX_HEADER_BYTES // 2), MAX_INFLATED_BYTES
        )
        stream = _Metered(io.BytesIO(inflated))
    return read_dataset(
        stream,
        is_implicit_VR=syntax == ImplicitVRLittleEndian,
        is_little_endian=syntax != ExplicitVRBigEndian,
        # Some scanners leave a stray item tag in mid-header, and the attributes go on after it.
        stop_when=lambda tag, _vr, _length: _LAST_TAG < int(tag) < _FIRST_ITEM_TAG,
        specific_tags=_WANTED,
    )
