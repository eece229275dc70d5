"""How the SHAP value of a cross is shared among its columns.

Each takes its fixed share, and a correction that sums to 0. That follows from the cross's *effect*:
the steps that the trees take along it, each times the share of the rows that meet it.

- Of two columns, each gets half of what its own value alone says of the effect, less half of what
  the other's says. These are the Shapley values of two independent players.
- A projection's columns get their own term times the effect's slope, less their share of all that.
  These are the Shapley values of a sum of many independent terms (Aumann and Shapley, 1974), whose
  slope is the mean on the way from the centre to the row.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sparkboost.core.compiling import kernel
from sparkboost.core.data.matrix import Features, feature_columns
from sparkboost.core.features.crosses import OfTwo
from sparkboost.core.features.projections import Projection
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.tree import LEAF, Forest

_GRID = np.linspace(-8, 8, 161)  # of a projection's values. Independent terms have a variance of 1
_STOPS = (np.arange(16) + 0.5) / 16  # on the way

_Correction = Callable[[Features], np.ndarray]  # [outputs, the cross's columns, rows]


class _Steps(NamedTuple):
    """Along one cross."""

    thresholds: np.ndarray  # ascending
    rises: np.ndarray  # [outputs, thresholds]
    default_left: np.ndarray


class _Sharing(NamedTuple):
    players: np.ndarray  # the cross's columns, as positions among the used ones
    shares: np.ndarray
    correction: _Correction | None


# For large tables of pairs they take longer to find than a batch takes to explain.
_SHARINGS: WeakKeyDictionary[Ensemble, list[_Sharing]] = WeakKeyDictionary()


def share_crosses(
    ensemble: Ensemble, crosses: np.ndarray, credits: np.ndarray, rows: Features
) -> None:
    """Of [outputs, players, rows], add those of the crosses to the columns' before them.

    `crosses` are all those features that the trees test, ascending.
    """
    if ensemble not in _SHARINGS:
        _SHARINGS[ensemble] = _sharings(ensemble, crosses) if len(crosses) else []
    for at, sharing in enumerate(_SHARINGS[ensemble], len(ensemble.used_columns)):
        parts = credits[:, at, None] * sharing.shares[:, None]
        credits[:, sharing.players] += parts + (
            sharing.correction(rows) if sharing.correction else 0
        )


def _sharings(ensemble: Ensemble, crosses: np.ndarray) -> list[_Sharing]:
    forest, found = ensemble.forest, []
    nodes, rises = forest.nodes, _rises(forest)
    outputs = np.repeat(forest.outputs, np.diff(forest.roots))
    splits = np.flatnonzero((nodes["left"] != LEAF) & np.isin(nodes["feature"], crosses))
    splits = splits[np.lexsort((nodes["threshold"][splits], nodes["feature"][splits]))]
    by_cross = np.split(splits, nodes["feature"][splits].searchsorted(crosses[1:]))
    for feature, own in zip(crosses.tolist(), by_cross, strict=True):
        by_output = rises[own] * (outputs[own] == np.arange(ensemble.num_outputs)[:, None])
        steps = _Steps(nodes["threshold"][own], by_output, nodes["default_left"][own])
        cross, position = ensemble.derived[feature - ensemble.schema.width]
        by_column, correction = cross.shares(position), None
        shares = np.array(list(by_column.values()))
        if isinstance(cross, Projection):
            correction = _by_slope(cross, shares, steps)
        elif isinstance(cross, OfTwo) and len(shares) == 2:
            correction = _by_each_alone(cross, position, steps)
        found.append(
            _Sharing(ensemble.used_columns.searchsorted(list(by_column)), shares, correction)
        )
    return found


def _by_each_alone(cross: OfTwo, position: int, steps: _Steps) -> _Correction:
    thresholds, levels = steps.thresholds, np.pad(steps.rises.cumsum(axis=1), ((0, 0), (1, 1)))
    levels[:, -1] = steps.rises[:, ~steps.default_left].sum(axis=1)

    def effect(values: np.ndarray) -> np.ndarray:
        return levels[:, np.where(np.isnan(values), -1, thresholds.searchsorted(values, "right"))]

    means = [cross.given(side, position, effect) for side in (0, 1)]

    def correction(rows: Features) -> np.ndarray:
        first, second = (
            mean(feature_columns(rows, np.array([column]))[0].astype(np.float64))
            for mean, column in zip(means, (cross.first, cross.second), strict=True)
        )
        return np.stack([first - second, second - first], axis=1) / 2

    return correction


def _by_slope(cross: Projection, shares: np.ndarray, steps: _Steps) -> _Correction:
    places = _GRID[:-1].searchsorted(steps.thresholds - (_GRID[1] - _GRID[0]) / 2)
    slopes = [np.bincount(places, own, len(_GRID)) @ _slopes_of_steps() for own in steps.rises]

    def correction(rows: Features) -> np.ndarray:
        values = sum(terms := cross.terms(rows))
        at_rows = np.array([np.interp(values, _GRID, own) for own in slopes])
        return at_rows[:, None] * (terms - shares[:, None] * values)

    return correction


@cache
def _slopes_of_steps() -> np.ndarray:
    """[a step's place, a row's value]. The terms not yet known blur the step."""
    step, value, stop = np.ix_(_GRID, _GRID, _STOPS)
    densities = np.exp(-((step - stop * value) ** 2) / (2 * (1 - stop)))
    return (densities / np.sqrt(2 * np.pi * (1 - stop))).mean(axis=2)


@kernel
def _rises(forest: Forest) -> np.ndarray:
    """How much the mean rises at each split, times the share of the rows that meet it."""
    nodes, roots, outputs, _, _ = forest
    means, rises = np.empty(len(nodes)), np.zeros(len(nodes))
    for tree in range(len(outputs)):
        root, stop = roots[tree], roots[tree + 1]
        for at in range(stop - 1, root - 1, -1):  # children come after their parent
            node = nodes[at]
            means[at] = node["value"]
            if node["left"] == LEAF:
                continue
            left = root + node["left"]
            cover = nodes[left]["cover"] + nodes[left + 1]["cover"]
            rise = means[left + 1] - means[left]
            means[at] = means[left] + rise * (nodes[left + 1]["cover"] / cover if cover else 0.5)
            rises[at] = rise * cover / max(nodes[root]["cover"], cover) if cover else 0.0
    return rises
