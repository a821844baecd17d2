"""One self-contained HTML page that sets a bundle's results against reference labels."""

import base64
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from liverd.daemon.offline.validation import figures, plots
from liverd.daemon.offline.validation.cases import ValidationCase, patient_count, split_cases, trained_on_people
from liverd.daemon.offline.validation.figures import Outcomes, Share
from liverd.models.bundle import Bundle, Estimate
from liverd.models.sentences import counted, listed
from liverd.models.ultrasound import wording

WORST_MISSES = 12
FEW_PATIENTS = 30
SEXES = {"F": "Female", "M": "Male", "O": "Other"}


@dataclass(frozen=True)
class ValidationSummary:
    """All that the validation report says of one group of cases."""

    name: str
    exams: int
    patients: int
    shares: dict[str, Share]
    measures: dict[str, Estimate]


def write_validation_report(
    path: Path,
    cases: Sequence[ValidationCase],
    bundle: Bundle,
    label_problems: Sequence[str],
    scope: str = "a folder of studies",
    names_patients: bool = True,
    note_shown: Callable[[list[ValidationCase]], None] = lambda _cases: None,
) -> dict[str, Estimate]:
    """Return the headline figures: those that exist for unseen patients with independent labels, so perhaps none.

    `note_shown` is first told of the cases whose own grade the report shows.
    """
    classes, cohorts = list(bundle.manifest.settings["classes"]), split_cases(cases)
    unseen = _analysis(cohorts.unseen, classes)
    trained_on, known = _analysis(cohorts.trained_on, classes), trained_on_people(cases)
    note_shown([miss[0] for analysis in (unseen, trained_on) if analysis for miss in analysis["misses"]])
    page = _templates().get_template("report.html")
    html = page.render(
        bundle=bundle,
        classes=classes,
        target=1 - bundle.manifest.settings["alpha"],
        written=datetime.now().astimezone(),
        cases=cases,
        cohorts=cohorts,
        unseen=unseen,
        trained_on=trained_on,
        flagged=[case for case in cases if case.person in known],
        refusals=_refusals(cases),
        by_scanner={name: _refusals(members) for name, members in _grouped(cases, _scanner).items()},
        fat_scale=next((case.grading.fat.scale for case in cases if case.grading.fat), None),
        label_problems=label_problems,
        scope=scope,
        names_patients=names_patients,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(html, encoding="utf-8", errors="replace")
    if not unseen:
        return {}
    summary: ValidationSummary = unseen["all"]
    return summary.measures | {name: share.estimate for name, share in summary.shares.items() if share.estimate}


def _analysis(cases: Sequence[ValidationCase], classes: Sequence[str]) -> dict[str, Any] | None:
    if not cases:
        return None
    outcomes = Outcomes(cases, classes)
    summary = _summary("All", outcomes)

    def subgroups(key: Callable[[ValidationCase], str]) -> list[ValidationSummary]:
        return [_summary(name, Outcomes(members, classes)) for name, members in _grouped(cases, key).items()]

    def reference(case: ValidationCase) -> str:
        """In words. A label that names one class has that class's."""
        allowed = case.reference_classes(len(classes))
        if case.label and len(allowed) > 1:
            return f"{case.label.grades.words.lower()}, loosely graded"
        return wording.CLASS_WORDS[classes[allowed[0]]]

    def miss(case: ValidationCase) -> tuple[ValidationCase, str, float, bytes | None]:
        belief = sum(
            (case.grading.probabilities or {})[classes[level]] for level in case.reference_classes(len(classes))
        )
        return case, reference(case), belief, case.thumbnail()

    by_class = {group.name: group for group in subgroups(reference)}
    return {
        "all": summary,
        "by_class": {name: by_class.pop(wording.CLASS_WORDS[name], None) for name in classes},
        "loose": list(by_class.values()),
        "by_reference": subgroups(lambda case: case.label.reference.words if case.label else ""),
        "by_scanner": subgroups(_scanner),
        "by_sex": subgroups(lambda case: SEXES.get((case.sex or "").strip().upper()[:1], "Not recorded")),
        "confusion": figures.confusion(outcomes),
        "set_sizes": figures.set_sizes(outcomes),
        "roc": plots.roc_plot(outcomes, summary.measures),
        "calibration": plots.calibration_plot(outcomes),
        "bland_altman": plots.bland_altman_plot(outcomes, summary.measures),
        "misses": [miss(case) for case in figures.worst_misses(outcomes, WORST_MISSES)],
    }


def _summary(name: str, outcomes: Outcomes) -> ValidationSummary:
    cases = outcomes.cases
    return ValidationSummary(
        name, len(cases), patient_count(cases), figures.shares(outcomes), figures.measures(outcomes)
    )


def _refusals(cases: Sequence[ValidationCase]) -> dict[str, Share]:
    reasons = [None if case.graded else wording.reason_of(case.grading) for case in cases]
    patients = [case.person for case in cases]
    return {
        reason: figures.share([found == reason for found in reasons], patients)
        for reason in wording.REASON_WORDS
        if reason in reasons
    }


def _scanner(case: ValidationCase) -> str:
    return case.scanner or "Not recorded"


def _grouped(cases: Sequence[ValidationCase], key: Callable[[ValidationCase], str]) -> dict[str, list[ValidationCase]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return dict(sorted(groups.items()))


def _percent(share: float) -> str:
    """A share that is not quite none or all does not read as either."""
    return wording.percent(share) if 0 < share < 1 else f"{share:.0%}"


def _templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.filters |= {
        "percent": _percent,
        "patients": patient_count,
        "data_url": lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}",
    }
    templates.globals |= {
        "wording": wording,
        "counted": counted,
        "listed": listed,
        "few": FEW_PATIENTS,
        "fewest": figures.FEWEST_TO_RESAMPLE,
    }
    return templates
