"""Whether a learned score may enter a clinical report."""

from liverd.models.bundle import Validation


def is_clinical(validation: Validation) -> bool:
    """Only a model that beat its index or baseline on real patients is. Any other is research."""
    auc, baseline = validation.metrics.get("auc"), validation.metrics.get("baseline_auc")
    return bool(validation.real_patients and auc and baseline and auc.value > baseline.value)
