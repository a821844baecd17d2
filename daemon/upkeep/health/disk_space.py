"""How much of the disk is free, and the alerts when that is too little."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from liverd.config.settings import Settings
from liverd.daemon.upkeep.health.alerts import Alert

_MEGABYTE = 2**20
# Room for the largest object that the defaults admit. A small disk spares a tenth of itself.
_HEADROOM_BYTES = 2048 * _MEGABYTE


@dataclass(frozen=True)
class DiskSpace:
    """The free bytes in the state folder, and the levels below which liverd acts."""

    free: int
    refuse_below: int
    drop_below: int
    warn_below: int

    @classmethod
    def of(cls, settings: Settings) -> "DiskSpace":
        usage, reserve = shutil.disk_usage(settings.state_dir), settings.limits.min_free_megabytes * _MEGABYTE
        headroom = min(_HEADROOM_BYTES, usage.total // 10)
        return cls(usage.free, max(reserve, 1), reserve + headroom, reserve + 5 * headroom // 2)


def disk_alerts(settings: Settings) -> Iterator[Alert]:
    try:
        space = DiskSpace.of(settings)
    except OSError as error:
        yield Alert("disk_failing", "", f"Can't use {settings.state_dir}: {error.strerror}.", "Check its mount.")
        return
    title = f"Only {space.free // _MEGABYTE:,} MB are free in {settings.state_dir}"
    if space.free < space.refuse_below:
        advice = "Free some space or enlarge the disk. Senders keep their data meanwhile."
        yield Alert("disk_full", "", f"{title}, so input is refused.", advice)
    elif space.free < space.warn_below:
        advice = (
            f"Below {space.drop_below // _MEGABYTE:,} MB, finished exams lose their pixels early. "
            "Enlarge the disk, or lower retention.image_days."
        )
        yield Alert("disk_low", "", f"{title}.", advice)
