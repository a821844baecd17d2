"""How the report reader does on the invented, model-labelled reports in tests/site/reports."""

import argparse
from collections import Counter
from pathlib import Path

from liverd.daemon.labels.wording import load_phrases, read_report
from liverd.models.ultrasound.results import GRADES

CORPORA = Path(__file__).resolve().parents[1] / "tests" / "site" / "reports"


def cases(name: str) -> list[tuple[str, str]]:
    lines = (CORPORA / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    pairs = (line.split(" | ", 1) for line in lines if not line.startswith("#"))
    return [(expected, text.replace("\\n", "\n")) for expected, text in pairs]


def outcome(text: str) -> str:
    reading = read_report(text, load_phrases())
    return "review" if reading.doubt else "nothing" if reading.grade is None else GRADES[reading.grade]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="print each report whose outcome differs")
    show = parser.parse_args().show
    for path in sorted(CORPORA.glob("*.txt")):
        counts: Counter[str] = Counter()
        for expected, text in cases(path.stem):
            found = outcome(text)
            counts["reports"] += 1
            counts["with a clear grade"] += expected in GRADES
            counts["right labels"] += found == expected and found in GRADES
            counts["wrong labels"] += found != expected and found in GRADES
            if show and found != expected:
                print(f"  {expected} read as {found}: {text!r} ({read_report(text, load_phrases()).doubt})")
        print(f"{path.stem}: {', '.join(f'{count} {name}' for name, count in counts.items())}")


if __name__ == "__main__":
    main()
