import subprocess
from contextlib import ExitStack
from functools import partial

import psutil
import pytest

from liverd.daemon.simulation.studies import simulated_exam
from liverd.daemon.store.tables.core import analyses
from liverd.daemon.tasks.executors.parcel import Parcel
from tests.support.certificates import make_authority
from tests.support.daemon import SIMULATED_BUNDLE, Daemon
from tests.support.environment import LIVERD, free_port, missing_peer, wait_for


def test_a_parcel_carries_images_always_and_models_on_request(tmp_path):
    (tmp_path / "image").write_bytes(b"pixels")
    parcel = Parcel.of(partial(print, [tmp_path / "image"], SIMULATED_BUNDLE))
    assert (list(map(bytes, parcel.images.values())), parcel.model_files) == ([b"pixels"], {})
    assert str(tmp_path).encode() not in parcel.task
    assert len(parcel.with_models().model_files) == len(list(SIMULATED_BUNDLE.iterdir()))


def test_a_cluster_gives_the_local_results_and_a_killed_worker_loses_nothing(site, pacs, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        missing_peer("mount namespaces")
    (tls,) = make_authority(tmp_path / "tls", "cluster")
    compute = {"scheduler": f"tls://127.0.0.1:{free_port()}", "tls": tls}
    node = Daemon(tmp_path / "node", compute=compute)
    exams = [simulated_exam(f"P{number}", 20 * number, 1, views=["liver", "liver_kidney"] * 6) for number in range(4)]
    with site() as daemon:
        for exam in exams:
            daemon.send(exam)
        local = {result.exam_id: result.grading for result in daemon.results()}

    with ExitStack() as running:

        def start(role):
            # The node sees an empty folder where the daemon keeps its images and models.
            hide = f'mount -t tmpfs tmpfs {daemon.settings.state_dir} && exec "$@"'
            command = ["unshare", "-rm", "sh", "-c", hide, "-", LIVERD, "cluster", role, "--config", node.config]
            process = running.enter_context(subprocess.Popen(command))
            running.callback(process.kill)
            return process

        start("scheduler")
        victim, survivor = start("worker"), start("worker")
        daemon.configure(compute=compute)
        running.enter_context(daemon)
        for exam in exams:
            for image in exam:
                image.StudyInstanceUID += ".2"
                image.SOPInstanceUID += ".2"
            daemon.send(exam)
            if victim.poll() is None:
                wait_for(lambda: len(daemon.rows(analyses.select())) > 48, "work to begin")
                victim.kill()
        remote = {result.exam_id - 4: result.grading for result in daemon.results() if result.exam_id > 4}
        listening = [
            item.laddr.ip for item in psutil.Process(survivor.pid).net_connections() if item.status == "LISTEN"
        ]
    assert set(listening) == {"127.0.0.1"}
    assert remote.keys() == local.keys()
    for key, grading in remote.items():
        assert grading["probabilities"] == pytest.approx(local[key]["probabilities"], abs=1e-5)
        assert (grading["prediction_set"], grading["frame_set_aside"]) == (
            local[key]["prediction_set"],
            local[key]["frame_set_aside"],
        )
    assert len(pacs.stored) == 16
