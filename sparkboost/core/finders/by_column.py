"""`exact`, and very wide data: the shards find the splits, and the driver keeps the best."""

from functools import partial

from sparkboost.core.backend import Backend, Query
from sparkboost.core.shards import by_column
from sparkboost.core.splitting import Level, Splits


class ColumnFinder:
    def __init__(self, backend: Backend, recipe: by_column.ColumnRecipe) -> None:
        self._backend, self._recipe = backend, recipe

    def best_splits(self, level: Level) -> Splits:
        recipe, first = self._recipe, level.nodes[0]
        if recipe.bins_per_tree and first["parent"] < 0:
            self._backend.update(partial(by_column.propose_bins, int(first["output"])))
        read = partial(by_column.best_splits, level)
        nbytes = recipe.trees_at_once * recipe.training_rows // 8
        return self._backend.ask(Query(read, by_column.better_splits, nbytes))
