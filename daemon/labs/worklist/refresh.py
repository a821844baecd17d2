"""Bringing the worklist up to date with the patients whose data changed."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from sqlalchemy import Connection, Row, delete, select

from liverd.config.settings import Settings
from liverd.daemon.base.batching import batches
from liverd.daemon.labels.measured import label_from_measurements
from liverd.daemon.labs.charts import Chart, conclusions, load_charts
from liverd.daemon.store.database import Database, upsert
from liverd.daemon.store.tables.core import exams
from liverd.daemon.store.tables.worklist import scanner_measurements, worklist, worklist_decisions
from liverd.models.identity.details import Identity, Mention, folded
from liverd.models.labs.observations import DAY_SECONDS
from liverd.models.labs.pathway.decisions import CLOSED, OPEN, Decision, priority_of, state_of
from liverd.models.labs.pathway.next_step import NextStep
from liverd.models.labs.patients import Patient
from liverd.models.labs.scoring import PanelModel
from liverd.models.labs.statements import Statement, step_statement

_KEY = ("patient_id", "issuer", "birth")
# For so long a scanner's measurement waits for the images of its study.
_UNCLAIMED_DAYS = 30


@dataclass
class WorklistUpdate:
    """The new entries of some patients, worked out under a read transaction and stored under a write one."""

    settings: Settings
    ids: set[str]
    entries: list[tuple[Chart, NextStep]] = field(default_factory=list)
    # By the identity of each patient on the feed, the next step as HL7 destinations are told it.
    statements: dict[Identity, Statement] = field(default_factory=dict)

    def apply(self, connection: Connection) -> None:
        """Store the entries, and let the patients' measurements label their exams."""
        # Read here, so that a decision made since the review is not overwritten.
        decisions = decisions_by_id(connection, self.ids)
        rows: dict[tuple[str, ...], dict[str, Any]] = {}
        for chart, step in self.entries:
            theirs = decisions_of(chart, decisions, self.settings)
            rows.setdefault(chart.key, _row(chart, step, theirs[-1] if theirs else None))
        for batch in batches(self.ids):
            listed = connection.execute(select(*worklist.c["id", *_KEY]).where(worklist.c.patient_id.in_(batch)))
            if gone := [row.id for row in listed if row[1:] not in rows]:
                connection.execute(delete(worklist).where(worklist.c.id.in_(gone)))
        measured = {exam.id: chart.usable_measurements for chart, _ in self.entries for exam in chart.exams}
        label_from_measurements(connection, self.settings, measured)
        if rows:
            # In place, so that an entry keeps its number and the address of its page.
            insert = upsert(connection, worklist)
            changes = {name: insert.excluded[name] for name in next(iter(rows.values())) if name not in _KEY}
            connection.execute(insert.on_conflict_do_update(index_elements=_KEY, set_=changes), list(rows.values()))


def review_worklist(
    connection: Connection,
    settings: Settings,
    models: Mapping[str, PanelModel],
    ids: Collection[str],
    patients: Sequence[Patient],
) -> WorklistUpdate:
    """`patients` are those who bear the changed `ids`. Some of the ids may have exams and no lab data."""
    charts = [chart for chart in load_charts(connection, settings, ids, patients) if chart.last_day]
    update = WorklistUpdate(settings, set(ids).union(*(patient.ids for patient in patients)))
    for chart, (step, inputs) in zip(charts, conclusions(charts, models, settings.labs), strict=True):
        update.entries.append((chart, step))
        if chart.patient and (statement := step_statement(step, inputs)):
            update.statements[chart.patient.identity] = statement
    return update


def _row(chart: Chart, step: NextStep, decision: Decision | None) -> dict[str, Any]:
    state = state_of(step, decision)
    return dict(zip(_KEY, chart.key, strict=True)) | {
        "name": chart.who.name,
        "search_text": folded(chart.who.name),
        "sex": chart.who.sex,
        "step": step.step,
        "reason": step.reason,
        "day": step.day,
        "due": step.due,
        "priority": priority_of(step),
        "state": state,
        "note": decision.note if decision and state not in (OPEN, CLOSED) else "",
        "last_day": chart.last_day,
    }


def decisions_by_id(connection: Connection, ids: Collection[str]) -> dict[str, list[Row[Any]]]:
    found = defaultdict(list)
    for batch in batches(ids):
        for row in connection.execute(select(worklist_decisions).where(worklist_decisions.c.patient_id.in_(batch))):
            found[row.patient_id].append(row)
    return found


def decisions_of(chart: Chart, by_id: Mapping[str, Sequence[Row[Any]]], settings: Settings) -> list[Decision]:
    """Those about one person, under whichever of their ids they were made, oldest first."""
    rows = [
        row for name in (chart.patient.ids if chart.patient else [chart.who.patient_id]) for row in by_id.get(name, ())
    ]
    return [
        Decision(*(getattr(row, name) for name in Decision._fields))
        for row in sorted(rows, key=lambda row: row.id)
        if chart.is_named_by(Mention(row.patient_id, row.issuer, row.birth), settings.labs.issuer)
    ]


def expire_worklist(database: Database, settings: Settings, now: float) -> None:
    """Remove the entries and decisions that have passed their retention, and measurements that have no exam."""
    cutoff = max(now - settings.retention.result_days * DAY_SECONDS, 0)
    measured = scanner_measurements.c
    has_exam = select(exams.c.id).where(exams.c.study_uid == measured.study_uid).exists()
    for table, is_expired in (
        (worklist, worklist.c.last_day < date.fromtimestamp(cutoff)),
        (worklist_decisions, worklist_decisions.c.at < cutoff),
        (scanner_measurements, (measured.received_at < now - _UNCLAIMED_DAYS * DAY_SECONDS) & ~has_exam),
    ):
        with database.read() as connection:
            expired = connection.scalars(select(table.c.id).where(is_expired)).all()
        for batch in batches(expired):
            with database.write() as connection:
                connection.execute(delete(table).where(table.c.id.in_(batch), is_expired))
