"""Running totals, shared by `status`, the console and the metrics."""

from sqlalchemy import Connection, select

from liverd.daemon.store.database import upsert
from liverd.daemon.store.tables.core import counters


def count(connection: Connection, name: str, amount: int = 1) -> None:
    statement = upsert(connection, counters).values(name=name, value=amount)
    connection.execute(
        statement.on_conflict_do_update(index_elements=["name"], set_={"value": counters.c.value + amount})
    )


def totals(connection: Connection) -> dict[str, int]:
    return {row.name: row.value for row in connection.execute(select(counters).order_by(counters.c.name))}
