"""Scores the forecast. Numpy only, and a pure function, so any executor can run it."""

from collections.abc import Sequence
from pathlib import Path

from liverd.models.labs.forecast.history import History
from liverd.models.labs.results import Score

KEY = "forecast_probability"


def score_forecasts(bundle_path: Path, histories: Sequence[History]) -> list[Score]:
    """For each patient, the probability of fatty liver twelve months after their latest measurement."""
    raise NotImplementedError
