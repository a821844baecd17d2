"""From a DICOM file to frames."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from pydicom.pixels import iter_pixels

from liverd.config.settings import Limits
from liverd.models.ultrasound.frames import Frame
from liverd.models.ultrasound.results import SetAside


class Undecodable(Exception):
    def __init__(self, reason: SetAside, cause: str) -> None:
        super().__init__(reason, cause)
        self.reason = reason


@dataclass(frozen=True)
class Decoded:
    frames: list[Frame]
    failed_frames: int = 0


def decode_frames(source: Path | bytes, limits: Limits) -> Decoded:
    try:
        arrays = iter_pixels(BytesIO(source) if isinstance(source, bytes) else source)
        return Decoded([Frame(pixels, number) for number, pixels in enumerate(arrays, 1)])
    except (ValueError, AttributeError, RuntimeError) as error:
        raise Undecodable(SetAside.UNREADABLE, type(error).__name__) from None
