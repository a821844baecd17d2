"""Reading the deflated transfer syntax in bounded memory. pydicom would inflate the whole object at once."""

import io
import zlib
from typing import BinaryIO

from liverd.daemon.dicom.decoding.errors import too_large

_CHUNK = 1 << 18
_LOOK_BACK = 1 << 16


class InflatingReader:
    """A file that seeks forward freely and back a little, and refuses to pass `limit` bytes."""

    def __init__(self, deflated: BinaryIO, limit: int) -> None:
        self.limit = limit
        self._deflated = deflated
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._window = bytearray()
        self._window_start = self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        return self._position

    def read(self, size: int) -> bytes:
        end = self._position + size
        if end > self.limit:
            raise too_large("the deflated object inflates past the size limit")
        if self._position < self._window_start:
            raise OSError("a deflated object can't be read backwards")
        while self._window_start + len(self._window) < end and (more := self._inflate()):
            passed = min(len(self._window), max(0, self._position - _LOOK_BACK - self._window_start))
            del self._window[:passed]
            self._window_start += passed
            self._window += more
        data = bytes(self._window[self._position - self._window_start : end - self._window_start])
        self._position += len(data)
        return data

    def _inflate(self) -> bytes:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._deflated.read(_CHUNK)
            if (more := self._inflater.decompress(packed, _CHUNK)) or not packed:
                return more
        return b""
