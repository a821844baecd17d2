"""A real Orthanc on loopback."""

import json
import subprocess
import urllib.request
from io import BytesIO
from pathlib import Path

import pydicom

from tests.support.environment import free_port, is_listening, missing_peer, program, wait_for

DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


class Orthanc:
    """Use as a context manager. Keyword arguments are Orthanc's own settings."""

    ae_title = "PACS"

    def __init__(self, folder, **settings):
        if not DICOMWEB_PLUGIN.exists():
            missing_peer("Orthanc's DICOMweb plugin")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.http_port = folder, settings.pop("DicomPort", None) or free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        defaults = {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "HttpPort": self.http_port,
            "DicomPort": self.port,
            "DicomAet": self.ae_title,
            "Plugins": [str(DICOMWEB_PLUGIN)],
        }
        (folder / "orthanc.json").write_text(json.dumps(defaults | settings))

    def __enter__(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen([program("Orthanc"), self.folder / "orthanc.json"], stderr=log)
        wait_for(lambda: is_listening(self.http_port) and is_listening(self.port), "Orthanc")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def call(self, path, body=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with urllib.request.urlopen(self.url + path, data) as answer:
            content = answer.read()
            return json.loads(content) if "json" in answer.headers.get("Content-Type", "") else content

    def store(self, dataset):
        encoded = BytesIO()
        dataset.save_as(encoded, enforce_file_format=True)
        return self.call("/instances", encoded.getvalue())

    def instances(self, **query):
        found = self.call("/tools/find", {"Level": "Instance", "Query": query})
        return [pydicom.dcmread(BytesIO(self.call(f"/instances/{key}/file"))) for key in found]
