"""`liverd labs score`: HL7 files and tables, scored by the daemon's own rules without storing anything."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from liverd.config.settings import Settings
from liverd.daemon.hl7.framing import NOT_HL7, is_hl7_file
from liverd.daemon.hl7.reading import Reader
from liverd.daemon.labs.entries import Subject
from liverd.daemon.labs.forecasts import history_of
from liverd.daemon.labs.hl7_files import Tally, expanded
from liverd.daemon.labs.intake import digest_of
from liverd.daemon.labs.panels import panel_of, score_all
from liverd.daemon.labs.patients import assemble
from liverd.daemon.labs.summaries import Summary, add_forecast, patient_summary, summary
from liverd.daemon.labs.table_input import PanelTable, read_panels
from liverd.daemon.registry.active import active_bundle, shipped_folder
from liverd.daemon.store.batching import batches
from liverd.daemon.store.database import SQLITE_FILE, open_database
from liverd.models.bundle import read_bundle
from liverd.models.errors import InputError
from liverd.models.labs.analytes import ANALYTES
from liverd.models.labs.forecast.scoring import score_forecasts
from liverd.models.labs.scoring import KINDS, Model, load_models, score_panels

_KINDS = (*KINDS, "forecast")
_ROWS = 2000


def chosen_bundles(settings: Settings, given: Sequence[Path], warn: Callable[[str], None]) -> dict[str, Path | None]:
    """By kind: the given bundle, else the one that the site has promoted, else the shipped one."""
    bundles = {kind: shipped_folder(kind) for kind in _KINDS}
    if settings.model_fields_set & {"state_dir", "database_url"}:
        if settings.database_url or os.access(settings.state_dir / SQLITE_FILE, os.R_OK):
            with closing(open_database(settings, create=False)) as database, database.read() as connection:
                bundles = {kind: active_bundle(connection, settings.state_dir, kind) for kind in _KINDS}
        else:
            warn(f"No database can be read in {settings.state_dir}, so the shipped models are used.")
    for path in given:
        if (kind := read_bundle(path).manifest.kind) not in _KINDS:
            raise InputError(f"{path} holds a model of kind {kind}. --model takes one of: {', '.join(_KINDS)}.")
        bundles[kind] = path
    return bundles


def score_files(
    settings: Settings, paths: Sequence[Path], bundles: Mapping[str, Path | None], warn: Callable[[str], None]
) -> Iterator[Summary]:
    """All the HL7 files are one feed, so a correction in one applies to a result in another."""
    is_hl7 = {path: is_hl7_file(path) for path in expanded(paths)}
    tables = [_table(path) for path, flag in is_hl7.items() if not flag]
    for warning in (warning for table in tables for warning in table.warnings):
        warn(warning)
    tally, models = Tally(), load_models(bundles)
    patients = assemble(_subjects(settings, [path for path, flag in is_hl7.items() if flag], tally))
    if not patients and not tables:
        raise InputError("\n".join(["There is no patient to score.", *tally.lines()]))
    for line in tally.lines():
        warn(line)
    for batch in batches(patients, _ROWS):
        panels = [panel_of(patient, settings.labs) for patient in batch]
        summaries = list(map(patient_summary, batch, panels, score_all(panels, models, settings.labs)))
        if bundle := bundles.get("forecast"):
            for found, score in zip(
                summaries, score_forecasts(bundle, [history_of(patient, {}) for patient in batch]), strict=True
            ):
                add_forecast(found, score.as_json())
        yield from summaries
    for table in tables:
        for found in _table_summaries(table, settings, models):
            if bundles.get("forecast"):
                add_forecast(found, {"reason": "The forecast needs dated visits, which only HL7 input gives."})
            yield found


def _table(path: Path) -> PanelTable:
    if path.suffix.lower() == ".hl7":
        raise InputError(f"{path} {NOT_HL7}")
    return read_panels(path)


def _subjects(settings: Settings, paths: Sequence[Path], tally: Tally) -> list[Subject]:
    reader, now = Reader(settings), time.time()
    subjects: list[Subject] = []
    seen: set[bytes] = set()
    for path in paths:
        for place, message, _ in tally.messages(path, settings):
            if (digest := digest_of(message)) not in seen:
                seen.add(digest)
                tally.add(place, reading := reader.read(message, now))
                subjects += reading.subjects
    return subjects


def _table_summaries(table: PanelTable, settings: Settings, models: Mapping[str, Model]) -> Iterator[Summary]:
    names = [name for name in table.columns if name in ANALYTES]
    for start in range(0, len(table.patient_ids), _ROWS):
        columns = {name: column[start : start + _ROWS] for name, column in table.columns.items()}
        rows = np.column_stack([columns[name] for name in names]).tolist()
        scored = score_panels(columns, models, settings.labs.ast_upper_limit)
        for index, (row, scores) in enumerate(zip(rows, scored, strict=True), start):
            values = {name: value for name, value in zip(names, row, strict=True) if value == value}
            # With neither an id nor a value it is no patient, but a row of units or a remark.
            if values or table.patient_ids[index] != f"line {table.table.lines[index]}":
                yield summary(table.patient_ids[index], values, scores, table.refused.get(index, {}))
