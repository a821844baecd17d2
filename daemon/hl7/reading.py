"""What a message says, as plain values. The listener, the import and `labs score` all read through here."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from liverd.config.settings import Settings
from liverd.daemon.hl7 import identity, values
from liverd.daemon.hl7.diagnoses import diagnoses
from liverd.daemon.hl7.message import Segment, Unreadable, read_header, read_segments
from liverd.daemon.hl7.orders import Order, PatientGroup, patient_groups
from liverd.daemon.hl7.radiology import ReportText, report_text
from liverd.daemon.hl7.times import birth_digits, zoned_time
from liverd.daemon.labs.checks import site_codes
from liverd.daemon.labs.entries import (
    CORRECTED,
    DAY_SECONDS,
    FINAL,
    IGNORE,
    NOT_OBTAINED,
    PRELIMINARY,
    WHOLE_ORDER,
    WITHDRAWN,
    Observation,
    Subject,
)
from liverd.models.labs.analytes import ANALYTES, Analyte

# Raise it when the same message would read differently, so that stored ones are read again.
VERSION = 2
APPLICATION = "LIVERD"
OWN_CODES = "99LIVERD"
_MERGES = {"A18", "A30", "A34", "A36", "A39", "A40"}
_ID_CHANGES = {"A46", "A47"}
# OBX-11. Those without an effect, such as I for pending, say nothing about a value.
_STATUSES = {
    **dict.fromkeys(("", "F", "U", "V", "FINAL"), FINAL),
    **dict.fromkeys(("P", "R", "S", "PRELIMINARY"), PRELIMINARY),
    **dict.fromkeys(("C", "A", "B", "M", "CORRECTED", "AMENDED"), CORRECTED),
    **dict.fromkeys("DWX", WITHDRAWN),
    **dict.fromkeys("INOYZ"),
}
_SEXES = {"F": "F", "FEMALE": "F", "W": "F", "M": "M", "MALE": "M"}


class Notice(NamedTuple):
    """Something that was passed over, in words that name no patient."""

    kind: str
    code: str
    detail: str


@dataclass
class Reading:
    content: bytes
    received_at: float
    live: bool
    sender: str = ""
    subjects: list[Subject] = field(default_factory=list)
    reports: list[ReportText] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    # Why the message, or a patient in it, could not be used.
    refusal: str | None = None

    def refuse(self, cause: str) -> None:
        self.refusal = cause
        self.notices.append(Notice("message", self.sender, cause))


class Reader:
    def __init__(self, settings: Settings) -> None:
        self.codes = site_codes(settings)
        self.issuer = (settings.labs.issuer or "").strip() or None
        self.zone = ZoneInfo(settings.labs.timezone) if settings.labs.timezone else None
        self.encodings = settings.hl7.encodings if settings.hl7 else {}
        shaping = [VERSION, self.codes, self.issuer, settings.labs.timezone, self.encodings]
        self.fingerprint = hashlib.sha256(json.dumps(shaping, sort_keys=True).encode()).hexdigest()[:12]

    def read(self, message: bytes, received_at: float, live: bool = False, header: Segment | None = None) -> Reading:
        """`message` comes from `split_messages`. Whatever it holds, this returns."""
        reading = Reading(message, received_at, live)
        try:
            header = header or read_header(message)
            reading.sender = header.get(3)[:64]
            _MessageReader(self, reading, read_segments(message, header, self.encodings)).read()
        except Unreadable as error:
            reading.refuse(str(error))
        return reading


class _MessageReader:
    def __init__(self, site: Reader, reading: Reading, segments: list[Segment]) -> None:
        self.site, self.reading, self.segments = site, reading, segments
        header = segments[0]
        self.type = header.get(9).upper()
        self.event = (header.get(9, 2) or next((s.get(1) for s in segments if s.name == "EVN"), "")).upper()
        sent = zoned_time(header.get(7), site.zone)
        self.zone: tzinfo | None = sent.tzinfo if sent else site.zone
        self.sent = sent or datetime.fromtimestamp(reading.received_at, site.zone)
        self.sent_at = self.sent.timestamp()

    def read(self) -> None:
        groups = patient_groups(self.segments, specimen_first=self.type == "OUL" and self.event not in ("R21", "R24"))
        own = self.reading.sender.upper() == APPLICATION
        wanted = self.type in ("ORU", "OUL", "ADT", "MDM") and not own
        if not wanted:
            cause = "liverd's own message" if own else f"the type {self.type[:3] or '(none)'} is not read"
            self.reading.notices.append(Notice("ignored", self.reading.sender, cause))
        elif not groups:
            raise Unreadable(identity.NO_ID)
        for number, group in enumerate(groups):
            ids = identity.identifiers(group.pid, 3) or identity.identifiers(group.pid, 2)
            subjects = []
            if wanted:
                try:
                    subjects = self._subjects(number, group, identity.choose(ids, self.site.issuer))
                except Unreadable as error:
                    self.reading.refuse(str(error))
            taken = {name for subject in subjects for name in (subject.patient_id, subject.merged_id)}
            ids += [old for merge in group.merges for old in identity.identifiers(merge, 1)]
            others = {(other.id, self._issuer_of(other)) for other in ids if other.id not in taken}
            self.reading.subjects += subjects + [Subject(number, *other) for other in sorted(others)]

    def _issuer_of(self, identifier: identity.Identifier) -> str:
        return self.site.issuer if self.site.issuer and identifier.is_from(self.site.issuer) else identifier.issuer

    def _subjects(self, number: int, group: PatientGroup, chosen: identity.Identifier) -> list[Subject]:
        observations = [found for dg1 in group.diagnoses for found in self._diagnoses(dg1)]
        for order in group.orders:
            if (order.results or order.status == "X") and order.request.get(4, 3) != OWN_CODES:
                results = self._results(order)
                observations += results
                if self.type in ("ORU", "MDM") and not any(result.value is not None for result in results):
                    report = report_text(order, group.document, chosen.id, self.sent, self.zone)
                    self.reading.reports += [report] if report else []
        pid = group.pid
        subject = Subject(
            number,
            chosen.id,
            chosen.issuer,
            chosen=True,
            name=f"{pid.get(5, 1)}^{pid.get(5, 2)}".rstrip("^")[:256],
            birth=birth_digits(pid.get(7)),
            sex=_SEXES.get(pid.get(8).upper(), ""),
            from_registry=self.type == "ADT",
            live=self.reading.live,
            sent_at=self.sent_at,
            observations=observations,
        )
        if self.type != "ADT" or self.event not in _MERGES | _ID_CHANGES:
            return [subject]
        if len(group.merges) != 1:
            raise Unreadable("a merge needs one MRG segment after each PID")
        # MRG-4 is the old PID-2, whose numbers can equal another patient's PID-3.
        candidates = identity.identifiers(group.merges[0], 1)
        if not identity.identifiers(pid, 3):
            candidates = identity.identifiers(group.merges[0], 4) or candidates
        retired = identity.choose_retired(candidates, chosen, self.event in _ID_CHANGES)
        return [subject._replace(merged_id=retired.id, merged_issuer=retired.issuer)]

    def _diagnoses(self, dg1: Segment) -> list[Observation]:
        stated = zoned_time(dg1.get(5), self.zone)
        when, status = stated or self.sent, WITHDRAWN if dg1.get(21).upper() == "D" else FINAL
        return [
            Observation(name, code, "", "", status, when.timestamp(), when.date(), bool(stated), self.sent_at, 1.0)
            for name, code in diagnoses(dg1)
        ]

    def _results(self, order: Order) -> list[Observation]:
        number, service, order_status, material = order.number, order.service, order.status, order.material
        reported = zoned_time(order.request.get(22), self.zone)
        reported_at = reported.timestamp() if reported else self.sent_at
        collected = order.collected
        stand_in = zoned_time(order.request.get(14), self.zone) or reported or self.sent
        found = []
        for obx in order.results:
            code, name = values.identify(obx, self.site.codes)
            if name is None and code and values.is_numeric(obx):
                described = f"{obx.get(3, 2) or obx.get(3, 5)} ({values.unit_spellings(obx)[0][:32] or 'no unit'})"
                self.reading.notices.append(Notice("code", code[:64], described.strip()[-96:]))
            if name is None or name == IGNORE:
                continue
            analyte, letter = ANALYTES[name], _status_letter(obx, order_status)
            problem = _material_problem(material, analyte)
            if letter not in _STATUSES:
                problem = "the status in OBX-11 or OBR-25 is unknown"
            if problem:
                self.reading.notices.append(Notice("value", code[:64], problem))
                continue
            if (status := _STATUSES[letter]) is None:
                continue
            stated, time_problem = self._collection_time(collected, obx.get(14), analyte)
            measured = values.Measurement(problem=time_problem) if time_problem else values.measure(obx, analyte)
            if letter == "X":
                measured = values.Measurement(measured.value, problem=NOT_OBTAINED)
            if measured.refused_unit is not None and status != WITHDRAWN:
                self.reading.notices.append(Notice("unit", code[:64], measured.refused_unit))
            elif measured.problem and not measured.bound and status != WITHDRAWN:
                self.reading.notices.append(Notice("value", code[:64], measured.problem))
            when = stated or stand_in
            times = (when.timestamp(), when.date(), stated is not None, reported_at)
            found.append(Observation(name, code, number, service, status, *times, *measured[:4]))
        # A failed automated count does not take back the manual one beside it.
        obtained = {(result.analyte, result.day) for result in found if result.status != WITHDRAWN and result.value}
        found = [r for r in found if r.problem != NOT_OBTAINED or (r.analyte, r.day) not in obtained]
        if order_status == "X" and number:
            stated = zoned_time(collected, self.zone)
            when = stated or stand_in
            times = (when.timestamp(), when.date(), stated is not None, reported_at)
            found.append(Observation(WHOLE_ORDER, "", number, service, WITHDRAWN, *times, problem=NOT_OBTAINED))
        return found

    def _collection_time(self, ordered: str, observed: str, analyte: Analyte) -> tuple[datetime | None, str | None]:
        """For blood the earlier of the two, because many laboratories put the time of analysis in OBX-14."""
        if not (ordered or observed):
            return None, None
        times = [time for text in (observed, ordered) if (time := zoned_time(text, self.zone))]
        if not times:
            return None, "its collection time can't be read"
        when = times[0] if analyte.body or len(times) == 1 else min(times, key=datetime.timestamp)
        if when.timestamp() > max(self.sent_at, self.reading.received_at) + 2 * DAY_SECONDS:
            return None, "its collection time is in the future"
        return when, None


def _status_letter(obx: Segment, order_status: str) -> str:
    own = obx.get(11).upper()
    if order_status == "X":
        return own if own in ("D", "W") else "X"
    if own == "U" and not obx.text(5):
        return "I"
    # For an order, A means that some results are available, and S that it is scheduled.
    letter = own or {"A": "P", "S": "I"}.get(order_status, order_status)
    return "C" if order_status == "C" and _STATUSES.get(letter) == FINAL else letter


def _material_problem(material: str, analyte: Analyte) -> str | None:
    fits = {"": True, "urine": analyte.body or analyte.name.startswith("urine_"), "another fluid": analyte.body}
    return None if fits.get(material) else f"the specimen is {material}"
