"""Summaries as a person reads them, and as a table."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from liverd.daemon.labs.sentences import amount, shown_value
from liverd.daemon.labs.summaries import Summary
from liverd.daemon.tabular import write_table
from liverd.daemon.terminal import printable
from liverd.models.labs.analytes import ANALYTES
from liverd.models.labs.panels import input_words, listed
from liverd.models.labs.results import NAMES

_NAME_WIDTH = max(map(len, NAMES.values())) + 2
_BELOW = " " * (_NAME_WIDTH + 13)
_MOST_VALUES = 12


def summary_text(found: Summary) -> str:
    return "\n".join(map(printable, _summary_lines(found))) + "\n"


def _summary_lines(found: Summary) -> Iterator[str]:
    about: list[Any] = [
        found["patient_id"] + (f" ({found['issuer']})" if found.get("issuer") else ""),
        {"F": "female", "M": "male"}.get(found.get("sex") or ""),
        found.get("age_y") is not None and f"age {found['age_y']:g}",
        found.get("as_of") and f"as of {found['as_of']}",
        found.get("merged_ids") and f"merged with {listed(found['merged_ids'])}",
        found.get("diagnoses") and f"recorded: {listed(found['diagnoses'])}",
    ]
    yield ", ".join(filter(None, about))
    if len(values := found["values"]) > _MOST_VALUES:
        yield f"  {len(values)} values"
    else:
        shown = ", ".join(f"{ANALYTES[name].label} {amount(name, value)}" for name, value in values.items())
        yield f"  {shown or 'No usable values'}"
    yield from (f"  {sentence}" for sentence in found["left_out"].values())
    for key, name in NAMES.items():
        if key in found["details"]:
            yield from _score_lines(key, found["scores"][key], found["details"][key])
        elif key in found["reasons"]:
            yield f"  {name:<{_NAME_WIDTH}}{'-':>9}  {found['reasons'][key]}"


def _score_lines(key: str, value: float, details: dict[str, Any]) -> Iterator[str]:
    words = (details["words"] or "") + ("" if details["clinical"] else " [research]")
    yield f"  {NAMES[key]:<{_NAME_WIDTH}}{shown_value(key, value):>9}  {words.strip()}"
    moved = [
        f"{verb} by {listed(names)}."
        for verb, sign in (("Raised", 1), ("Lowered", -1))
        if (names := [input_words(name) for name, effect in details.get("drivers", {}).items() if effect * sign > 0])
    ]
    if moved and key.endswith("probability"):
        yield _BELOW + " ".join(moved)
    if "note" in details:
        yield _BELOW + details["note"]


def results_text(found: Summary) -> str:
    rows = (
        f"  {row['day']}  {row['label']:<24}{row['text']}" + ("" if row["status"] == "final" else f" ({row['status']})")
        for row in found["results"]
    )
    return "\n".join(["Results, newest first", *map(printable, rows)])


def write_scores(path: Path, summaries: Iterable[Summary]) -> int:
    rows = [
        {"patient_id": found["patient_id"], "issuer": found.get("issuer"), "as_of": found.get("as_of")}
        | {key: " or ".join(value) if isinstance(value, list) else value for key, value in found["scores"].items()}
        | {"research": " ".join(key for key, details in found["details"].items() if not details["clinical"])}
        | {
            "reasons": " ".join(
                [*found["left_out"].values(), *(f"{key}: {why}" for key, why in found["reasons"].items())]
            )
        }
        for found in summaries
    ]
    write_table(path, list(dict.fromkeys(name for row in rows for name in row)), rows)
    return len(rows)
