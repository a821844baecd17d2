"""The few attributes that describe the pixels, read without touching the rest."""

from dataclasses import dataclass
from typing import BinaryIO, cast

from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.tag import BaseTag

from liverd.config.settings import Limits
from liverd.daemon.dicom.decoding.errors import DAMAGE, too_large, unreadable
from liverd.daemon.dicom.decoding.inflating import InflatingReader
from liverd.models.ultrasound.frames import Region, RegionKind

_PIXEL_DATA, _UNDEFINED_LENGTH = 0x7FE00010, 0xFFFFFFFF
_REGIONS, _TRANSFER_SYNTAX = 0x00186011, 0x00020010
_IMAGE_PIXEL = [0x0002, 0x0004, 0x0006, 0x0008, 0x0010, 0x0011, 0x0100, 0x0101, 0x0103]
_PALETTE = [first + channel for first in (0x1101, 0x1201, 0x1221) for channel in range(3)]
_WANTED: list[BaseTag | int] = [_REGIONS, *(0x00280000 + element for element in _IMAGE_PIXEL + _PALETTE)]
_MAX_ELEMENTS, _MAX_REGIONS = 50_000, 64
_MAX_DEFLATED_HEADER_BYTES = 8 << 20
_CENTIMETRES = 3


@dataclass(frozen=True)
class Header:
    dataset: Dataset
    syntax: uid.UID
    rows: int
    columns: int
    samples: int
    bits_allocated: int
    bits_stored: int
    photometric: str
    frame_count: int
    # Stands at the first byte of the pixel data.
    stream: BinaryIO
    pixel_vr: str
    # None when the frames are encapsulated.
    pixel_bytes: int | None

    @property
    def frame_bytes(self) -> int:
        return self.rows * self.columns * self.samples * self.bits_allocated // 8


class _UpToPixels:
    def __init__(self) -> None:
        self.found: tuple[str | None, int] | None = None
        self._seen = 0

    def __call__(self, tag: BaseTag, vr: str | None, length: int) -> bool:
        self._seen += 1
        if self._seen > _MAX_ELEMENTS:
            raise too_large(f"the header has more than {_MAX_ELEMENTS} elements")
        if int(tag) == _PIXEL_DATA:
            self.found = (vr, length)
        return self.found is not None


def read_header(stream: BinaryIO, limits: Limits) -> Header:
    read_preamble(stream, force=True)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2, specific_tags=[_TRANSFER_SYNTAX])
    syntax = uid.UID(meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian)
    inflating = None
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        inflating = InflatingReader(stream, _MAX_DEFLATED_HEADER_BYTES)
        stream = cast(BinaryIO, inflating)
    stop = _UpToPixels()
    implicit, little_endian = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
    dataset = read_dataset(stream, implicit, little_endian, stop_when=stop, specific_tags=_WANTED)
    if stop.found is None:
        raise unreadable("the file holds no DICOM image")
    vr, length = stop.found
    stream.seek(stream.tell() + (12 if vr else 8))
    dataset.file_meta = FileMetaDataset(meta)
    bits_allocated = int(dataset.BitsAllocated)
    header = Header(
        dataset=dataset,
        syntax=syntax,
        rows=int(dataset.Rows),
        columns=int(dataset.Columns),
        samples=int(dataset.get("SamplesPerPixel") or 1),
        bits_allocated=bits_allocated,
        bits_stored=min(int(dataset.get("BitsStored") or bits_allocated), bits_allocated),
        photometric=str(dataset.get("PhotometricInterpretation") or "").strip().upper(),
        frame_count=max(1, int(dataset.get("NumberOfFrames") or 1)),
        stream=stream,
        pixel_vr=vr or "OW",
        pixel_bytes=None if length == _UNDEFINED_LENGTH else length,
    )
    _check(header, limits)
    if inflating:
        inflating.limit += limits.object_megabytes << 20
    return header


def _check(header: Header, limits: Limits) -> None:
    if header.rows * header.columns > limits.frame_megapixels * 1e6:
        raise too_large(f"a frame of {header.columns} x {header.rows} pixels is over limits.frame_megapixels")
    if header.frame_count > limits.frames:
        raise too_large(f"{header.frame_count} frames are over limits.frames")
    if (header.pixel_bytes or 0) > limits.object_megabytes << 20:
        raise too_large("the pixel data is over limits.object_megabytes")
    if min(header.rows, header.columns) < 1 or header.samples not in (1, 3) or header.bits_allocated not in (8, 16):
        raise unreadable("only grey, palette and three-colour images of 8 or 16 bits a sample are read")


def read_regions(header: Header) -> tuple[Region, ...]:
    """Regions are a help and not a need, so a damaged sequence counts as none."""
    try:
        items = header.dataset.get("SequenceOfUltrasoundRegions") or []
        return tuple(_region(item, header) for item in items[:_MAX_REGIONS])
    except DAMAGE:
        return ()


def _region(item: Dataset, header: Header) -> Region:
    layout, content = item.get("RegionSpatialFormat"), item.get("RegionDataType")
    if layout == 2:
        kind = RegionKind.M_MODE
    elif layout == 3 or content in (2, 3, 4):
        kind = RegionKind.DOPPLER
    else:
        kind = RegionKind.TISSUE if (layout, content) == (1, 1) else RegionKind.OTHER
    left, top = int(item.get("RegionLocationMinX0") or 0), int(item.get("RegionLocationMinY0") or 0)
    right, bottom = int(item.get("RegionLocationMaxX1") or 0) + 1, int(item.get("RegionLocationMaxY1") or 0) + 1
    # A region far past the screen's edge was declared before the screen was shrunk, so its scale is wrong.
    to_scale = right <= 1.05 * header.columns and item.get("PhysicalUnitsYDirection") == _CENTIMETRES
    scale = abs(float(item.get("PhysicalDeltaY") or 0)) if to_scale else 0
    columns, rows = header.columns, header.rows
    return Region(
        kind,
        min(left, columns),
        min(top, rows),
        min(right, columns),
        min(bottom, rows),
        scale if 0 < scale < 1 else None,
    )
