"""From a DICOM file to frames, one at a time and within limits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydicom import uid

from liverd.config.operation import Limits
from liverd.daemon.formats.dicom.attributes import TooLarge
from liverd.daemon.formats.dicom.decoding.codecs import DECODERS, decode_compressed
from liverd.daemon.formats.dicom.decoding.display import Display
from liverd.daemon.formats.dicom.decoding.errors import DAMAGE, Undecodable, too_large, unreadable
from liverd.daemon.formats.dicom.decoding.fragments import locate_frames
from liverd.daemon.formats.dicom.decoding.header import PixelHeader, read_pixel_header, read_regions
from liverd.daemon.formats.dicom.decoding.native import native_reader
from liverd.daemon.formats.dicom.decoding.video import VideoReader, frames_within_reach
from liverd.models.ultrasound.frames import Frame
from liverd.models.ultrasound.results import SetAside

__all__ = ["DECODERS", "MAX_FRAMES", "DecodedImage", "FrameDecoder", "Undecodable", "decode_frames"]

MAX_FRAMES = 32
# Enough for MAX_FRAMES of full HD. Larger screens give fewer frames, so memory stays bounded.
_MAX_PIXELS_KEPT = 70_000_000
# JPEG 2000 is slow, so its clips above 1400 x 1050 give fewer frames, at half the resolution. Models use less still.
_LARGE_CLIP_PIXELS = 1_500_000
_MAX_COSTLY_FRAMES = 8


@dataclass(frozen=True)
class DecodedImage:
    """The frames that were sampled from one image or clip."""

    frames: list[Frame]
    # Among those sampled.
    failed_frames: int = 0
    frame_count: int = 1


def decode_frames(source: Path | bytes, limits: Limits, *, only: int | None = None) -> DecodedImage:
    """The whole sample of an image's frames, or `only` the frame with that number.

    A path that can't be opened raises OSError, because that is no fault of the image.
    """
    with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
        return FrameDecoder(stream, limits, only).sample()


class FrameDecoder:
    """Decodes every frame of a short clip or an even sample of a long one, each when it is first needed."""

    def __init__(self, stream: BinaryIO, limits: Limits, only: int | None = None) -> None:
        with _as_undecodable():
            self._header = header = read_pixel_header(stream, limits)
            if header.syntax not in DECODERS:
                raise unreadable("there is no decoder for the transfer syntax")
            if only is not None and not 1 <= only <= header.frame_count:
                raise unreadable(f"there is no frame {only}: the last is {header.frame_count}")
            self._show = _screen_reader(header, limits, may_halve=only is None and _is_costly(header))
            self._regions = read_regions(header)
            self._indexes = _sample(header) if only is None else [only - 1]
        self._frames: dict[int, Frame] = {}
        self._failures: dict[int, str] = {}

    def sample(self) -> DecodedImage:
        if not (frames := self._decode(self._indexes)):
            raise unreadable(self._failures[self._indexes[0]])
        return DecodedImage(frames, len(self._failures), self._header.frame_count)

    def ends(self) -> list[Frame]:
        """The first and the last frame of the sample, unless they are damaged."""
        if DECODERS[self._header.syntax] == "ffmpeg":
            # A video can't be wound back to the frames between them.
            self._decode(self._indexes)
        return self._decode(sorted({self._indexes[0], self._indexes[-1]}))

    def _decode(self, indexes: list[int]) -> list[Frame]:
        with _as_undecodable():
            for index in sorted(set(indexes).difference(self._frames, self._failures)):
                try:
                    self._frames[index] = Frame(self._show(index), index + 1, self._regions)
                except Undecodable as error:
                    if error.reason is SetAside.TOO_LARGE:
                        raise
                    self._failures[index] = str(error)
                except DAMAGE as error:
                    self._failures[index] = f"the pixel data is damaged ({type(error).__name__})"
        return [self._frames[index] for index in indexes if index in self._frames]


@contextmanager
def _as_undecodable() -> Iterator[None]:
    try:
        yield
    except TooLarge as error:
        raise too_large(str(error).lower()) from None
    except DAMAGE as error:
        raise unreadable(f"the file is damaged or is not a DICOM image ({type(error).__name__})") from None


def _is_costly(header: PixelHeader) -> bool:
    is_large_clip = header.frame_count > 1 and header.rows * header.columns > _LARGE_CLIP_PIXELS
    return is_large_clip and header.syntax in uid.JPEG2000TransferSyntaxes


def _sample(header: PixelHeader) -> list[int]:
    among = frames_within_reach(header) if DECODERS[header.syntax] == "ffmpeg" else header.frame_count
    most = _MAX_COSTLY_FRAMES if _is_costly(header) else MAX_FRAMES
    count = min(among, most, max(1, _MAX_PIXELS_KEPT // (header.rows * header.columns)))
    return [(2 * part + 1) * among // (2 * count) for part in range(count)]


def _screen_reader(header: PixelHeader, limits: Limits, may_halve: bool) -> Callable[[int], np.ndarray]:
    """What gives a frame by its index, as the screen showed it."""
    if header.pixel_bytes is not None:
        read = native_reader(header, header.pixel_bytes)
    elif DECODERS[header.syntax] == "ffmpeg":
        return VideoReader(header, limits.frame_megapixels * 1e6).read
    else:
        read = _compressed_reader(header, limits, may_halve)
    display = Display(header)
    return lambda index: display.show(read(index))


def _compressed_reader(header: PixelHeader, limits: Limits, may_halve: bool) -> Callable[[int], np.ndarray]:
    if DECODERS[header.syntax] == "native":
        raise unreadable("the pixel data is compressed, but the transfer syntax says that it is not")
    frames = locate_frames(header.stream, header.frame_count)

    def read(index: int) -> np.ndarray:
        if sum(length for _, length in frames[index]) > 2 * header.frame_bytes + (16 << 20):
            raise unreadable("a compressed frame is far larger than its pixels")
        parts = []
        for offset, length in frames[index]:
            header.stream.seek(offset)
            parts.append(header.stream.read(length))
            if len(parts[-1]) < length:
                raise unreadable("the pixel data is cut short")
        return decode_compressed(b"".join(parts), header, limits.frame_megapixels * 1e6, may_halve)

    return read
