"""When something was written, at the latest."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from liverd.config.settings import Settings
from liverd.models.errors import InputError


def written_by(written_at: float | datetime | None, settings: Settings) -> float | None:
    """A date alone stands for the end of that day, and a time without seconds for the end of that minute."""
    if written_at is None:
        return None
    try:
        zone = ZoneInfo(settings.labs.timezone) if settings.labs.timezone else None
    except (ZoneInfoNotFoundError, ValueError):
        raise InputError("labs.timezone is not a time zone's name, such as Europe/Berlin.") from None
    try:
        moment = written_at if isinstance(written_at, datetime) else datetime.fromtimestamp(written_at, zone)
        # Of an hour that the clocks repeat, the second.
        moment = moment.replace(tzinfo=moment.tzinfo or zone, fold=1)
        if moment.time() == time():
            moment += timedelta(days=1)
        elif not (moment.second or moment.microsecond):
            moment += timedelta(minutes=1)
        # Feeds write a year such as 1900 for "no time".
        return moment.timestamp() if moment.year > 1970 else None
    except (OverflowError, ValueError, OSError):
        return None
