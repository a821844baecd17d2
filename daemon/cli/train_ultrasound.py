"""Training the ultrasound model."""

import os
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from liverd.daemon.cli.options import (
    ConfigOption,
    DeviceOption,
    EncoderDirOption,
    offline_settings,
    site_settings,
    with_compute,
)
from liverd.models.errors import InputError
from liverd.models.ultrasound.results import PATIENT_GROUPS

app = typer.Typer()


@app.command()
def ultrasound(
    out: Annotated[Path, typer.Option(help="The folder to write the bundle to.")],
    studies: Annotated[Path | None, typer.Option(help="DICOM files. Leave out to train on the daemon's store.")] = None,
    labels: Annotated[Path | None, typer.Option(help="The labels for --studies.")] = None,
    scanner: Annotated[
        list[str] | None, typer.Option(help="Only this scanner's stored exams, as `status` names it.")
    ] = None,
    trained_on: Annotated[str | None, typer.Option(help="How reports describe the training data.")] = None,
    fat_scale: Annotated[
        str, typer.Option(help="What fat_percent measures where the labels don't say, such as biopsy or MRI-PDFF.")
    ] = "",
    classes: Annotated[
        int | None, typer.Option(min=2, max=4, help="By default the most that can be calibrated.")
    ] = None,
    alpha: Annotated[float | None, typer.Option(help="The share of sets that may miss. 0.1 by default.")] = None,
    sets: Annotated[Literal["lac", "naive", "aps", "raps"] | None, typer.Option(help="The conformal method.")] = None,
    paper: Annotated[
        bool, typer.Option("--paper", help="Start from the published recipe instead of liverd's.")
    ] = False,
    encoder: Annotated[str | None, typer.Option(help="Any timm encoder.")] = None,
    network: Annotated[Literal["gat", "gin", "mlp", "max"] | None, typer.Option(help="What joins the images.")] = None,
    blocks: Annotated[int | None, typer.Option(min=1, max=2, help="The network's depth.")] = None,
    graph: Annotated[Literal["correlation", "nearest"] | None, typer.Option(help="How images are linked.")] = None,
    seed: Annotated[int | None, typer.Option(help="For the folds and the first weights.")] = None,
    includes: Annotated[
        str, typer.Option(help="Train on these patients too, and grade them: any of child,pregnant,transplant.")
    ] = "",
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Don't start from the bundled model.")] = False,
    config: ConfigOption = None,
    device: DeviceOption = None,
    encoder_dir: EncoderDirOption = None,
) -> None:
    """Train on labelled exams, validate by patient, and write a bundle."""
    from liverd.daemon.base.logs import configure_logging
    from liverd.daemon.offline.cohort import folder_cohort
    from liverd.daemon.offline.stored_cohort import stored_cohort
    from liverd.daemon.registry.catalogue import register
    from liverd.daemon.store.audit import shell_user
    from liverd.daemon.store.database import open_database
    from liverd.models.bundle import BUNDLED, CARD, check_bundle_target, read_bundle
    from liverd.models.labels.references import UNNAMED_FAT_SCALE
    from liverd.models.ultrasound.features.spec import Trunk
    from liverd.models.ultrasound.grading.recipe import Recipe
    from liverd.models.ultrasound.grading.scanners import scanner_lines

    if bool(studies) != bool(labels) or (studies and scanner):
        raise InputError(
            "Give both --studies and --labels for a folder, or neither for the store. --scanner is for the store."
        )
    groups = set(includes.replace(",", " ").split())
    if not groups <= set(PATIENT_GROUPS):
        raise InputError(f"--includes takes any of {','.join(PATIENT_GROUPS)}.")
    check_bundle_target(out)
    settings = with_compute(
        offline_settings(config) if studies else site_settings(config), device=device, encoder_dir=encoder_dir
    )
    configure_logging(settings.log_level)
    choices: dict[str, Any] = {
        "classes": classes,
        "alpha": alpha,
        "sets": sets,
        "network": network,
        "blocks": blocks,
        "graph": graph,
        "seed": seed,
    }
    if encoder:
        from liverd.daemon.tasks.encoder_weights import EncoderWeights, sha256_of

        weights = EncoderWeights(settings.encoder_dir, download=True)(encoder, Trunk.named(encoder).sha256)
        choices["trunk"] = Trunk(encoder, sha256_of(weights))
    recipe = replace(
        Recipe.paper() if paper else Recipe(), **{name: value for name, value in choices.items() if value is not None}
    )
    os.nice(settings.compute.offline_niceness)
    if studies and labels:
        cohort = folder_cohort(studies, labels, recipe.spec, settings, fat_scale, groups)
    else:
        with closing(open_database(settings, create=False)) as database:
            cohort = stored_cohort(database, recipe.spec, settings, scanner or (), groups)
    for problem in cohort.problems:
        print(problem, file=sys.stderr)
    from liverd.models.ultrasound.grading.training import train

    bundle = train(
        cohort.exams,
        recipe,
        out,
        cohort.description(trained_on),
        cohort.is_real,
        fat_scale or UNNAMED_FAT_SCALE,
        start_from=None if from_scratch else read_bundle(BUNDLED / "ultrasound"),
        may_choose=not (paper or network or blocks or graph),
        patient_groups=cohort.patient_groups,
    )
    if not studies:
        # The console then shows it, and the overview knows that promoting it comes next.
        with closing(open_database(settings, create=False)) as database:
            register(database, settings, bundle, shell_user())
    validation = bundle.manifest.validation
    print(f"Wrote {bundle.id} to {out}. {bundle.manifest.settings['task']}")
    if bundle.manifest.settings["started_from"]:
        print("It started from the bundled model.")
    if choice := bundle.manifest.settings["choice"]:
        print(choice)
    print(f"Validated on {validation.patients} {'' if cohort.is_real else 'simulated '}patients. {validation.method}")
    for name, figure in validation.metrics.items():
        print(f"  {name}: {figure}")
    for line in scanner_lines(bundle.manifest.settings):
        print(line)
    print(f"Read {out / CARD}, then run `liverd models promote {out}`.")
