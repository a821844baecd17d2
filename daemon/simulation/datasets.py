"""Pixels as a valid ultrasound instance."""

import hashlib
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.datadict import dictionary_VR
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag

from liverd.models.ultrasound.frames import Region

_CENTIMETRES = 3
_DEFAULTS = {
    "SpecificCharacterSet": "ISO_IR 192",
    "ImageType": ["ORIGINAL", "PRIMARY", "ABDOMINAL", "0001"],
    "Modality": "US",
    "PatientID": "SIM",
    "PatientName": "SIMULATED^PATIENT",
    "PatientBirthDate": "19700101",
    "PatientSex": "O",
    "PatientOrientation": "",
    "StudyDate": "20250115",
    "StudyTime": "093000",
    "StudyID": "1",
    "StudyDescription": "US ABDOMEN",
    "AccessionNumber": "A1",
    "ReferringPhysicianName": "",
    "BodyPartExamined": "ABDOMEN",
    "SeriesNumber": 1,
    "InstanceNumber": 1,
    "Manufacturer": "liverd simulation",
    "ManufacturerModelName": "Convex A",
}


def stable_uid(*parts: object) -> uid.UID:
    return uid.UID(f"2.25.{int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:16])}")


def ultrasound_dataset(pixels: np.ndarray, *, regions: Sequence[Region] = (), **dicom_attributes: Any) -> Dataset:
    """A grey or RGB image, or with a leading axis a cine clip.

    Equal arguments give equal bytes. The study's UID follows the patient, accession and date, and the instance's
    follows its series, number and pixels. An attribute given as None is left out.
    """
    colour = pixels.ndim > 2 and pixels.shape[-1] == 3
    cine = pixels.ndim == 3 + colour
    values = _DEFAULTS | dicom_attributes
    study = [values.get(key) for key in ("PatientID", "IssuerOfPatientID", "AccessionNumber", "StudyDate")]
    values.setdefault("StudyInstanceUID", stable_uid(*study))
    values.setdefault("SeriesInstanceUID", stable_uid(values["StudyInstanceUID"], values["SeriesNumber"], *study))
    content = hashlib.sha256(pixels.tobytes()).hexdigest()
    values.setdefault("SOPInstanceUID", stable_uid(values["SeriesInstanceUID"], values["InstanceNumber"], content))
    values.setdefault("SOPClassUID", uid.UltrasoundMultiFrameImageStorage if cine else uid.UltrasoundImageStorage)
    if cine:
        values = {"FrameTime": "40", "FrameIncrementPointer": Tag("FrameTime")} | values
    if regions:
        values.setdefault("SequenceOfUltrasoundRegions", [_tissue_region(region) for region in regions])

    dataset = Dataset()
    dataset.preamble = bytes(128)
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(pixels, "RGB" if colour else "MONOCHROME2", 8 * pixels.itemsize, generate_instance_uid=False)
    _fill(dataset, values)
    _fill(
        dataset.file_meta,
        {
            "FileMetaInformationGroupLength": 0,
            "FileMetaInformationVersion": b"\x00\x01",
            "MediaStorageSOPClassUID": values["SOPClassUID"],
            "MediaStorageSOPInstanceUID": values["SOPInstanceUID"],
            "TransferSyntaxUID": uid.ExplicitVRLittleEndian,
            "ImplementationClassUID": uid.PYDICOM_IMPLEMENTATION_UID,
        },
    )
    return dataset


def part10_bytes(dataset: Dataset) -> bytes:
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _fill(dataset: Dataset, values: dict[str, Any]) -> None:
    for keyword, value in values.items():
        if value is not None:
            dataset.add_new(keyword, dictionary_VR(keyword), value)


def _tissue_region(region: Region) -> Dataset:
    item = Dataset()
    _fill(
        item,
        {
            "RegionSpatialFormat": 1,
            "RegionDataType": 1,
            "RegionFlags": 2,
            "RegionLocationMinX0": region.left,
            "RegionLocationMinY0": region.top,
            "RegionLocationMaxX1": region.right - 1,
            "RegionLocationMaxY1": region.bottom - 1,
            "PhysicalUnitsXDirection": _CENTIMETRES if region.cm_per_pixel else 0,
            "PhysicalUnitsYDirection": _CENTIMETRES if region.cm_per_pixel else 0,
            "PhysicalDeltaX": region.cm_per_pixel or 0.0,
            "PhysicalDeltaY": region.cm_per_pixel or 0.0,
        },
    )
    return item
