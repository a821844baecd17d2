"""An ultrasound model as tasks name it, and each worker's loaded copy."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from liverd.config.settings import Settings
from liverd.daemon.tasks.devices import compiled_networks, device_kind, loader_for
from liverd.daemon.tasks.encoder_weights import EncoderWeights
from liverd.daemon.tasks.image_reading import ViewRules
from liverd.models.bundle import Bundle
from liverd.models.ultrasound.features.spec import FeatureSpec, anatomy_bundle

if TYPE_CHECKING:
    from liverd.models.ultrasound.features.extraction import Extractor
    from liverd.models.ultrasound.grading.grader import Grader

_loading = threading.Lock()


@dataclass(frozen=True)
class EncoderFiles:
    """All that a worker needs to analyse images: the encoders and their weights, the device and the site's words."""

    spec: FeatureSpec
    weights: tuple[tuple[str, Path], ...]
    device: str
    rules: ViewRules

    @classmethod
    def locate(cls, spec: FeatureSpec, settings: Settings, download: bool) -> Self:
        find = EncoderWeights(settings.encoder_dir, download)
        weights = tuple((name, find(name, sha256)) for name, sha256 in spec.encoders.items())
        return cls(spec, weights, settings.compute.device, ViewRules.of(settings.ultrasound))

    def weights_of(self, name: str, _sha256: str | None) -> Path:
        return dict(self.weights)[name]


def extractor_for(files: EncoderFiles) -> "Extractor":
    with _loading:
        return _extractor(files)


def grader_for(bundle: Bundle, device: str = "cpu") -> "Grader":
    with _loading:
        return _grader(bundle.path, bundle.id, device)


def warm_up(files: EncoderFiles, bundle: Bundle | None = None) -> str:
    """Load what the next tasks need, and return the kind of device that they will run on."""
    from liverd.models.ultrasound.anatomy.recogniser import load_recogniser

    if (kind := device_kind(files.device)) == "cpu":
        _compile_together(files, bundle)
    # A device that can't run must fail here, and not on an image that would take the blame.
    extractor_for(files)
    load_recogniser()
    if bundle:
        grader_for(bundle, files.device)
    return kind


def _compile_together(files: EncoderFiles, bundle: Bundle | None) -> None:
    """Each network by itself would wait for torch to be imported."""
    from liverd.models.ultrasound.anatomy.segmenter import anatomy_network
    from liverd.models.ultrasound.features.extraction import encoder_network
    from liverd.models.ultrasound.grading.grader import grader_network

    encoders = [encoder_network(trunk, files.weights_of) for trunk in files.spec.trunks.values()]
    compiled_networks().prepare(
        [*encoders, anatomy_network(anatomy_bundle()), *([grader_network(bundle)] if bundle else [])]
    )


@lru_cache(maxsize=2)
def _extractor(files: EncoderFiles) -> "Extractor":
    from liverd.models.ultrasound.features.extraction import Extractor

    return Extractor(files.spec, files.weights_of, loader_for(files.device))


@lru_cache(maxsize=2)
def _grader(path: Path, _bundle_id: str, device: str) -> "Grader":
    from liverd.models.bundle import read_bundle
    from liverd.models.ultrasound.grading.grader import Grader

    return Grader(read_bundle(path), loader_for(device))
