"""`exact`, and very wide data: the shards find the splits, and the driver keeps the best."""

from functools import partial

import numpy as np

from sparkboost.core.backend import Backend, Query
from sparkboost.core.shards import by_column
from sparkboost.core.splitting import Level, Splits, join


class ColumnFinder:
    def __init__(self, backend: Backend, recipe: by_column.ColumnRecipe) -> None:
        self._backend, self._recipe = backend, recipe

    def best_splits(self, level: Level) -> Splits:
        recipe, first = self._recipe, level.nodes[0]
        if recipe.bins_per_tree and first["parent"] < 0:
            self._backend.update(partial(by_column.propose_bins, int(first["output"])))
        allowed = level.rules.allowed
        if allowed.nbytes <= recipe.config.pass_bytes:
            return self._search(level)
        step = max(recipe.config.pass_bytes // allowed.shape[1], 1)
        parts = (level.nodes[start : start + step] for start in range(0, len(level.nodes), step))
        return join([self._search(_with_own_masks(nodes, level)) for nodes in parts])

    def _search(self, level: Level) -> Splits:
        read = partial(by_column.best_splits, level)
        nbytes = self._recipe.trees_at_once * self._recipe.training_rows // 8
        return self._backend.ask(Query(read, by_column.better_splits, nbytes))


def _with_own_masks(nodes: np.ndarray, level: Level) -> Level:
    """A mask has a bit for every feature, so on wide data a level's can exceed a pass's budget."""
    own = nodes.copy()
    masks, own["mask"] = np.unique(nodes["mask"], return_inverse=True)
    return Level(own, level.rules._replace(allowed=level.rules.allowed[masks]))
