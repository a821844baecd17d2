"""From frames to answers: check the sender, read, commit, and only then acknowledge."""

import logging
import threading
import time
from collections import Counter
from dataclasses import dataclass

from sqlalchemy.exc import SQLAlchemyError

from liverd.config.settings import Settings
from liverd.daemon.hl7.acknowledgement import NO_HEADER, Outcome, acknowledgement
from liverd.daemon.hl7.framing import Frame, framed, split_messages
from liverd.daemon.hl7.identity import NO_ID
from liverd.daemon.hl7.message import Segment, Unreadable, read_header
from liverd.daemon.hl7.reading import APPLICATION, Reader, Reading
from liverd.daemon.labs.intake import has_room, store_readings
from liverd.daemon.store.counters import count
from liverd.daemon.store.database import Database

log = logging.getLogger(__name__)

_LOG_EVERY_SECONDS = 10


@dataclass
class _Arrival:
    header: Segment
    outcome: Outcome
    cause: str = ""
    reading: Reading | None = None


class Receiver:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database, self._reader = settings, database, Reader(settings)
        self._senders = {name.strip().casefold() for name in (settings.hl7.allowed_senders if settings.hl7 else ())}
        self._refusals: Counter[str] = Counter()
        self._logged_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def answer(self, frames: list[Frame], peer: str) -> tuple[bytes, bool]:
        """The bytes to send, and whether to go on. Frames that came together share one commit."""
        batches = [self._arrivals(frame) for frame in frames]
        arrivals = [arrival for batch in batches for arrival in batch]
        failure = self._store([arrival.reading for arrival in arrivals if arrival.reading])
        for arrival in arrivals:
            if failure and arrival.reading:
                arrival.outcome, arrival.cause = Outcome.RETRY, failure
            if arrival.outcome in (Outcome.RETRY, Outcome.REFUSED):
                self.note_refusal("hl7_messages_rejected", f"a message from {peer}", arrival.cause)
        answers = [_answer(batch) for batch in batches]
        # A sender that wants no acknowledgement can only learn of a failure from the connection.
        return b"".join(answers), not failure or all(answers)

    def _arrivals(self, frame: Frame) -> list[_Arrival]:
        messages = split_messages(frame.content)
        if not messages and not frame.too_large:
            return [_Arrival(NO_HEADER, Outcome.REFUSED, "no MSH segment")] if frame.content.strip() else []
        if frame.too_large:
            cause = f"larger than limits.hl7_message_megabytes ({self._settings.limits.hl7_message_megabytes})"
            return [_Arrival(_header_of(messages[0]) if messages else NO_HEADER, Outcome.REFUSED, cause)]
        return [self._arrival(message) for message in messages]

    def _arrival(self, message: bytes) -> _Arrival:
        header = _header_of(message)
        if header is NO_HEADER:
            return _Arrival(header, Outcome.REFUSED, "the delimiters in MSH-2 can't be used")
        if header.get(3).upper() == APPLICATION:
            return _Arrival(header, Outcome.STORED)
        if self._senders and self._senders.isdisjoint(header.get(3, part).casefold() for part in (1, 2)):
            return _Arrival(header, Outcome.REFUSED, "MSH-3 is not in hl7.allowed_senders")
        reading = self._reader.read(message, time.time(), live=True, header=header)
        # Other refusals can be mended in the settings, so they must not hold up the sender's queue.
        return _Arrival(header, Outcome.FAULTY if reading.refusal == NO_ID else Outcome.STORED, NO_ID, reading)

    def _store(self, readings: list[Reading]) -> str | None:
        """The cause, if they could not be stored."""
        if not readings:
            return None
        try:
            if not has_room(self._settings):
                return "the disk is full; send it again later"
            with self._database.write() as connection:
                store_readings(connection, self._settings, self._reader.fingerprint, readings)
        except (SQLAlchemyError, OSError) as error:
            return f"it could not be stored ({type(error).__name__}); send it again later"
        return None

    def note_refusal(self, counter: str, what: str, cause: str) -> None:
        """Cheap, so that a peer that keeps trying floods neither the journal nor the database."""
        with self._lock:
            self._refusals[counter] += 1
            if time.monotonic() - self._logged_at.get(cause, -_LOG_EVERY_SECONDS) >= _LOG_EVERY_SECONDS:
                self._logged_at[cause] = time.monotonic()
                log.warning("HL7: refused %s: %s", what, cause)

    def save_counts(self) -> None:
        with self._lock:
            refusals, self._refusals = self._refusals, Counter()
        try:
            if refusals:
                with self._database.write() as connection:
                    for name, amount in refusals.items():
                        count(connection, name, amount)
        except SQLAlchemyError:
            with self._lock:
                self._refusals += refusals


def _header_of(message: bytes) -> Segment:
    try:
        return read_header(message)
    except Unreadable:
        return NO_HEADER


def _answer(batch: list[_Arrival]) -> bytes:
    """One frame answers one frame, so a batch gets a batch."""
    parts = [ack for item in batch if (ack := acknowledgement(item.header, item.outcome, item.cause))]
    if parts and len(batch) > 1:
        parts = [b"BHS|^~\\&|%b\r" % APPLICATION.encode(), *parts, b"BTS|%d\r" % len(parts)]
    return framed(b"".join(parts)) if parts else b""
