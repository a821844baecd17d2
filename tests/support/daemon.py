"""The real `liverd serve`, as a subprocess."""

import json
import os
import signal
import subprocess
from contextlib import closing, suppress

from liverd.config.loading import load_settings
from liverd.daemon.store.database import open_database
from tests.support.environment import LIVERD, free_port, liverd, wait_for
from tests.support.pacs import send


def toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items() if item is not None)
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, default=str)


class Daemon:
    """Use as a context manager. Keyword arguments are settings, such as `destination=[pacs.destination]`."""

    def __init__(self, folder, *, wrapper=(), environment=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.config, self.log_file = folder / "liverd.toml", folder / "liverd.log"
        self.wrapper, self.environment = wrapper, environment or {}
        dicom = {"port": free_port(), "allowed_callers": ["PACS"], "quiet_seconds": 1} | settings.pop("dicom", {})
        self.port, self._tables = dicom["port"], {}
        self.configure(
            state_dir=settings.pop("state_dir", folder / "state"), dicom=dicom, **{"compute": {"workers": 1}} | settings
        )

    def configure(self, **settings):
        self._tables |= settings
        self.config.write_text(
            "".join(f"{key} = {toml(value)}\n" for key, value in self._tables.items() if value is not None)
        )
        self.settings = load_settings(self.config)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, kind, *_):
        self.kill()
        if kind:
            print(self.log)

    def start(self, wait=True):
        starts = self.log.count("Listening as")
        with self.log_file.open("ab") as log:
            command = [*map(str, self.wrapper), LIVERD, "serve", "--config", self.config]
            self.process = subprocess.Popen(
                command, stderr=log, env=os.environ | self.environment, start_new_session=True
            )
        if wait:
            wait_for(lambda: self.log.count("Listening as") > starts or self.process.poll() is not None, "liverd")
            assert self.process.poll() is None, self.log

    def stop(self):
        self.process.terminate()
        return self.process.wait(90)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def send(self, datasets):
        assert send(self.port, datasets) == [0x0000] * len(datasets)

    def run(self, *arguments, **options):
        return liverd(*arguments, "--config", self.config, **options)

    def rows(self, query):
        with closing(open_database(self.settings, create=False)) as database, database.read() as connection:
            return connection.execute(query).all()
