"""Recognising the same picture under other UIDs or another patient, without decoding it."""

from pathlib import Path

from xxhash import xxh3_128_hexdigest

# The end of a long clip tells it from any other.
_TAIL_BYTES = 4 << 20
# The pixels of an icon may come first, this far ahead at most.
_ICON_BYTES = 1 << 17
_PIXEL_DATA_TAG = b"\xe0\x7f\x10\x00"


def pixel_digest(path: Path) -> str:
    """A digest of a file's encoded pixels, which end it. Another compression gives another digest."""
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        tail = stream.read()
    if (start := tail.find(_PIXEL_DATA_TAG)) >= 0:
        start = tail.rfind(_PIXEL_DATA_TAG, start, start + _ICON_BYTES)
        # The element's header is longer where it names its VR.
        start += 12 if tail[start + 4 : start + 6] in (b"OB", b"OW") else 8
    return xxh3_128_hexdigest(memoryview(tail)[max(start, 0) :])
