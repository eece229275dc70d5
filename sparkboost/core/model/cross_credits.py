"""How the SHAP value of a cross is shared among its columns.

Each takes its fixed share. A projection's columns also get their own term times the model's slope
along it, less their share of all that. These are the Shapley values of a sum of many independent
terms (Aumann and Shapley, 1974), whose slope is the mean on the way from the centre to the row.
"""

from functools import cache

import numpy as np

from sparkboost.core.compiling import kernel
from sparkboost.core.data.matrix import Features
from sparkboost.core.features.projections import Projection
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.tree import LEAF, Forest

_GRID = np.linspace(-8, 8, 161)  # of a projection's values. Independent terms have a variance of 1
_STOPS = (np.arange(16) + 0.5) / 16  # on the way


class CrossCredits:
    def __init__(self, ensemble: Ensemble, crosses: np.ndarray) -> None:
        """`crosses` are features of the model, ascending."""
        self._used = ensemble.used_columns
        self._crosses = [ensemble.derived[at - ensemble.schema.width] for at in crosses.tolist()]
        steps = np.zeros((len(crosses), ensemble.num_outputs, len(_GRID)))
        if any(isinstance(cross, Projection) for cross, _ in self._crosses):
            _add_steps(ensemble.forest, crosses, _GRID, steps)
            steps = steps @ _slopes_of_steps()
        self._slopes = steps

    def share(self, credits: np.ndarray, rows: Features) -> None:
        """Of [outputs, players, rows], add those of the crosses to the columns' before them."""
        for number, (cross, position) in enumerate(self._crosses):
            by_column = cross.shares(position)
            shares = np.array(list(by_column.values()))[:, None]
            parts = credits[:, len(self._used) + number, None] * shares
            if isinstance(cross, Projection):
                values = sum(terms := cross.terms(rows))
                slopes = np.array([np.interp(values, _GRID, own) for own in self._slopes[number]])
                parts += slopes[:, None] * (terms - shares * values)
            credits[:, self._used.searchsorted(list(by_column))] += parts


@cache
def _slopes_of_steps() -> np.ndarray:
    """[a step's place, a row's value]. The terms not yet known blur the step."""
    step, value, stop = np.ix_(_GRID, _GRID, _STOPS)
    densities = np.exp(-((step - stop * value) ** 2) / (2 * (1 - stop)))
    return (densities / np.sqrt(2 * np.pi * (1 - stop))).mean(axis=2)


@kernel
def _add_steps(forest: Forest, features: np.ndarray, grid: np.ndarray, steps: np.ndarray) -> None:
    """How much each output rises at each threshold, for the share of the rows that meet it."""
    nodes, roots, outputs, _, _ = forest
    means = np.empty(len(nodes))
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
            number = np.searchsorted(features, node["feature"])
            if number < len(features) and features[number] == node["feature"] and cover:
                place = np.searchsorted(grid, node["threshold"] - (grid[1] - grid[0]) / 2)
                share = cover / max(nodes[root]["cover"], cover)
                steps[number, outputs[tree], min(place, len(grid) - 1)] += share * rise
