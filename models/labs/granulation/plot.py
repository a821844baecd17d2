"""Draws a granulation's trapezoids."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from liverd.models.labs.analytes import ANALYTES
from liverd.models.labs.granulation.model import GranulationModel
from liverd.models.labs.panels import input_words

STYLES = (("#0072B2", "-"), ("#E69F00", "--"), ("#882255", "-."))


def plot_granules(model: GranulationModel, path: Path) -> None:
    """A row for each attribute, and a column for the lowest, second and highest level."""
    levels = model.granules.shape[2]
    shown = sorted({0, 1, levels - 1})
    figure = Figure(figsize=(3.4 * len(shown), 0.8 + 1.3 * len(model.names)), layout="constrained")
    grid = figure.subplots(len(model.names), len(shown), sharex="row", sharey=True, squeeze=False)
    for name, granules, row in zip(model.names, model.granules, grid, strict=True):
        for level, axes in zip(shown, row, strict=True):
            for corners, words, (colour, dashes) in zip(granules[:, level], model.words, STYLES, strict=False):
                axes.plot(np.exp(corners), [0, 1, 1, 0], color=colour, linestyle=dashes, label=words)
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set_xticks([float(f"{tick:.2g}") for tick in np.exp(np.linspace(granules.min(), granules.max(), 5))])
            axes.minorticks_off()
            axes.spines[["top", "right"]].set_visible(False)
        row[0].set_ylabel(f"{input_words(name)}\n{ANALYTES[name].unit if name in ANALYTES else 'years'}")
    for level, axes in zip(shown, grid[0], strict=True):
        axes.set_title(f"Membership at level {level + 1} of {levels}", fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=80)
