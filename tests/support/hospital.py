"""A simple model of a hospital that makes and mends mistakes, and of what its PACS and record system then hold."""

import json
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from itertools import count

import numpy as np
from sqlalchemy import select

from liverd.daemon.labs.loading import load_patients
from liverd.daemon.simulation.datasets import part10_bytes, ultrasound_dataset
from liverd.daemon.store.tables.core import exams
from liverd.daemon.store.tables.labs import lab_observations
from liverd.daemon.upkeep import requests
from liverd.daemon.upkeep.erasure import erase_patient, prepare_erasure
from liverd.daemon.upkeep.erasure_plan import Wanted
from tests.support.hl7_messages import message, msh, obr, obx, segment
from tests.support.rejection_notes import rejection_note

NAMES = ("ADAMS^ANN", "BAKER^BOB", "CLARK^CYD", "DUFFY^DEE")
# Few, so that they are used again, and by both issuers.
NUMBERS = ("1", "2", "3", "4", "5")
_AST = re.compile(r"AST (\d+) U/L")


@dataclass(eq=False)
class Chart:
    """One registration of a person. Someone may have two until they are merged."""

    person: int
    issuer: str
    ids: list[str]
    name: str
    birth: str
    is_erased: bool = False
    merged_into: "Chart | None" = None

    @property
    def survivor(self):
        return self.merged_into.survivor if self.merged_into else self

    def pid(self, patient_id=None, account=""):
        ids = f"{patient_id or self.ids[-1]}^^^{self.issuer}^MR"
        return segment("PID", f1=1, f3=ids, f5=self.name, f7=self.birth, f8="F", f18=account)


@dataclass(eq=False)
class Draw:
    """One blood sample. Its AST is unique, so any sentence shows where it came from."""

    chart: Chart
    number: int
    day: str
    ast: int | None


@dataclass(eq=False)
class Study:
    chart: Chart
    uid: str
    # Each image's UID, with the number that makes its pixels.
    images: dict[str, int]
    # What the images were sent with.
    details: tuple = ()
    is_standing: bool = True
    is_owed: bool = False
    earlier_charts: list[Chart] = field(default_factory=list)


@cache
def _dataset(study_uid, uid, pixels, patient_id, issuer, name, birth):
    patient = {"PatientID": patient_id, "IssuerOfPatientID": issuer, "PatientName": name, "PatientBirthDate": birth}
    uids = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": f"{study_uid}.1", "SOPInstanceUID": uid}
    order = {"AccessionNumber": f"A{study_uid}", "StudyDate": "20260401", "PatientSex": "F"}
    dataset = ultrasound_dataset(np.full((4, 4), pixels, np.uint8), **patient, **uids, **order)
    return dataset, part10_bytes(dataset)


