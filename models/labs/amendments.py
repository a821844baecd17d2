"""Which results stand, once corrections, withdrawals and resends have had their effect."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from math import inf

from liverd.models.labs.observations import (
    CORRECTED,
    DAY_SECONDS,
    FINAL,
    MADE_FINAL,
    NOT_OBTAINED,
    PRELIMINARY,
    WHOLE_ORDER,
    WITHDRAWN,
    Observation,
)

# Laboratories reuse order numbers, so a number alone ties together only what is this close.
_SAME_ORDER_SECONDS = 30 * DAY_SECONDS
# One result sent in two units differs by rounding.
_SAME_VALUE = 0.05


@dataclass(eq=False)
class _Slot:
    """The result that currently stands for one analyte of one specimen."""

    current: Observation
    message: int
    # Its place in the order of creation, which breaks ties.
    number: int
    # That of its first result, under which later ones find it.
    order_number: str
    retracted: set[float | None] = field(default_factory=set)
    conflicting: bool = False

    def take(self, new: Observation, message: int) -> None:
        old = self.current
        if new.problem == MADE_FINAL:
            self.current = old._replace(status=FINAL) if old.status == PRELIMINARY else old
            return
        # A correction often lacks the visit, and must not turn an inpatient's draw into an outpatient's.
        new = new._replace(
            patient_class=new.patient_class or old.patient_class,
            visit=new.visit or old.visit,
            ordered_by=new.ordered_by or old.ordered_by,
        )
        if message == self.message and new.status == old.status != WITHDRAWN:
            self._take_twin(new)
            return
        if new.status == WITHDRAWN:
            self.retracted |= {old.value, new.value}
        elif not self._yields_to(new):
            return
        elif new.status == CORRECTED:
            self.retracted.add(old.value)
        if not new.dated or new.status == WITHDRAWN:
            new = new._replace(collected_at=old.collected_at, day=old.day, dated=old.dated)
        self.current, self.message, self.conflicting = new, message, False

    def _yields_to(self, new: Observation) -> bool:
        """Only a correction replaces a correction, and a resend never brings back what was withdrawn."""
        status = self.current.status
        if new.status == CORRECTED or status == PRELIMINARY:
            return True
        if status == WITHDRAWN:
            # Messages arrive out of order: a withdrawal that matched no value belongs to this late result.
            overtook = self.retracted == {None} and self.current.problem != NOT_OBTAINED
            return new.value not in self.retracted and not overtook
        return status != CORRECTED and new.status != PRELIMINARY

    def _take_twin(self, new: Observation) -> None:
        old = self.current
        if new.value is None or self.conflicting:
            return
        if old.value is None:
            self.current = new
        elif abs(new.value - old.value) > _SAME_VALUE * old.value:
            self.current = old._replace(value=None, problem="one message gives it two different values")
            self.conflicting = True


class _Timelines:
    """Slots by collection time, under each key that a later result may seek them by. No search reads them all."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, list[tuple[float, int]]] = defaultdict(list)
        self.slots: list[_Slot] = []

    def file(self, slot: _Slot) -> None:
        """Call after each change. Entries that no longer hold are left in place, and searches pass over them."""
        now, order = slot.current, slot.order_number
        marks = ["any", now.value, *slot.retracted, now.status, "" if now.dated else "undated"] if order else []
        for key in (now.analyte, *((order, now.analyte, mark) for mark in marks)):
            entries, entry = self._entries[key], (now.collected_at, slot.number)
            if entries[(place := bisect_left(entries, entry)) : place + 1] != [entry]:
                entries.insert(place, entry)

    def has(self, key: Hashable) -> bool:
        return key in self._entries

    def nearest(
        self, keys: Iterable[Hashable], at: float, within: float, fits: Callable[[_Slot], bool]
    ) -> _Slot | None:
        best = (within, inf)
        for entries in (self._entries.get(key, []) for key in keys):
            middle = bisect_left(entries, (at, 0))
            for places in (range(middle, len(entries)), range(middle - 1, -1, -1)):
                for collected_at, number in map(entries.__getitem__, places):
                    if abs(collected_at - at) > best[0]:
                        break
                    if self.slots[number].current.collected_at == collected_at and fits(self.slots[number]):
                        best = min(best, (abs(collected_at - at), number))
        return None if best[1] == inf else self.slots[int(best[1])]


