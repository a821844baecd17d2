"""Training the anatomy network."""

from pathlib import Path
from typing import Annotated

import typer

from liverd.daemon.cli.options import ConfigOption, DeviceOption, EncoderDirOption, offline_settings, with_compute

app = typer.Typer()


@app.command()
def anatomy(
    data: Annotated[Path, typer.Option(help="Holds the public sets aul, byra2018, fetal-hc18 and breast-uclm.")],
    out: Annotated[Path, typer.Option(help="The folder to write the bundle to.")],
    steps: Annotated[int | None, typer.Option(min=1, help="By default, as many as for the bundled network.")] = None,
    config: ConfigOption = None,
    device: DeviceOption = None,
    encoder_dir: EncoderDirOption = None,
) -> None:
    """Rebuild the network that marks liver and renal cortex. Sites have no need to."""
    from liverd.daemon.offline.anatomy_examples import anatomy_examples
    from liverd.daemon.tasks.encoder_weights import EncoderWeights
    from liverd.models.bundle import check_bundle_target
    from liverd.models.ultrasound.anatomy.training.bundling import train_anatomy
    from liverd.models.ultrasound.anatomy.training.fitting import AnatomyRecipe
    from liverd.models.ultrasound.features.spec import KNOWN_CHECKSUMS
    from liverd.models.ultrasound.inference.torch_runner import choose_device

    check_bundle_target(out)
    settings = with_compute(offline_settings(config), device=device, encoder_dir=encoder_dir)
    recipe, examples = AnatomyRecipe(steps=steps) if steps else AnatomyRecipe(), anatomy_examples(data)
    weights = EncoderWeights(settings.encoder_dir, download=True)(recipe.encoder, KNOWN_CHECKSUMS[recipe.encoder])
    print(f"Wrote {train_anatomy(examples, recipe, weights, choose_device(settings.compute.device), out).id} to {out}.")
