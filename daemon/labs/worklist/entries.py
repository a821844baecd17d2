"""Reading the worklist, and recording a clinician's decision. Light to import: nothing is scored here."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from liverd.daemon.store import audit
from liverd.daemon.store.tables import core
from liverd.daemon.store.tables.worklist import worklist, worklist_decisions
from liverd.models.errors import InputError
from liverd.models.identity.details import folded
from liverd.models.labs.pathway.decisions import CLOSED, NOT_APPROPRIATE, OPEN, URGENT

LONGEST_NOTE = 1000
_MOST_WORDS = 4
EXPORT_COLUMNS = (
    *("entry", "patient_id", "issuer", "name", "birth_date", "sex"),
    *("next_step", "urgent", "due", "result_date", "reason", "state", "note"),
)
_entries = worklist.c
_ORDER = (_entries.priority, _entries.due, _entries.id)


@dataclass(frozen=True)
class Selection:
    """Which part of the list is wanted."""

    state: str = OPEN
    step: str | None = None
    # The range of the results' dates.
    since: date | None = None
    until: date | None = None
    due_by: date | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise InputError("The first date is after the last.")

    def conditions(self, any_step: bool = False) -> list[ColumnElement[bool]]:
        conditions = [_entries.state == self.state]
        conditions += [_entries.step == self.step] if self.step and not any_step else []
        conditions += [_entries.day >= self.since] if self.since else []
        conditions += [_entries.day <= self.until] if self.until else []
        return conditions + ([_entries.due <= self.due_by] if self.due_by else [])


def list_entries(connection: Connection, selection: Selection, limit: int | None, skip: int = 0) -> Sequence[Row[Any]]:
    """The most urgent first, and among equals the one that fell due first."""
    page = select(_entries.id).where(*selection.conditions()).order_by(*_ORDER).limit(limit).offset(skip)
    return connection.execute(select(worklist).where(_entries.id.in_(page)).order_by(*_ORDER)).all()


def count_entries(connection: Connection, selection: Selection) -> dict[str, int]:
    """How many patients need each step."""
    # A step follows from the priority, and grouping by that needs no sorting.
    query = select(func.max(_entries.step), func.count()).where(*selection.conditions(any_step=True))
    counts: dict[str, int] = {}
    for step, number in connection.execute(query.group_by(_entries.priority)):
        counts[step] = counts.get(step, 0) + number
    return counts


def entry_by_id(connection: Connection, entry_id: int) -> Row[Any] | None:
    return connection.execute(select(worklist).where(_entries.id == entry_id)).first()


def entries_of(connection: Connection, patient_ids: Sequence[str], limit: int | None = None) -> Sequence[Row[Any]]:
    """The entries under these ids, in any state."""
    return connection.execute(
        select(worklist).where(_entries.patient_id.in_(patient_ids)).order_by(*_ORDER).limit(limit)
    ).all()


def search_entries(connection: Connection, words: str, ids: Collection[str], limit: int) -> Sequence[Row[Any]]:
    """The entries, in any state, under one of the ids or else with every word in their name."""
    typed = folded(words).replace("^", " ").replace(",", " ").split()[:_MOST_WORDS]
    in_name = [_entries.search_text.contains(word, autoescape=True) for word in typed]
    by_name = select(worklist).where(*in_name).order_by(_entries.name).limit(limit)
    return entries_of(connection, list(ids), limit) or (connection.execute(by_name).all() if in_name else [])


def shown_step(entry: Row[Any]) -> str:
    """What a form sends back, to show which step its reader was looking at."""
    return f"{entry.step} {entry.priority} {entry.day}"


def decide(connection: Connection, entry: Row[Any], state: str, note: str, actor: str) -> None:
    """Record a decision about the entry's present step. The state OPEN takes an earlier decision back."""
    note = " ".join(note.replace("\0", " ").split())
    if entry.state == CLOSED:
        raise InputError("This patient needs no next step, so there is nothing to decide.")
    if len(note) > LONGEST_NOTE:
        raise InputError(f"The note is longer than {LONGEST_NOTE} characters.")
    if state == NOT_APPROPRIATE and not note:
        raise InputError("Say in a note why the step is not appropriate.")
    copied = {name: getattr(entry, name) for name in ("patient_id", "issuer", "birth", "step", "priority", "day")}
    connection.execute(
        worklist_decisions.insert(), copied | {"state": state, "note": note, "actor": actor, "at": time.time()}
    )
    connection.execute(
        worklist.update().where(_entries.id == entry.id).values(state=state, note="" if state == OPEN else note)
    )
    audit.record(connection, actor, "worklist_decision", f"{entry.step}: {state}", entry.patient_id, entry.issuer)


def audit_entries(connection: Connection, actor: str, action: str, entries: Sequence[Row[Any]]) -> None:
    """Record that these patients were shown, in one statement, as an export may hold very many."""
    shared = {"at": time.time(), "actor": actor, "action": action, "detail": "worklist"}
    if entries:
        connection.execute(
            core.audit.insert(), [shared | {"patient_id": e.patient_id, "issuer": e.issuer} for e in entries]
        )


def birth_date(birth: str) -> str:
    """In ISO form, as far as it is known."""
    return "-".join(filter(None, (birth[:4], birth[4:6], birth[6:])))


def exported(entry: Row[Any]) -> dict[str, Any]:
    """An entry under EXPORT_COLUMNS, for the spreadsheet and the JSON."""
    values = (
        *(entry.id, entry.patient_id, entry.issuer, ", ".join(filter(None, entry.name.split("^")))),
        *(birth_date(entry.birth), entry.sex, entry.step, entry.priority == URGENT, entry.due, entry.day),
        *(entry.reason, entry.state, entry.note),
    )
    return dict(zip(EXPORT_COLUMNS, values, strict=True))
