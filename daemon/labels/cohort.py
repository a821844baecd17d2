"""How far each scanner is from having enough labels to train on."""

from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import Connection, bindparam, exists, func, select

from liverd.daemon.base.batching import batches
from liverd.daemon.formats.dicom.scanners import scanner_model
from liverd.daemon.labels import ledger
from liverd.daemon.store.tables.core import exams, results
from liverd.daemon.store.tables.labels import exam_labels
from liverd.models.labels.grades import GradeRange
from liverd.models.ultrasound.results import GRADES, TASKS, Reason

# Calibrating a class at alpha 0.1 takes 9.
PATIENTS_PER_CLASS = 10
# Counting stops here, which keeps it quick. No minimum that it serves is higher.
_MOST_COUNTED = 1000
# A scanner with no labels is listed while it has one of the latest exams.
_RECENT_EXAMS = 2000

_labels = exam_labels.c
_has_no_liver = exists().where(
    results.c.exam_id == exams.c.id,
    # The expression keeps the planner on the exam's own few results.
    func.coalesce(results.c.current, False),
    results.c.reason != Reason.UNFAMILIAR_SCANNER.value,
)
_patients = (
    select(exams.c.patient_id, exams.c.issuer)
    .where(~_has_no_liver, exams.c.withdrawn.is_(None))
    .distinct()
    .limit(_MOST_COUNTED)
)
_stored_patients = _patients.join(exam_labels, _labels.exam_id == exams.c.id).where(
    _labels.scanner == bindparam("scanner"),
    _labels.independent,
    _labels.exam_id.not_in(bindparam("stale", expanding=True)),
)
_SIDES = {"normal": (_labels.grade == 0) & _labels.up_to.is_(None), "steatosis": _labels.grade > 0}


def cohort_counts(connection: Connection) -> list[dict[str, Any]]:
    """For each scanner: `labelled` exams by label, how many are `swayed`, and by class `patients` and `needed`.

    Only independent labels on exams with a usable liver view count as patients. Machines of one make and model share
    what is needed, because a model is validated on them together.
    """
    groups = (_labels.grade, _labels.up_to, _labels.scanner, _labels.independent)
    query = select(*groups, func.count()).where(_labels.grade.is_not(None)).group_by(*groups)
    counts = Counter({tuple(row[:4]): row[4] for row in connection.execute(query)})

    withdrawn = set(connection.scalars(select(exams.c.id).where(exams.c.withdrawn.is_not(None))))
    unbound = {key: standing for key, standing in ledger.unbound_standings(connection).items() if key not in withdrawn}
    for batch in batches([*unbound, *withdrawn]):
        counts.subtract(map(tuple, connection.execute(select(*groups).where(_labels.exam_id.in_(batch)))))
    fresh = defaultdict(list)
    for exam_id, standing in unbound.items():
        if standing.outcome and (label := standing.outcome.label):
            counts[label.grade, label.up_to, standing.scanner, label.independent] += 1
            if label.independent and len(classes := label.grades.classes(2)) == 1:
                fresh[standing.scanner, TASKS[2][classes[0]]].append(exam_id)

    def patients(scanner: str, side: str) -> int:
        stale = list(unbound)[:_MOST_COUNTED]
        found = set(connection.execute(_stored_patients.where(_SIDES[side]), {"scanner": scanner, "stale": stale}))
        for batch in batches(fresh[scanner, side]):
            found.update(connection.execute(_patients.where(exams.c.id.in_(batch))))
        return len(found)

    recent = select(exams.c.scanner).order_by(exams.c.id.desc()).limit(_RECENT_EXAMS).subquery()
    scanners = {key[2] for key in counts} | set(connection.scalars(select(recent.c.scanner).distinct()))
    rows: dict[str, dict[str, Any]] = {
        scanner: {"scanner": scanner, "labelled": dict.fromkeys(GRADES, 0), "swayed": 0} for scanner in sorted(scanners)
    }
    for (grade, up_to, scanner, independent), count in (+counts).items():
        labelled, name = rows[scanner]["labelled"], GradeRange.of(grade, up_to).name
        labelled[name] = labelled.get(name, 0) + count
        rows[scanner]["swayed"] += 0 if independent else count
    of_model: dict[str, Counter[str]] = defaultdict(Counter)
    for scanner, row in rows.items():
        row["patients"] = {side: patients(scanner, side) if any(row["labelled"].values()) else 0 for side in _SIDES}
        of_model[scanner_model(scanner)].update(row["patients"])
    for scanner, row in rows.items():
        row["needed"] = {side: max(0, PATIENTS_PER_CLASS - of_model[scanner_model(scanner)][side]) for side in _SIDES}
    return list(rows.values())
