"""What ties one state folder to one database and one running daemon."""

import fcntl
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from sqlalchemy import select

from liverd.daemon.store.database import Database, prepare_state_dir
from liverd.daemon.store.spool import Spool, sync
from liverd.daemon.store.tables.core import facts
from liverd.models.errors import InputError

MARKER = "device-uid"


@contextmanager
def sole_user_of(state_dir: Path) -> Iterator[None]:
    """The kernel drops the lock when the process ends, however it ends."""
    prepare_state_dir(state_dir)
    with (state_dir / "lock").open("a") as lock:
        # A `status` that is looking at the lock holds it for an instant.
        if not any(_try_lock(lock, fcntl.LOCK_EX, pause) for pause in (0, 0.05, 0.2)):
            raise InputError(f"Another liverd is already running on {state_dir}. Stop it first.")
        yield


def is_running(state_dir: Path) -> bool:
    if not (state_dir / "lock").exists():
        return False
    with (state_dir / "lock").open() as lock:
        return not _try_lock(lock, fcntl.LOCK_SH, 0)


def _try_lock(lock: TextIO, kind: int, pause: float) -> bool:
    time.sleep(pause)
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def device_uid(database: Database, state_dir: Path) -> str:
    """This installation's UID. A spool and a database that don't belong together would lose each other's images."""
    marker = state_dir / MARKER
    with database.write() as connection:
        stored = connection.scalar(select(facts.c.value).where(facts.c.name == "device_uid"))
        marked = marker.read_text().strip() if marker.exists() else None
        if stored is None and not (marked and any(Spool(state_dir).names())):
            stored = marked = f"2.25.{uuid.uuid4().int}"
            marker.write_text(stored)
            sync(marker)
            sync(state_dir)
            connection.execute(facts.insert(), {"name": "device_uid", "value": stored})
    if stored is None or stored != marked:
        raise InputError(
            f"{state_dir} and the database belong to different installations. Check state_dir and database_url. "
            "To move an installation, use `liverd backup` and `liverd restore`."
        )
    return stored
