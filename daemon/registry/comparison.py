"""Models' validations side by side."""

from collections.abc import Sequence

from liverd.models.bundle import Bundle

_WORDS = {"auc": "AUC", "mae": "MAE", "ece": "ECE"}


def metric_title(name: str) -> str:
    title = " ".join(_WORDS.get(word, word) for word in name.split("_"))
    return title[:1].upper() + title[1:]


def comparison(bundles: Sequence[Bundle]) -> list[tuple[str, ...]]:
    """Rows of a title and one cell for each model. A figure has its 95% interval in brackets."""
    validations = [bundle.manifest.validation for bundle in bundles]
    names = dict.fromkeys(name for validation in validations for name in validation.metrics)
    return [
        ("Model", *(bundle.id for bundle in bundles)),
        ("Created", *(bundle.created[:10] for bundle in bundles)),
        ("Trained on", *(bundle.manifest.trained_on for bundle in bundles)),
        ("Validation", *(validation.method for validation in validations)),
        ("Patients", *(f"{each.patients:,} {'real' if each.real_patients else 'simulated'}" for each in validations)),
        *((metric_title(name), *(str(each.metrics.get(name, "-")) for each in validations)) for name in names),
    ]
