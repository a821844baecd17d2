"""Which features a model needs. Light to import, so any process can tell whether stored features fit a bundle."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from liverd.models.bundle import Bundle
from liverd.models.errors import InputError

# Raise this whenever the same clean frame would give other features.
VERSION = 4

KNOWN_CHECKSUMS = {
    "densenet121.tv_in1k": "c894c6d9caa317a8ca1942986dee7a16a86c77734a4d691d2abe05389cfef358",
    "resnet18.a1_in1k": "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    "resnet50.a1_in1k": "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    "vit_base_patch16_224.augreg_in21k": "2d31bb5597c720912f8ea5e4f1de73909a6911798d78ae5d1b9d63a955fed049",
}


@dataclass(frozen=True)
class Trunk:
    """A frozen timm encoder, and how a frame is shown to it."""

    name: str
    sha256: str | None = None
    # "fan" is the cropped picture, as in the paper. "polar" puts depth down the rows and one beam in each column.
    view: Literal["fan", "polar"] = "fan"
    # Rows and columns. None is the size that the encoder was trained at.
    size: tuple[int, int] | None = None
    # Feature maps to pool and join. None is the encoder's own pooled output.
    stages: tuple[int, ...] | None = None
    # Each feature map is pooled over this many bands of rows, which in the polar view are bands of depth.
    bands: int = 1

    @classmethod
    def named(cls, name: str) -> Self:
        return cls(name, KNOWN_CHECKSUMS.get(name))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        values: dict[str, Any] = {key: tuple(item) if isinstance(item, list) else item for key, item in stored.items()}
        return cls(**values)


DEFAULT_TRUNK = replace(Trunk.named("resnet18.a1_in1k"), view="polar", size=(128, 64), stages=(0, 1, 2, 3), bands=4)


def preprocessing() -> dict[str, int]:
    """The versions of the steps between a screen and a model's input."""
    from liverd.models.ultrasound import cleaning

    return {"cleaning": cleaning.VERSION, "features": VERSION}


@dataclass(frozen=True)
class FeatureSpec:
    """The default trunk always runs, because both refusal checks read it. Any other trunk runs as well."""

    trunk: Trunk = DEFAULT_TRUNK

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        settings = bundle.manifest.settings
        if settings["preprocessing"] != preprocessing():
            raise InputError(
                f"{bundle.path} was trained by a version of liverd that prepares images differently, "
                "so its calibration does not hold here. Train it again."
            )
        return cls(Trunk.from_json(settings["recipe"]["trunk"]))

    @property
    def trunks(self) -> dict[str, Trunk]:
        """By the name of the feature that each one fills."""
        return {"generic": DEFAULT_TRUNK, self.embedding: self.trunk}

    @property
    def embedding(self) -> str:
        """The feature that holds the trunk's output."""
        return "generic" if self.trunk == DEFAULT_TRUNK else "embedding"

    @property
    def encoders(self) -> dict[str, str | None]:
        return {trunk.name: trunk.sha256 for trunk in (self.trunk, DEFAULT_TRUNK)}

    @property
    def key(self) -> str:
        """Equal keys mean interchangeable features."""
        from liverd.models.ultrasound import liver_check

        trunks = {name: asdict(trunk) for name, trunk in self.trunks.items()}
        described = json.dumps([preprocessing(), liver_check.VERSION, trunks], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:16]


DEFAULT_SPEC = FeatureSpec()