def standing_results(events: Iterable[tuple[int, Observation]]) -> list[Observation]:
    """Take observations in the order of their issue, each with its message's number. Return them by collection time."""
    timelines = _Timelines()
    slots = timelines.slots
    exact: dict[tuple[str, str, float], _Slot] = {}
    by_order: dict[str, list[_Slot]] = defaultdict(list)
    for message, new in events:
        if new.analyte == WHOLE_ORDER:
            for cancelled in by_order[new.order_number]:
                old = cancelled.current
                if _is_near(old, new) and (old.service == new.service or not (old.service and new.service)):
                    cancelled.take(new._replace(analyte=old.analyte), message)
            continue
        key = (new.analyte, new.order_number, new.collected_at)
        if slot := exact.get(key) or _earlier_slot(new, timelines):
            slot.take(new, message)
        elif new.problem == MADE_FINAL:
            continue
        else:
            slot = _Slot(new, message, len(slots), new.order_number, {new.value} if new.status == WITHDRAWN else set())
            slots.append(slot)
            if new.order_number:
                by_order[new.order_number].append(slot)
        timelines.file(slot)
        exact[key] = slot
    ordered = sorted(slots, key=lambda slot: (slot.current.collected_at, slot.current.reported_at, slot.message))
    return [slot.current for slot in ordered if slot.current.status != WITHDRAWN]


def _earlier_slot(new: Observation, timelines: _Timelines) -> _Slot | None:
    """The result that `new` is about, although their collection times or order numbers differ."""
    at, of_order = new.collected_at, (new.order_number, new.analyte)
    if new.status in (CORRECTED, WITHDRAWN):
        return timelines.nearest([(*of_order, "any")], at, inf, lambda _: True) or timelines.nearest(
            [new.analyte], at, 3 * DAY_SECONDS if new.dated else inf, lambda slot: _is_same_specimen(slot.current, new)
        )
    if not timelines.has((*of_order, "any")):
        return None
    marks: list[object] = ["undated", new.value] if new.dated else ["any"]
    marks += [] if new.status == PRELIMINARY else [PRELIMINARY]
    keys = [(*of_order, mark) for mark in marks if mark is not None]
    # Two stated times must be close, so the search among those stops early.
    found = [
        timelines.nearest([key], at, DAY_SECONDS if place else _SAME_ORDER_SECONDS, lambda slot: _continues(slot, new))
        for place, key in enumerate(keys)
    ]
    return min(filter(None, found), key=lambda slot: (abs(slot.current.collected_at - at), slot.number), default=None)


def _is_same_specimen(old: Observation, new: Observation) -> bool:
    """Numbers can differ because one is the placer's. A cancellation under another is of a duplicate order."""
    if old.order_number and new.order_number:
        return new.dated and old.collected_at == new.collected_at and new.problem != NOT_OBTAINED
    return old.day == new.day or not new.dated


def _continues(slot: _Slot, new: Observation) -> bool:
    """Where the time sent is that of the analysis, it moves from one message about a result to the next."""
    old = slot.current
    apart = abs(old.collected_at - new.collected_at)
    if not (old.dated and new.dated):
        return apart <= _SAME_ORDER_SECONDS
    is_copy = new.value is not None and new.value in (old.value, *slot.retracted)
    return apart < DAY_SECONDS and (is_copy or old.status == PRELIMINARY != new.status)


def _is_near(old: Observation, new: Observation) -> bool:
    return not new.dated or abs(old.collected_at - new.collected_at) <= _SAME_ORDER_SECONDS


def standing_diagnoses(events: Iterable[Observation]) -> list[Observation]:
    """Admissions repeat a diagnosis, so deleting it deletes every earlier mention."""
    mentions: dict[tuple[str, str], list[Observation]] = defaultdict(list)
    for event in events:
        if event.status == WITHDRAWN:
            mentions.pop((event.analyte, event.code), None)
        else:
            mentions[event.analyte, event.code].append(event)
    return sorted((mention for found in mentions.values() for mention in found), key=lambda item: item.collected_at)
