"""Images waiting for analysis, and what analysis found."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Row, bindparam, select

from liverd.daemon.store.conflicts import SAME_PIXELS
from liverd.daemon.store.database import upsert
from liverd.daemon.store.exams import COUNTING, replace_unreadable
from liverd.daemon.store.holds import hold_if_disputed
from liverd.daemon.store.tables.core import analyses, exams, images, same_pixels
from liverd.daemon.tasks.analysis import Analysis
from liverd.dicom_sr.content import SourceImage
from liverd.models.ultrasound.results import SetAside

_FINISH = images.update().where(images.c.id.in_(bindparam("ids", expanding=True)), images.c.state == "received")
_OF_EXAM = (
    select(images, analyses.c.set_aside, analyses.c.frames, analyses.c.features, analyses.c.feature_key)
    .join_from(images, exams)
    .outerjoin(
        analyses, (analyses.c.image_id == images.c.id) & (analyses.c.feature_key.in_(bindparam("keys", expanding=True)))
    )
    .where(images.c.exam_id == bindparam("exam_id"), COUNTING, exams.c.withdrawn.is_(None))
)
_twin = images.alias()
_WITH_TWINS = (
    select(images.c.exam_id)
    .join_from(images, _twin, same_pixels(images, _twin) & (_twin.c.exam_id != images.c.exam_id))
    .join_from(images, exams)
    .where(images.c.id.in_(bindparam("ids", expanding=True)), exams.c.withdrawn.is_(None))
    .distinct()
)


@dataclass(frozen=True)
class StoredImage:
    """One image of an exam as the store has it: its file, if that is still kept, and its analysis."""

    id: int
    image: SourceImage
    file: str | None
    # None where the image has not been analysed under any of the keys asked for.
    analysis: Analysis | None
    # False where analysing the image again would give newer features.
    is_current: bool


def store_analyses(connection: Connection, feature_key: str, found: list[tuple[Row, Analysis]]) -> None:
    finish = _FINISH.values(state="analysed").returning(images.c.id)
    # A patient may have been erased meanwhile.
    alive = set(connection.scalars(finish, {"ids": [image.id for image, _ in found]}))
    rows = [
        {
            "image_id": image.id,
            "feature_key": feature_key,
            "set_aside": item.set_aside,
            "frames": item.frames,
            "features": item.features,
        }
        for image, item in found
        if image.id in alive
    ]
    if rows:
        statement = upsert(connection, analyses)
        fresh = {name: statement.excluded[name] for name in rows[0].keys() - {"image_id", "feature_key"}}
        # An image that was read once does not become unreadable through a later fault.
        is_read = statement.excluded.set_aside.is_distinct_from(SetAside.UNREADABLE.value)
        key = ["image_id", "feature_key"]
        connection.execute(statement.on_conflict_do_update(index_elements=key, set_=fresh, where=is_read), rows)
    if screens := [
        {"image": image.id, "screen_digest": item.screen_digest} for image, item in found if item.screen_digest
    ]:
        connection.execute(images.update().where(images.c.id == bindparam("image")), screens)
    if usable := [row["image_id"] for row in rows if row["features"]]:
        for exam_id in connection.scalars(_WITH_TWINS, {"ids": usable}).all():
            hold_if_disputed(connection, exam_id, [SAME_PIXELS])
    for image, item in found:
        if item.set_aside == SetAside.UNREADABLE:
            replace_unreadable(connection, image.exam_id, image.sop_instance_uid)


def count_attempt(connection: Connection, image_ids: list[int]) -> None:
    connection.execute(images.update().where(images.c.id.in_(image_ids)).values(attempts=images.c.attempts + 1))


def analyse_again(connection: Connection, image_ids: list[int]) -> None:
    connection.execute(images.update().where(images.c.id.in_(image_ids)).values(state="received", attempts=0))


def exam_images(connection: Connection, exam_id: int, feature_keys: Sequence[str]) -> list[StoredImage]:
    """The exam's images that count, each with its analysis under the first of `feature_keys` that it has.

    An excluded image does not count, nor any of a withdrawn exam.
    """
    rows = connection.execute(_OF_EXAM, {"exam_id": exam_id, "keys": list(feature_keys)}).all()
    rank = {key: -place for place, key in enumerate([*feature_keys, None])}
    best = {row.id: row for row in sorted(rows, key=lambda row: rank[row.feature_key])}
    return [
        StoredImage(
            row.id,
            SourceImage(
                row.sop_class_uid,
                row.sop_instance_uid,
                row.series_uid,
                row.series_number,
                row.instance_number,
                row.frame_count,
            ),
            row.file,
            row.feature_key and Analysis(row.set_aside and SetAside(row.set_aside), tuple(row.frames), row.features),
            row.feature_key == feature_keys[0],
        )
        for _, row in sorted(best.items())
    ]
