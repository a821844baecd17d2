"""Running the checks, for /healthz, the overview, the metrics, `status`, `doctor` and the journal."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from liverd.config.settings import Settings
from liverd.daemon.base.logs import describe_error
from liverd.daemon.base.loop import POLL_SECONDS, STALL_SECONDS, Loop
from liverd.daemon.base.pulse import Pulse
from liverd.daemon.store import counters
from liverd.daemon.store.database import Database
from liverd.daemon.store.facts import fact, set_fact
from liverd.daemon.store.lost_images import check_spool
from liverd.daemon.store.spool import Spool
from liverd.daemon.tasks.devices import has_gpu_driver
from liverd.daemon.upkeep.clock_guard import note_clock
from liverd.daemon.upkeep.health.alerts import SEVERITIES, Alert, is_healthy
from liverd.daemon.upkeep.health.checks import CHECKS, Evidence
from liverd.daemon.upkeep.health.disk_space import disk_alerts
from liverd.daemon.upkeep.health.silence import note_feed_activity
from liverd.daemon.upkeep.health.vitals import Vitals
from liverd.daemon.upkeep.watch.watcher import Watcher
from liverd.models.sentences import counted

log = logging.getLogger(__name__)

CHECK_SECONDS = 5
_PROBE_SECONDS = 15
_REFUSAL_SECONDS = 600
_NEWEST_FILES = 200
_USED_A_GPU = "used_a_gpu"
_REFUSALS = {
    "dicom_associations_rejected": "DICOM association",
    "objects_refused": "DICOM object",
    "hl7_connections_refused": "HL7 connection",
    "hl7_messages_rejected": "HL7 message",
}


class Health(Loop):
    """The alerts that stand now. Started as a thread, it also tries the storage and tells the journal of changes."""

    def __init__(self, settings: Settings, database: Database, watcher: Watcher, vitals: Vitals | None = None) -> None:
        super().__init__("The health check")
        self.watcher, self.vitals = watcher, vitals or Vitals()
        self._settings, self._database = settings, database
        self._disk, self._writing = Pulse("The disk", STALL_SECONDS), Pulse("Writing to the database", STALL_SECONDS)
        self._next_check = self._next_probe = 0.0
        self._journalled: dict[tuple[str, str], Alert] = {}
        # For each kind of refusal: its total before the present run of them, its total now, and when that last rose.
        self._refusals: dict[str, tuple[int, int, float]] = {}
        self._has_used_a_gpu = False

    def alerts(self) -> list[Alert]:
        """The gravest first."""
        found = [*self._storage(), *self._stored(), *self.vitals.alerts(), *self._refused(), *self._gpu()]
        if self.is_alive() and (trouble := self.pulse.trouble(tolerated_failures=1)):
            found.append(Alert("job_failing", self.name, f"{self.name} {trouble}.", "See `journalctl -u liverd`."))
        distinct = {(alert.kind, alert.subject): alert for alert in reversed(found)}
        return sorted(distinct.values(), key=lambda alert: (list(SEVERITIES).index(alert.kind), alert.subject))

    def is_healthy(self) -> bool:
        return is_healthy(self.alerts())

    def needs_restart(self) -> bool:
        """Whether a loop is in trouble that the storage does not explain. A restart would mend no disk."""
        return any(self.vitals.loops_in_trouble()) and not (self._disk.trouble() or self._writing.trouble())

    def step(self) -> float:
        if time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + CHECK_SECONDS
            if time.monotonic() >= self._next_probe or self._disk.failures_in_a_row or self._writing.failures_in_a_row:
                self._next_probe = time.monotonic() + _PROBE_SECONDS
                self.probe()
            self.count_refusals()
            self.tell_journal()
        return POLL_SECONDS

    def probe(self) -> None:
        """Write to the disk and to the database, as intake would."""
        self.probe_disk()
        try:
            with self._database.write() as connection:
                note_clock(connection)
                note_feed_activity(connection)
                if self.vitals.pipeline and self.vitals.pipeline.model.device == "cuda":
                    set_fact(connection, _USED_A_GPU, "yes")
                self._has_used_a_gpu = bool(fact(connection, _USED_A_GPU))
            check_spool(self._database, Spool(self._settings.state_dir), newest=_NEWEST_FILES)
        except (SQLAlchemyError, OSError) as error:
            self._writing.fail(error)
        else:
            self._writing.succeed()

    def probe_disk(self) -> None:
        spool = Spool(self._settings.state_dir).folder
        try:
            _write_and_sync(spool if spool.exists() else self._settings.state_dir)
        except OSError as error:
            self._disk.fail(error)
        else:
            self._disk.succeed()

    def tell_journal(self) -> None:
        """Log each alert once when it is raised, and once when it ends."""
        before, self._journalled = self._journalled, {(alert.kind, alert.subject): alert for alert in self.alerts()}
        if ("database_failing", "") in self._journalled:
            # What can't be checked now has not ended.
            self._journalled = before | self._journalled
        for key, alert in (before | self._journalled).items():
            if key not in before:
                log.log(logging.ERROR if alert.severity == "critical" else logging.WARNING, "Alert %s", alert)
            elif key not in self._journalled:
                log.info("Alert %s has ended: %s", alert.kind, alert.title)

    def _storage(self) -> Iterator[Alert]:
        of_space = list(disk_alerts(self._settings))
        yield from of_space
        if not is_healthy(of_space):
            return
        if self._disk.failures_in_a_row or (self.is_alive() and self._disk.trouble()):
            title = f"Writing to {self._settings.state_dir} {self._disk.trouble()}, so input is refused."
            yield Alert("disk_failing", "", title, "Check its mount, its owner and the kernel's log.")
        elif self._writing.failures_in_a_row or (self.is_alive() and self._writing.trouble()):
            yield database_alert(f"{self._writing.name} {self._writing.trouble()}")

    def _stored(self) -> Iterator[Alert]:
        try:
            scanners = self.watcher.scanners()
            with self._database.read() as connection:
                evidence = Evidence(self._settings, connection, scanners, time.time())
                found = [alert for check in CHECKS for alert in check(evidence)]
        except SQLAlchemyError as error:
            found = [database_alert(f"The database does not answer ({describe_error(error)})")]
        except Exception as error:  # noqa: BLE001
            title = f"{self.name} is failing ({describe_error(error)})."
            found = [Alert("part_failing", self.name, title, "Other faults may go unseen. Run `liverd doctor`.")]
        yield from found

    def count_refusals(self) -> None:
        """See what the listeners have refused since the last call. The first call only takes the totals."""
        if self._writing.failures_in_a_row:
            return
        try:
            with self._database.read() as connection:
                totals = counters.totals(connection)
        except SQLAlchemyError as error:
            self._writing.fail(error)
            return
        now = time.monotonic()
        for name in _REFUSALS:
            total = totals.get(name, 0)
            before, seen, rose_at = self._refusals.get(name, (total, total, now))
            before = seen if now - rose_at > _REFUSAL_SECONDS else before
            self._refusals = self._refusals | {name: (before, total, now if total > seen else rose_at)}

    def _refused(self) -> Iterator[Alert]:
        for name, (before, total, _) in self._refusals.items():
            if total > before:
                title = f"liverd has just refused {counted(total - before, _REFUSALS[name])}."
                advice = "The journal names the sender and the cause: `journalctl -u liverd --grep 'efused|ejected'`."
                yield Alert("input_refused", name, title, advice)

    def _gpu(self) -> Iterator[Alert]:
        pipeline, compute = self.vitals.pipeline, self._settings.compute
        is_expected = self._has_used_a_gpu or (has_gpu_driver() and not compute.scheduler)
        if pipeline and compute.device == "auto" and is_expected and pipeline.model.is_on_cpu:
            advice = 'Check `nvidia-smi` and the module nvidia_uvm, then restart. Or set compute.device = "cpu".'
            yield Alert("gpu_lost", "", "The GPU can't be used, so grading runs on the CPU.", advice)


def database_alert(trouble: str) -> Alert:
    advice = "Senders keep their data, and liverd goes on by itself once the database is back."
    return Alert("database_failing", "", f"{trouble}, so input is refused.", advice)


def _write_and_sync(folder: Path) -> None:
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(bytes(4096))
        os.fdatasync(file.fileno())
