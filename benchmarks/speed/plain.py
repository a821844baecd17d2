"""The peer: pynetdicom, pydicom, timm, torch-geometric and highdicom, each used as its tutorial shows.

The graph network is untrained, which costs the same. Run as `plain listen|orthanc|folder ...`.
"""

import json
import sys
import threading
import time
import urllib.request
from collections import defaultdict
from io import BytesIO
from pathlib import Path
from typing import Any

import highdicom as hd
import pydicom
import timm
import torch
from PIL import Image
from pydicom.sr.codedict import codes
from pynetdicom import AE, AllStoragePresentationContexts, evt
from torch_geometric.nn import GATConv, global_max_pool

encoder = timm.create_model("densenet121.tv_in1k", pretrained=True, num_classes=0).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(encoder))
attention, classifier = GATConv(1024, 512).eval(), torch.nn.Linear(512, 3)


@torch.no_grad()
def report_on(images: list[pydicom.Dataset]) -> pydicom.Dataset:
    features = encoder(torch.stack([transform(Image.fromarray(image.pixel_array).convert("RGB")) for image in images]))
    edges = (torch.corrcoef(features) >= 0.995).nonzero().T
    probabilities = classifier(global_max_pool(attention(features, edges).relu(), None)).softmax(1)[0]
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(hd.UID(), "liver"),
        measurements=[
            hd.sr.Measurement(codes.DCM.CertaintyOfFinding, round(100 * float(p)), codes.UCUM.Percent)
            for p in probabilities
        ],
    )
    device = hd.sr.ObserverContext(codes.DCM.Device, hd.sr.DeviceObserverIdentifyingAttributes(uid=hd.UID()))
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=device), codes.SCT.Liver, imaging_measurements=[group]
    )
    return hd.sr.ComprehensiveSR(images, content[0], hd.UID(), 99, hd.UID(), 1, manufacturer="plain")


def deliver(report: pydicom.Dataset, port: int) -> None:
    entity = AE("PLAIN")
    entity.add_requested_context(report.SOPClassUID)
    association = entity.associate("127.0.0.1", port, ae_title="PACS")
    association.send_c_store(report)
    association.release()


def listen(port: str, pacs_port: str, quiet: str, folder: str) -> None:
    arrivals: dict[str, float] = {}
    lock = threading.Lock()

    def store(event: evt.Event) -> int:
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        Path(folder, dataset.StudyInstanceUID).mkdir(exist_ok=True)
        dataset.save_as(Path(folder, dataset.StudyInstanceUID, dataset.SOPInstanceUID), enforce_file_format=True)
        with lock:
            arrivals[dataset.StudyInstanceUID] = time.monotonic()
        return 0

    entity = AE("LIVERD")
    entity.supported_contexts = AllStoragePresentationContexts
    entity.start_server(("127.0.0.1", int(port)), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
    while True:
        with lock:
            study = next((uid for uid, at in arrivals.items() if time.monotonic() - at > float(quiet)), None)
            arrivals.pop(study or "", None)
        if study:
            deliver(report_on([pydicom.dcmread(path) for path in Path(folder, study).iterdir()]), int(pacs_port))
        else:
            time.sleep(0.01)


def orthanc(url: str, pacs_port: str) -> None:
    def get(path: str) -> Any:
        with urllib.request.urlopen(url + path) as answer:
            return answer.read()

    last = 0
    while True:
        changes = json.loads(get(f"/changes?since={last}&limit=1000"))
        last = changes["Last"]
        for change in changes["Changes"]:
            if change["ChangeType"] == "StableStudy":
                instances = json.loads(get(f"/studies/{change['ID']}/instances"))
                images = [pydicom.dcmread(BytesIO(get(f"/instances/{item['ID']}/file"))) for item in instances]
                deliver(report_on(images), int(pacs_port))
        time.sleep(0.01 if changes["Changes"] else 0.05)


def folder(studies: str, out: str) -> None:
    paths = defaultdict(list)
    for path in Path(studies).rglob("*.dcm"):
        paths[pydicom.dcmread(path, stop_before_pixels=True).StudyInstanceUID].append(path)
    Path(out).mkdir()
    for study, files in paths.items():
        report_on([pydicom.dcmread(path) for path in files]).save_as(Path(out, study))


if __name__ == "__main__":
    modes: dict[str, Any] = {"listen": listen, "orthanc": orthanc, "folder": folder}
    modes[sys.argv[1]](*sys.argv[2:])
