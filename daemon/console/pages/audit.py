"""Who did or saw what."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form
from sqlalchemy import select
from starlette.responses import Response

from liverd.daemon.console.site import PAGE_ROWS, Before, SignedIn, see_other
from liverd.daemon.store.tables.core import audit

router = APIRouter(prefix="/audit")
FIELDS = {"patient_id": "Patient id", "actor": "User"}
# Written for every row of a list, so they would bury all else.
_IN_PASSING = ("listed", "listed_in_audit")


@router.get("")
def trail(
    visit: SignedIn, field: str = "patient_id", search: str = "", lists: bool = False, before: Before = None
) -> Response:
    words = visit.site.searches.recall(visit.user, search)
    if words is None or field not in FIELDS:
        return see_other("/audit?done=expired")
    query = select(audit).order_by(audit.c.id.desc()).limit(PAGE_ROWS + 1)
    if words:
        query = query.where(audit.c[field].in_({words, words.lower(), words.upper()}))
    if not lists:
        query = query.where(audit.c.action.not_in(_IN_PASSING))
    if before:
        query = query.where(audit.c.id < before)
    with visit.site.database.read() as connection:
        rows = list(connection.execute(query))
    shown = rows[:PAGE_ROWS]
    visit.saw("listed_in_audit", (("", row.patient_id, row.issuer) for row in shown if row.patient_id))
    form = {"fields": FIELDS, "field": field, "words": words, "lists": lists}
    return visit.page("audit.html", rows=shown, **form, **visit.paging(rows))


@router.post("")
def search_trail(
    visit: SignedIn,
    words: Annotated[str, Form()] = "",
    field: Annotated[str, Form()] = "patient_id",
    lists: Annotated[bool, Form()] = False,
) -> Response:
    query = {"field": field, "search": visit.site.searches.keep(visit.user, words), "lists": int(lists)}
    return see_other(f"/audit?{urlencode(query)}")
