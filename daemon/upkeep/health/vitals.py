"""What only the running daemon knows about itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from liverd.daemon.base.pulse import Pulse
from liverd.daemon.upkeep.health.alerts import Alert

if TYPE_CHECKING:
    from liverd.daemon.exams.coordinator import Coordinator

_SEE_JOURNAL = "See `journalctl -u liverd`. Restarting is safe."


@dataclass
class Vitals:
    """The daemon's threads and jobs, which `serve` adds as it makes them."""

    # The pipeline and the couriers, which step several times a second.
    loops: list[Pulse] = field(default_factory=list)
    # Periodic jobs: those without which results stop, and the rest.
    vital_jobs: list[Pulse] = field(default_factory=list)
    other_jobs: list[Pulse] = field(default_factory=list)
    pipeline: "Coordinator | None" = None

    def loops_in_trouble(self) -> Iterator[Alert]:
        # One failed step may be a connection that the database had closed.
        return _in_trouble(self.loops, "part_failing", tolerated_failures=1)

    def alerts(self) -> Iterator[Alert]:
        yield from self.loops_in_trouble()
        yield from _in_trouble(self.vital_jobs, "part_failing")
        yield from _in_trouble(self.other_jobs, "job_failing")
        if self.pipeline and (cause := self.pipeline.model.trouble()):
            title = f"The ultrasound model can't be loaded, so exams wait: {cause.rstrip('.')}."
            yield Alert("model_unavailable", "ultrasound", title, "Run `liverd doctor`.")
        elif self.pipeline and self.pipeline.are_workers_stuck():
            advice = f"Check the machine's memory, or the cluster's workers. {_SEE_JOURNAL}"
            yield Alert("part_failing", "The workers", "The workers are finishing no task.", advice)


def _in_trouble(pulses: list[Pulse], kind: str, tolerated_failures: int = 0) -> Iterator[Alert]:
    for pulse in pulses:
        if trouble := pulse.trouble(tolerated_failures):
            yield Alert(kind, pulse.name, f"{pulse.name} {trouble}.", _SEE_JOURNAL)
