"""Running totals, shared by `status`, the console and the metrics."""

import threading
from collections import Counter

from sqlalchemy import Connection, select

from liverd.daemon.store.database import Database, upsert
from liverd.daemon.store.tables.core import counters


def count(connection: Connection, name: str, amount: int = 1) -> None:
    statement = upsert(connection, counters).values(name=name, value=amount)
    connection.execute(
        statement.on_conflict_do_update(index_elements=["name"], set_={"value": counters.c.value + amount})
    )


def totals(connection: Connection) -> dict[str, int]:
    return {row.name: row.value for row in connection.execute(select(counters).order_by(counters.c.name))}


class Tally:
    """Counts kept in memory and stored now and then, so that a flood of refusals costs no disk writes."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add(self, name: str) -> None:
        with self._lock:
            self._counts[name] += 1

    def store(self, database: Database) -> None:
        with self._lock:
            counts = self._counts.copy()
        if counts:
            with database.write() as connection:
                for name, amount in counts.items():
                    count(connection, name, amount)
            with self._lock:
                self._counts -= counts
