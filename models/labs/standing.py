"""Whether a learned score may enter a clinical report."""

from collections.abc import Mapping

import numpy as np

from liverd.models import evaluation
from liverd.models.bundle import Estimate, Validation


def is_clinical(validation: Validation) -> bool:
    """Only a model that beat its index or baseline on real patients, by more than chance, is. Any other is research."""
    auc, baseline, gain = (validation.metrics.get(name) for name in ("auc", "baseline_auc", "auc_gain"))
    if not (validation.real_patients and auc and baseline):
        return False
    return auc.value > baseline.value and auc.low > 0.5 and (gain is None or gain.low > 0)


def against_strongest(
    positive: np.ndarray, scores: np.ndarray, baselines: Mapping[str, np.ndarray], patients: np.ndarray
) -> tuple[str, np.ndarray, dict[str, Estimate]]:
    """The best baseline that half the rows have, those rows, and the figures that `is_clinical` reads, on them."""
    known = {name: ~np.isnan(values) for name, values in baselines.items()}
    areas = {
        name: evaluation.auc_value(positive[rows], baselines[name][rows])
        for name, rows in known.items()
        if rows.mean() >= 0.5 and 0 < positive[rows].mean() < 1
    }
    name = max(areas, key=lambda name: areas[name], default="chance")
    rows = known.get(name, np.ones(len(scores), dtype=bool))
    truth, baseline, groups = positive[rows], baselines.get(name, np.zeros(len(scores)))[rows], patients[rows]
    metrics = {
        "auc": evaluation.auc(truth, scores[rows], groups),
        "baseline_auc": evaluation.auc(truth, baseline, groups),
        "auc_gain": evaluation.auc_difference(truth, scores[rows], baseline, groups),
    }
    return name, rows, metrics


def standing_sentence(validation: Validation, baseline: str) -> str:
    auc, other, gain = (validation.metrics[name] for name in ("auc", "baseline_auc", "auc_gain"))
    verdict = "**Clinical**: it may enter reports." if is_clinical(validation) else "**Research**: it enters no report."
    people = "real" if validation.real_patients else "simulated"
    return (
        f"{verdict} On {validation.patients:,} {people} patients its AUC is {auc}. "
        f"The baseline, {baseline}, has {other}, and the difference is {gain}."
    )
