"""The models, their validations and their cards."""

from fastapi import APIRouter, HTTPException
from starlette.responses import Response

from liverd.daemon.console.site import SignedIn
from liverd.daemon.registry.catalogue import catalogue
from liverd.daemon.registry.comparison import comparison
from liverd.daemon.registry.minimums import check_minimums
from liverd.daemon.registry.promotion import history
from liverd.models.bundle import CARD

router = APIRouter(prefix="/models")


@router.get("")
def models(visit: SignedIn) -> Response:
    with visit.site.database.read() as connection:
        entries, promotions = catalogue(connection, visit.site.settings.state_dir), history(connection)
    return visit.page("models.html", entries=entries, promotions=promotions)


@router.get("/{model_id}")
def model(visit: SignedIn, model_id: str) -> Response:
    settings = visit.site.settings
    with visit.site.database.read() as connection:
        entries = catalogue(connection, settings.state_dir)
    entry = next((entry for entry in entries if entry.id == model_id), None)
    if entry is None or entry.bundle is None:
        raise HTTPException(404, "That model is not on this machine. `liverd models add FOLDER` registers a copy.")
    rivals = [other.bundle for other in entries if other.active and other.kind == entry.kind and other is not entry]
    card = entry.bundle.path / CARD
    return visit.page(
        "model.html",
        entry=entry,
        rows=comparison([entry.bundle, *filter(None, rivals)]),
        checks=[] if entry.shipped else check_minimums(entry.bundle, settings.promotion),
        card=card.read_text("utf-8", "replace") if card.is_file() else "This model has no card.",
    )