class Hospital:
    """Each method that starts with `do_` is one step that a history can draw."""

    def __init__(self, daemon, draw):
        self.daemon, self.draw, self.numbers = daemon, draw, count(1)
        self.charts, self.draws, self.studies, self.messages = [], [], [], []
        # Who has, and who has had, each id of each issuer.
        self.holder, self.had = {}, {}
        self.pacs, self.emr = {}, {}

    def do_register(self):
        person, issuer = self.draw.randrange(len(NAMES)), self.draw.choice(["HOSP", "HOSP", "HOSP", "CLINIC"])
        is_known = any(chart.person == person for chart in self.charts)
        if number := self._free_id(person, issuer):
            name = "UNKNOWN^WOMAN" if is_known and self.draw.random() < 0.5 else NAMES[person]
            birth = f"19{50 + 7 * person}0{1 + len(self.charts) % 9}1{person}"
            self.charts.append(chart := Chart(person, issuer, [], name, birth))
            self._give(chart, number)
            self._adt("A04", chart)

    def do_merge(self):
        pairs = [(old, new) for old in self._live() for new in self._live() if old is not new]
        if pair := self._any(
            [(old, new) for old, new in pairs if (old.person, old.issuer) == (new.person, new.issuer)]
        ):
            old, new = pair
            old.merged_into = new
            self._adt("A40", new, f"MRG|{old.ids[-1]}^^^{old.issuer}^MR")

    def do_change_id(self):
        if (chart := self._any(self._live())) and (number := self._free_id(chart.person, chart.issuer)):
            self._give(chart, number)
            self._adt("A47", chart, f"MRG|{chart.ids[-2]}^^^{chart.issuer}^MR")

    def do_correct_birth(self):
        if chart := self._any(self._live()):
            chart.birth = f"{chart.birth[:6]}2{self.draw.randrange(9)}"
            self._adt("A08", chart)

    def do_result(self):
        """Under the present id, or late under an earlier one."""
        if chart := self._any([chart for chart in self.charts if not chart.survivor.is_erased]):
            self.draws.append(sample := self._sample(chart))
            self._oru(sample, chart.pid(self.draw.choice([*chart.ids, chart.ids[-1]]), f"ACC{sample.number}"), "F")

    def do_strangers_result(self):
        if chart := self._any(self._live()):
            stranger = Chart(-1, chart.issuer, chart.ids, "EVANS^EVE", "19880808")
            self._oru(self._sample(chart), stranger.pid(account="OTHER"), "F")

    def do_correct_result(self):
        if sample := self._any(self._standing()):
            sample.ast = self.draw.choice([20 + next(self.numbers), None])
            self._oru(sample, sample.chart.survivor.pid(account=f"ACC{sample.number}"), "C" if sample.ast else "W")

    def do_move_account(self):
        sample = self._any(self._standing())
        if sample and (right := self._another(sample.chart, sample.chart.issuer)):
            wrong, sample.chart = sample.chart.survivor, right
            self._adt("A44", right, f"MRG|{wrong.ids[-1]}^^^{wrong.issuer}^MR||ACC{sample.number}")

    def do_resend_message(self):
        if not any(chart.is_erased for chart in self.charts) and (content := self._any(self.messages)):
            self.daemon.feed(content)

    def do_exam(self):
        if chart := self._any(self._live()):
            uid = f"1.2.{len(self.studies)}"
            self.studies.append(study := Study(chart, uid, {f"{uid}.1.{n}": 2 * len(self.studies) + n for n in (1, 2)}))
            self._forward(study)

    def do_resend_exam(self):
        if study := self._any(self._studies()):
            for uid in study.images:
                self.daemon.intake.admit_bytes(self._image(study, uid)[1], "live")

    def do_reject(self):
        if study := self._any(self._studies()):
            uids = list(study.images)[: self.draw.choice([1, 2])]
            self.daemon.intake.admit_bytes(
                part10_bytes(rejection_note([self._image(study, uid)[0] for uid in uids])), "live"
            )
            study.images = {uid: pixels for uid, pixels in study.images.items() if uid not in uids}
            study.is_standing = bool(study.images)

    def do_move_study(self):
        """To the right patient, with the UIDs kept or new. A person then settles the hold, in one of two ways."""
        study = self._any(self._studies())
        if not (study and (right := self._another(study.chart))) or right.name.startswith("UNKNOWN"):
            return
        wrong, wrong_exam = study.chart, self._exam_id(study)
        if wrong.name.startswith("UNKNOWN") or any(chart.person == right.person for chart in study.earlier_charts):
            return
        if self.draw.random() < 0.5:
            uid, study.is_standing = f"1.2.{len(self.studies)}", False
            renamed = {f"{uid}.1.{pixels}": pixels for pixels in study.images.values()}
            self.studies.append(study := Study(right, uid, renamed))
        study.chart = right
        study.earlier_charts.append(wrong)
        self._forward(study)
        self.daemon.analyse()
        if self.draw.random() < 0.5:
            self._ask(requests.dismiss_exam, wrong_exam)
            self.daemon.conclude()
        self._ask(requests.release_exam, self._exam_id(study))

    def do_withdraw(self):
        if study := self._any(self._studies()):
            study.is_standing = False
            self._ask(requests.withdraw_exam, self._exam_id(study))

    def do_erase(self):
        if chart := self._any(self._live()):
            first_results, first_exams = self._stored(but=chart)
            wanted = Wanted(chart.ids[-1], chart.issuer, chart.birth)
            plan = prepare_erasure(self.daemon.settings, self.daemon.database, wanted)
            # Planning reads the feed again, which brings back the patients whom a mistyped issuer had hidden.
            results, exam_ids = before = self._stored(but=chart)
            assert results | first_results == results and exam_ids == first_exams, "planning touched someone else"
            erase_patient(self.daemon.settings, self.daemon.database, wanted, plan, drop_corrections=True)
            chart.is_erased = True
            after = self._stored(but=chart)
            assert after == before, f"erasure touched someone else: {before} became {after}"
            with self.daemon.database.read() as connection:
                values = set(connection.scalars(select(lab_observations.c.value).filter_by(analyte="ast_u_l"))) - {None}
            assert not values & {each.ast for each in self.draws if each.chart.survivor is chart}, "results remain"
            assert not [study for study in self.studies if study.chart.survivor is chart and self._exam_id(study)]

    def do_switch_shadow(self):
        self.daemon.restart(shadow=not self.daemon.settings.reports.shadow)
        for study in self.studies:
            study.is_owed = False

    def do_restart(self):
        """With a draft under way, and sometimes once with a mistyped issuer."""
        self.daemon.draft()
        shadow = self.daemon.settings.reports.shadow
        if self.draw.random() < 0.2:
            self._work()
            self.daemon.restart(shadow, issuer="HSOP")
            self._work()
        self.daemon.restart(shadow)

    def do_work_while_peers_are_down(self):
        self._work()

    def do_lose_an_answer(self):
        self._work()
        self.daemon.send({"pacs": self._to_pacs, "emr": self._to_emr}, loses_answer=True)

    def do_deliver(self):
        self._work()
        self.daemon.send({"pacs": self._to_pacs, "emr": self._to_emr})
        if not self.daemon.settings.reports.shadow:
            self._check()

    def transcript(self):
        """The feed and the studies, in short."""
        lines = [
            b" ".join(re.findall(rb"(?:ADT|ORU)\^\w+|PID[^\r]*|MRG[^\r]*|LN\|\|\d*\|U/L\|+\w", each)[:3]).decode()
            for each in self.messages
        ]
        erased = [chart.ids for chart in self.charts if chart.is_erased]
        return "\n".join([*lines, *(f"{study.uid} {study.details}" for study in self.studies), f"erased: {erased}"])

    def _check(self):
        for (_, code), (chart, text, accession) in self.emr.items():
            if not chart.survivor.is_erased:
                self._check_values(chart, text)
                study = next((study for study in self.studies if f"A{study.uid}" == accession), None)
                assert not study or study.is_standing, f"the record system holds {code} of a withdrawn exam"
                assert not study or study.chart.person == chart.person, f"the record system holds another's {code}"
        for study in self.studies:
            report = self.pacs.get(study.uid, {"is_withdrawal": True})
            if any(chart.survivor.is_erased for chart in (study.chart, *study.earlier_charts)):
                continue
            if report["is_withdrawal"]:
                assert not (study.is_standing and study.is_owed), "a study lacks its report"
                continue
            assert study.is_standing, "the PACS holds the report of a withdrawn exam"
            assert report["name"] in (NAMES[study.chart.person], "UNKNOWN^WOMAN"), "the PACS holds another's report"
            assert set(report["images"]) <= set(study.images), "the PACS holds a report on a rejected image"
            self._check_values(study.chart, " ".join(report["sentences"]))

    def _check_values(self, chart, text):
        theirs = {sample.ast for sample in self.draws if sample.chart.survivor is chart.survivor}
        assert set(map(int, _AST.findall(text))) <= theirs, f"withdrawn, or another person's: {text}"

    def _to_pacs(self, content):
        report = json.loads(content)
        assert report["version"] >= self.pacs.get(report["study"], report)["version"], "an older after a newer"
        self.pacs[report["study"]] = report

    def _to_emr(self, content):
        """It files a message under whoever has the id now, and finds a corrected value by its order number."""
        segments = [line.split("|") for line in content.decode().split("\r")]
        pid, order = (next(fields for fields in segments if fields[0] == name) for name in ("PID", "OBR"))
        patient_id, _, _, issuer, _ = pid[3].split("^")
        number = order[3].split("^")[0]
        for fields, following in zip(segments, [*segments[1:], []], strict=True):
            if fields[0] == "OBX" and fields[11] == "D":
                self.emr.pop((number, fields[3]), None)
            elif fields[0] == "OBX":
                note = following[3] if following[:1] == ["NTE"] else ""
                self.emr[number, fields[3]] = self.holder[patient_id, issuer], note, number

    def _work(self):
        self.daemon.job()
        self.daemon.conclude()

    def _any(self, choices):
        return self.draw.choice(choices) if choices else None

    def _live(self):
        return [chart for chart in self.charts if not (chart.merged_into or chart.is_erased)]

    def _another(self, chart, issuer=None):
        return self._any(
            [each for each in self._live() if each.person != chart.person and issuer in (None, each.issuer)]
        )

    def _standing(self):
        return [sample for sample in self.draws if sample.ast and not sample.chart.survivor.is_erased]

    def _studies(self):
        return [study for study in self.studies if study.is_standing and not study.chart.survivor.is_erased]

    def _free_id(self, person, issuer):
        """One that nobody has: never used, or given up by someone else in a change of id."""
        taken = {chart.ids[-1] for chart in self.charts if chart.issuer == issuer}
        return self._any([n for n in NUMBERS if n not in taken and person not in self.had.get((n, issuer), ())])

    def _give(self, chart, number):
        chart.ids.append(number)
        self.holder[number, chart.issuer] = chart
        self.had.setdefault((number, chart.issuer), set()).add(chart.person)

    def _sample(self, chart):
        number = next(self.numbers)
        return Draw(chart, number, f"202603{self.draw.randint(10, 13)}08{number % 60:02}", 20 + number)

    def _feed(self, kind, *segments):
        sent = datetime(2026, 3, 20) + timedelta(minutes=next(self.numbers))
        self.messages.append(message(msh(kind, f"{sent:%Y%m%d%H%M%S}+0000"), *segments))
        self.daemon.feed(self.messages[-1])

    def _adt(self, event, chart, *segments):
        self._feed(f"ADT^{event}", chart.pid(), *segments)

    def _oru(self, sample, pid, status):
        values = {"ast": sample.ast or "", "alt": 40, "plt": 200}
        rows = [obx(test, value, status=status) for test, value in values.items()]
        self._feed("ORU^R01", pid, obr(f"F{sample.number}", sample.day), *rows)

    def _image(self, study, uid):
        return _dataset(study.uid, uid, study.images[uid], *study.details)

    def _forward(self, study):
        chart, study.is_owed = study.chart, not self.daemon.settings.reports.shadow
        study.details = chart.ids[-1], chart.issuer, chart.name, chart.birth
        for uid in study.images:
            self.daemon.intake.admit_bytes(self._image(study, uid)[1], "live")

    def _exam_id(self, study):
        named = dict(zip(("patient_id", "issuer", "patient_name"), study.details, strict=False))
        with self.daemon.database.read() as connection:
            return connection.scalar(select(exams.c.id).filter_by(study_uid=study.uid, **named))

    def _ask(self, request, exam_id):
        with self.daemon.database.write() as connection:
            request(connection, exam_id, "ada")

    def _stored(self, but):
        """Everyone else's results and exams, as liverd has them."""
        others = {(chart.ids[-1], chart.issuer) for chart in self._live() if chart is not but}
        patients = self.daemon.ask(load_patients, NUMBERS)
        results = {
            patient.identity: [(found.analyte, found.value) for found in patient.results if found.value is not None]
            for patient in patients
            if patient.identity in others
        }
        return results, [self._exam_id(study) for study in self.studies if study.chart.survivor is not but]
