"""Fatty liver twelve months ahead, from a patient's past visits. `scoring.score_forecasts` is the way in."""
