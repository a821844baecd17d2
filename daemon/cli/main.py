"""The `liverd` program."""

import gc
import os
import sys
import warnings
from typing import Annotated

import typer

from liverd.daemon.cli import (
    cluster,
    compare,
    data,
    demo,
    labels,
    labs,
    models,
    operate,
    preview,
    pull,
    quality,
    replay,
    scintigraphy,
    train_anatomy,
    train_labs,
    train_ultrasound,
    users,
    worklist,
)
from liverd.models.errors import LiverdError

# Rich's help costs more than the rest of the start-up, and its tracebacks print local values.
app = typer.Typer(
    help="Grades fatty liver from ultrasound beside a PACS, and scores it from lab results.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
train = typer.Typer(no_args_is_help=True)
for trainers in (train_ultrasound.app, train_labs.app, train_anatomy.app, scintigraphy.train_app):
    train.add_typer(trainers)
for module in (demo, operate, preview, replay, pull, scintigraphy, data, quality):
    app.add_typer(module.app)
app.add_typer(worklist.app, name="worklist")
for name, group, summary in (
    ("train", train, "Train a model and write its bundle."),
    ("labs", labs.app, "Score lab results, and import HL7 history."),
    ("labels", labels.app, "Import, review and export reference labels."),
    ("models", models.app, "List, compare, promote and roll back models."),
    ("compare", compare.app, "Compare published methods on labelled exams."),
    ("cluster", cluster.app, "Run a Dask scheduler or worker for liverd."),
    ("users", users.app, "Manage console accounts."),
):
    app.add_typer(group, name=name, help=summary, no_args_is_help=True)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"liverd {version('liverd')}")
        raise typer.Exit


@app.callback()
def _program_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declares the options that come before any command."""


def main() -> None:
    # Whatever liverd writes may hold patient data.
    os.umask(0o077)
    # Libraries warn of their own deprecations, which a user can do nothing about.
    warnings.simplefilter("ignore", FutureWarning)
    # Looking for plugins reads the metadata of every installed package, and a plugin could export settings.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    # numpy and scipy each keep a thread spinning on every core, which makes training five times as slow.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting as often as the default does takes a fifth of the time that imports need.
    gc.set_threshold(50_000)
    try:
        app()
    except LiverdError as error:
        sys.exit(f"liverd: {error}")
    except OSError as error:
        sys.exit(f"liverd: {error.filename}: {error.strerror}." if error.filename else f"liverd: {error}")
    finally:
        gc.freeze()
