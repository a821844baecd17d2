"""A patient's lab results, laid out beside an exam."""

from typing import Any

from sqlalchemy import Connection, Row

from liverd.config.settings import Settings
from liverd.daemon.labs.exam_scores import identity_doubt
from liverd.daemon.labs.loading import find_patients
from liverd.daemon.labs.sentences import shown_value
from liverd.daemon.labs.views import patient_history
from liverd.models.labs.analytes import ANALYTES
from liverd.models.labs.results import NAMES

_DAYS_SHOWN = 8
_FIRST = ("alt_u_l", "ast_u_l", "ggt_u_l", "platelets_1e9_l")


def lab_history(connection: Connection, settings: Settings, exam: Row) -> dict[str, Any] | None:
    """None without lab data, and only `doubt` where it may be someone else's, by the rule that reports follow."""
    patients = find_patients(connection, settings, exam.patient_id, exam.issuer)
    if patients and (doubt := identity_doubt(connection, exam, patients)):
        return {"doubt": doubt}
    history = patient_history(connection, settings, exam.patient_id, exam.issuer)
    if not history or not history.get("results"):
        return None
    all_days = sorted({result["day"] for result in history["results"]}, reverse=True)
    days = all_days[:_DAYS_SHOWN]
    by_analyte: dict[str, dict[str, list[dict[str, Any]]]] = {name: {} for name in (*_FIRST, *ANALYTES)}
    for result in history["results"]:
        if result["day"] in days:
            by_analyte[result["analyte"]].setdefault(result["day"], []).append(result)
    scores = [
        details | {"name": NAMES[key], "value": _shown(key, history["scores"][key])}
        for key, details in history["details"].items()
    ]
    return {
        "doubt": None,
        "as_of": history["as_of"],
        "scores": scores,
        "withheld": {NAMES[key]: reason for key, reason in history["reasons"].items()},
        "days": days,
        "earlier_days": len(all_days) - len(days),
        "rows": {ANALYTES[name].label: by_day for name, by_day in by_analyte.items() if by_day},
    }


def _shown(key: str, value: float) -> str:
    return f"margin {shown_value(key, value)}" if key == "granulation_margin" else shown_value(key, value)
