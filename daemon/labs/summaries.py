"""One patient's values and scores as plain data, the same for a table, an HL7 file and the daemon's store."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection

from liverd.config.settings import Settings
from liverd.daemon.labs.active_models import active_models
from liverd.daemon.labs.entries import CORRECTED, FINAL, PRELIMINARY, Observation
from liverd.daemon.labs.forecasts import stored_forecast
from liverd.daemon.labs.loading import find_patients
from liverd.daemon.labs.panels import Panel, Scores, panel_of, score_all
from liverd.daemon.labs.patients import Patient
from liverd.daemon.labs.sentences import amount, score_sentence
from liverd.models.labs.analytes import ANALYTES
from liverd.models.labs.results import Score
from liverd.models.labs.scoring import score_values

Summary = dict[str, Any]
_STATUSES = {PRELIMINARY: "preliminary", FINAL: "final", CORRECTED: "corrected"}


def summary(patient_id: str, values: Mapping[str, float], scores: Scores, left_out: Mapping[str, str]) -> Summary:
    return {
        "patient_id": patient_id,
        "values": values,
        "scores": score_values(scores),
        "reasons": {key: score.reason for key, score in scores.items() if score.value is None},
        "left_out": left_out,
        "details": {key: _details(score) for key, score in scores.items() if score.value is not None},
    }


def _details(score: Score) -> dict[str, Any]:
    details: dict[str, Any] = {"band": score.band, "words": score.words, "clinical": score.clinical}
    if score.note:
        details["note"] = score.note
    if score.model:
        details |= {"model": score.model, "drivers": dict(score.drivers)}
    return details


def patient_summary(patient: Patient, panel: Panel, scores: Scores) -> Summary:
    used = {name: panel.used[name] for name in ANALYTES if name in panel.used}
    values = {name: found.value for name, found in used.items() if found.value is not None}
    return summary(patient.identity[0], values, scores, panel.left_out) | {
        "issuer": patient.identity[1],
        "as_of": panel.day and str(panel.day),
        "age_y": panel.age,
        "sex": panel.sex or None,
        "dates": {name: str(found.day) for name, found in used.items()},
        "diagnoses": sorted(panel.used.keys() - used.keys()),
    }


def stored_summary(connection: Connection, settings: Settings, patient_id: str, issuer: str | None) -> Summary | None:
    patients = find_patients(connection, settings, patient_id, issuer)
    if not patients:
        return None
    if len(patients) > 1:
        issuers = ", ".join(sorted(patient.identity[1] or "(none)" for patient in patients))
        return {"problem": f"The laboratory knows this patient id under several issuers: {issuers}."}
    patient, panel = patients[0], panel_of(patients[0], settings.labs)
    scores = score_all([panel], active_models(connection, settings), settings.labs)[0]
    found = patient_summary(patient, panel, scores) | {
        "sentences": {key: score_sentence(score, panel) for key, score in scores.items() if score.value is not None},
        "merged_ids": sorted({name for name, _ in patient.identities} - {patient.identity[0]}),
        "results": [_result(result) for result in reversed(patient.results)],
    }
    if forecast := stored_forecast(connection, patient, unless_outdated=True):
        add_forecast(found, forecast)
    return found


def add_forecast(found: Summary, forecast: Mapping[str, Any]) -> None:
    key = "forecast_probability"
    found["scores"][key] = forecast.get("value")
    if "value" in forecast:
        drivers = {driver["input"]: driver["effect"] for driver in forecast.get("drivers", ())}
        found["details"][key] = {
            "band": None,
            "words": None,
            "clinical": forecast["clinical"],
            "model": forecast["model"],
            "drivers": drivers,
        }
    else:
        found["reasons"][key] = forecast["reason"]


def _result(result: Observation) -> dict[str, Any]:
    analyte = ANALYTES[result.analyte]
    return {
        "day": str(result.day),
        "analyte": analyte.name,
        "label": analyte.label,
        "value": result.value,
        "unit": analyte.unit,
        "text": f"not used: {result.problem}" if result.value is None else amount(analyte.name, result.value),
        "status": _STATUSES[result.status],
    }
