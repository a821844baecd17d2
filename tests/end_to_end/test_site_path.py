"""The path in docs/guides/validator.md, on a simulated site."""

import json
import re

from liverd.daemon.formats.tables import write_table
from liverd.daemon.simulation.studies import simulated_cohort, simulated_exam
from liverd.daemon.store.tables.core import exams
from liverd.models.ultrasound.results import GRADES, grade_of_fat_percent
from tests.support.daemon import ThreadDaemon
from tests.support.orthanc import Orthanc
from tests.support.pacs import text_of

MIXED = ["liver_kidney", "spleen", "liver"]
NORMAL = ["The liver is of normal echotexture, no IHBRD.", "Normal liver echogenicity. No hepatic steatosis."]
UNGRADED = ["Hepatic steatosis.", "Echogenic liver, most commonly due to steatosis.", "Fatty liver, thickened caecum."]


def report(number, exam):
    """Only one fatty liver in four is given its grade."""
    grade = grade_of_fat_percent(exam.fat_percent)
    said = [*UNGRADED, f"Sonogram showed {GRADES[grade]} fatty change of the liver."][number % 4] if grade else None
    text = f"INDICATION: Suspected fatty liver.\nIMPRESSION: {said or NORMAL[number % 2]}"
    return exam.datasets[0].AccessionNumber, "2025-01-15 12:00", text


def patients(count, scanner, prefix, **attributes):
    return list(
        simulated_cohort(count, 5, grades=(0, 2, 0, 3, 1), prefix=prefix, scanner=scanner, views=MIXED, **attributes)
    )


def test_from_a_sites_archive_to_a_new_exam_graded_by_its_own_model(tmp_path):
    past = patients(15, "coarse", "SITE0") + patients(15, "convex", "SITE1")
    later = patients(5, "coarse", "SITE2", StudyDate="20250220")
    write_table(tmp_path / "reports.csv", ("accession", "written_at", "text"), map(report, range(35), past + later))
    daemon, bundle = ThreadDaemon(tmp_path / "liverd"), tmp_path / "bundle"

    def next_command():
        return json.loads(daemon.run("status", "--json").stdout)["progress"]["command"]

    def pull(first, last):
        daemon.run("pull", "--since", first, "--until", last, "--method", "move", "--pause", 0)
        return daemon.results()

    with Orthanc(tmp_path / "orthanc", DicomModalities={"liverd": ["LIVERD", "127.0.0.1", daemon.port]}) as orthanc:
        for image in (image for exam in past + later for image in exam.datasets):
            orthanc.store(image)
        daemon.configure(destination=[{"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": orthanc.port}])
        with daemon:
            assert [result.status for result in pull("2025-01-01", "2025-01-31")] == ["not_assessed"] * 30
            assert "35 with a label" in daemon.run("labels", "import-reports", tmp_path / "reports.csv").stdout
            assert next_command().startswith("liverd train ultrasound")
            trained = daemon.run("train", "ultrasound", "--out", bundle).stdout
            assert "started from the bundled model" in trained and trained.count(". Graded.") == 2
            assert daemon.run("models", "promote", bundle, check=False).returncode == 1
            daemon.run("models", "promote", bundle, "--allow-simulated")

            pull("2025-02-01", "2025-02-28")
            assert next_command().startswith("liverd validate --since")
            assert "  auc: " in daemon.run("validate", "--since", "2025-02-01", "--out", tmp_path / "validation").stdout
            assert not orthanc.instances(Modality="SR")
            shown = re.findall(
                r"Exam (\d+)", (tmp_path / "validation" / "validation.html").read_text().split("Worst misses")[1]
            )
            assert {exam.id for exam in daemon.rows(exams.select()) if exam.grade_visible_at} == set(map(int, shown))

            daemon.send(simulated_exam("NEWCOMER", 80, 9, scanner="coarse", views=[*MIXED, "kidney", "bladder"]))
            daemon.send(
                simulated_exam(
                    "RENAL", 80, 9, scanner="coarse", views=["kidney", "bladder"], StudyDescription="US RENAL"
                )
            )
            graded, renal = daemon.results()[-2:]
        found = orthanc.instances(Modality="SR")
    assert (graded.status, graded.prediction_set, renal.status) == ("assessed", "steatosis", "not_assessed")
    assert [report.PatientID for report in found] == ["NEWCOMER"] * 2
    assert graded.model_id in " ".join(map(text_of, found))
    page = (tmp_path / "validation" / "validation.html").read_text()
    assert (
        "Radiologist&#39;s report" in page and "SITE2" not in page and later[0].datasets[0].AccessionNumber not in page
    )
    assert not [path for path in bundle.iterdir() if b"SITE0" in path.read_bytes()]
