"""`liverd labs score`: HL7 files and tables, scored by the daemon's own rules without storing anything."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from liverd.config.settings import Settings
from liverd.daemon.hl7.framing import is_hl7_file
from liverd.daemon.hl7.reading import Reader
from liverd.daemon.labs.active_models import active_paths
from liverd.daemon.labs.entries import Subject
from liverd.daemon.labs.hl7_files import Tally, expanded
from liverd.daemon.labs.intake import digest_of
from liverd.daemon.labs.loading import batches
from liverd.daemon.labs.panels import panel_of, score_all
from liverd.daemon.labs.patients import assemble
from liverd.daemon.labs.summaries import Summary, patient_summary, summary
from liverd.daemon.labs.table_input import PanelTable, read_panels
from liverd.daemon.store.database import SQLITE_FILE, open_database
from liverd.models.bundle import read_bundle
from liverd.models.errors import InputError
from liverd.models.labs.analytes import ANALYTES
from liverd.models.labs.scoring import KINDS, Model, load_models, score_panels

_ROWS = 2000


def chosen_models(site: Settings | None, bundles: Sequence[Path]) -> dict[str, Model]:
    """The given bundles, then those that the site has promoted, then the shipped ones."""
    models = load_models()
    names_state = site and site.model_fields_set & {"state_dir", "database_url"}
    if site and names_state and (site.database_url or _has_database(site.state_dir)):
        with closing(open_database(site, create=False)) as database, database.read() as connection:
            models |= load_models(active_paths(connection, site))
    for path in bundles:
        if (kind := read_bundle(path).manifest.kind) not in KINDS:
            raise InputError(f"{path} holds a model of kind {kind}. --model takes one of: {', '.join(KINDS)}.")
        models |= load_models({kind: path})
    return models


def _has_database(state_dir: Path) -> bool:
    try:
        return (state_dir / SQLITE_FILE).exists()
    except OSError as error:
        raise InputError(f"Can't see which models are promoted in {state_dir}: {error.strerror}.") from error


def score_files(
    settings: Settings, paths: Sequence[Path], models: Mapping[str, Model], warn: Callable[[str], None]
) -> Iterator[Summary]:
    """All the HL7 files are one feed, so a correction in one applies to a result in another."""
    is_hl7 = {path: is_hl7_file(path) for path in expanded(paths)}
    tables = [_table(path) for path, flag in is_hl7.items() if not flag]
    for warning in (warning for table in tables for warning in table.warnings):
        warn(warning)
    patients = assemble(_subjects(settings, [path for path, flag in is_hl7.items() if flag], warn))
    if not patients and not tables:
        raise InputError("No message names a patient who could be scored.")
    for batch in batches(patients, _ROWS):
        panels = [panel_of(patient, settings.labs) for patient in batch]
        yield from map(patient_summary, batch, panels, score_all(panels, models, settings.labs))
    for table in tables:
        yield from _table_summaries(table, settings, models)


def _table(path: Path) -> PanelTable:
    if path.suffix.lower() == ".hl7":
        raise InputError(f"{path} holds no HL7 message: no line begins with MSH and its delimiters.")
    return read_panels(path)


def _subjects(settings: Settings, paths: Sequence[Path], warn: Callable[[str], None]) -> list[Subject]:
    reader, tally, now = Reader(settings), Tally(), time.time()
    subjects: list[Subject] = []
    seen: set[bytes] = set()
    for path in paths:
        for place, message, _ in tally.messages(path, settings):
            if (digest := digest_of(message)) not in seen:
                seen.add(digest)
                tally.add(place, reading := reader.read(message, now))
                subjects += reading.subjects
    for line in tally.lines():
        warn(line)
    return subjects


def _table_summaries(table: PanelTable, settings: Settings, models: Mapping[str, Model]) -> Iterator[Summary]:
    names = [name for name in table.columns if name in ANALYTES]
    for start in range(0, len(table.patient_ids), _ROWS):
        columns = {name: column[start : start + _ROWS] for name, column in table.columns.items()}
        rows = np.column_stack([columns[name] for name in names]).tolist()
        scored = score_panels(columns, models, settings.labs.ast_upper_limit)
        for index, (row, scores) in enumerate(zip(rows, scored, strict=True), start):
            values = {name: value for name, value in zip(names, row, strict=True) if value == value}
            yield summary(table.patient_ids[index], values, scores, table.refused.get(index, {}))
