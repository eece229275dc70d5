"""Figures of quantiles and of survival."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from sparkboost.report import style

_SHOWN_RANGES = 120
_THIRDS = {"shortest": style.ORANGE, "middle": style.MUTED, "longest": style.BLUE}


def plot_coverage(
    levels: Sequence[float], labels: np.ndarray, quantiles: np.ndarray, before: np.ndarray | None
) -> Figure:
    """`quantiles` are [rows, levels], and so are those from `before` any calibration."""
    figure, (axes,) = style.panels()
    stages = {"calibrated": quantiles} | ({} if before is None else {"before": before})
    for (name, own), color in zip(stages.items(), style.AFTER_AND_BEFORE, strict=False):
        excess = 100 * ((labels[:, None] <= own).mean(axis=0) - levels)
        axes.plot(levels, excess, color=color, marker="o", markersize=4, label=name)
    axes.axhline(0, color=style.MUTED, linestyle=":", linewidth=1)
    axes.set_xlim(0, 1)
    style.name_axes(axes, "quantile", "points of coverage too many")
    if before is not None:
        style.legend(axes)
    return figure


def plot_ranges(labels: np.ndarray, quantiles: np.ndarray) -> Figure:
    """Some rows, in the order of their ranges' middles."""
    figure, (axes,) = style.panels()
    order = np.argsort(quantiles[:, 0] + quantiles[:, -1], kind="stable")
    rows = order[np.unique(np.linspace(0, len(order) - 1, _SHOWN_RANGES).astype(np.int64))]
    low, high, places = quantiles[rows, 0], quantiles[rows, -1], np.arange(len(rows))
    axes.vlines(places, low, high, color=style.PALE, linewidth=2)
    is_within = (low <= labels[rows]) & (labels[rows] <= high)
    colors = np.where(is_within, style.BLUE, style.ORANGE).tolist()
    axes.scatter(places, labels[rows], s=9, c=colors, linewidths=0, zorder=3)
    axes.set_xticks([])
    style.name_axes(axes, "rows, from low ranges to high", "label")
    return figure


def plot_survival(labels: np.ndarray, predictions: np.ndarray) -> Figure:
    """For each third of the rows by prediction. A censored time is negative."""
    figure, (axes,) = style.panels()
    thirds = np.searchsorted(np.quantile(predictions, [1 / 3, 2 / 3]), predictions)
    for third, (name, color) in enumerate(_THIRDS.items()):
        if (thirds == third).any():
            axes.step(*kaplan_meier(labels[thirds == third]), where="post", color=color, label=name)
    style.name_axes(axes, "time", "share without the event")
    style.legend(axes)
    return figure


def kaplan_meier(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times from 0, and the estimated share that outlasts each."""
    times, places, counts = np.unique(np.abs(labels), return_inverse=True, return_counts=True)
    at_risk = len(labels) - np.cumsum(counts) + counts
    lasting = np.cumprod(1 - np.bincount(places, labels > 0) / at_risk)
    return np.append(0, times), np.append(1, lasting)
