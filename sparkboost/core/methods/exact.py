"""`exact`: every distinct value is a candidate (Chen and Guestrin, algorithm 1).

A shard holds all rows of some features and finds their best splits, and the driver keeps the best.
Very wide data uses these shards for `hist` and `approx` too, since no histogram then travels. A
shard that sees a whole column needs no sketch: it takes the weighted quantiles themselves.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sparkboost.core.compiling import inline, lean_kernel
from sparkboost.core.data.rows import Rows
from sparkboost.core.methods.column_blocks import PresortedShard, Runs, SortedColumns, collect
from sparkboost.core.methods.method import SplitFinder
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.shards.backend import Backend
from sparkboost.core.shards.messages import FindSplits, ProposeBins
from sparkboost.core.shards.partition import SAMPLED
from sparkboost.core.shards.shard import ShardBuilder, as_nodes
from sparkboost.core.splits import search
from sparkboost.core.splits.search import SPLIT, Level, SplitRules, Splits
from sparkboost.core.splits.thresholds import best_threshold


@dataclass(frozen=True)
class ColumnShardBuilder(ShardBuilder["ColumnShard"]):
    has_missing: np.ndarray

    by_column = True

    @property
    def bins_per_tree(self) -> bool:
        return self.config.tree_method == "approx" and self.config.split_proposal == "global"

    @property
    def trees_at_once(self) -> int:
        return 1 if self.bins_per_tree else super().trees_at_once

    def build(
        self, blocks: Iterable[Rows], model: Ensemble, index: int, count: int
    ) -> "ColumnShard":
        blocks = _split_validation_rows(blocks, index, count)
        return ColumnShard(self, blocks, model, slice(index, None, count))


class ColumnShard(PresortedShard):
    def __init__(
        self, builder: ColumnShardBuilder, blocks: Iterable[Rows], model: Ensemble, columns: slice
    ) -> None:
        super().__init__(builder, blocks, model, builder.features[columns].copy())
        self.counts_rows = columns.start == 0
        self.has_missing = builder.has_missing[columns].copy()
        is_binned = builder.bins_per_tree or self.config.tree_method == "hist"
        # What the search sees of each entry: its value, or the least value of its bin.
        self.keys = self.columns.values.copy() if is_binned else self.columns.values[:0].copy()
        if self.config.tree_method == "hist":
            labels, given = self.training.labels, self.training.weights
            weights = np.ones(len(labels)) if given is None else given
            _bin_columns(self.columns, weights, self.config.max_bins, self.keys)

    def propose_bins(self, output: int) -> None:
        rows = self.partition.order[slice(*self.partition.spans[0, SAMPLED])]
        weights = np.zeros(len(self.training.labels))
        weights[rows] = self.gradients[output, rows, 1]
        _bin_columns(self.columns, weights, self.config.max_bins, self.keys)

    def best_splits(self, level: Level) -> Splits:
        config, nodes = self.config, level.nodes.copy()
        values = self.keys if len(self.keys) else self.columns.values
        is_exact = config.tree_method == "exact"
        local_bins = config.max_bins if config.split_proposal == "local" else 0
        best, sides = np.zeros(len(nodes), SPLIT), [np.zeros(0, np.uint8)] * len(nodes)
        for part, runs in self.runs_by_tree(nodes):
            nodes["grad"][part], nodes["hess"][part] = runs.totals.T
            work = (nodes[part], level.rules, is_exact, local_bins, best[part])
            _search(self.columns, values, self.has_missing, runs, *work)
            found = part.start + np.flatnonzero(best["gain"][part] > 0)
            parents = nodes["id"][found]
            goes_left = self.sides(parents, as_nodes(best[found]), slice(0, len(found)))
            for slot, parent in zip(found.tolist(), parents.tolist(), strict=True):
                sides[slot] = np.packbits(goes_left[self.partition.rows_of(parent)])
        return Splits(best, sides=sides)


def _split_validation_rows(blocks: Iterable[Rows], index: int, count: int) -> Iterator[Rows]:
    for block in blocks:
        if block.held_out:
            keys = block.hashes if block.groups is None else block.groups
            block = block.take(np.flatnonzero(keys % count == index))
        yield block


class ColumnFinder(SplitFinder):
    def __init__(self, backend: Backend[ColumnShard], builder: ColumnShardBuilder) -> None:
        self._backend, self._builder = backend, builder

    def best_splits(self, level: Level) -> Splits:
        builder, first = self._builder, level.nodes[0]
        if builder.bins_per_tree and first["parent"] < 0:
            self._backend.update(ProposeBins(int(first["output"])))
        allowed = level.rules.allowed
        if allowed.nbytes <= builder.config.pass_bytes:
            return self._search(level)
        step = max(builder.config.pass_bytes // allowed.shape[1], 1)
        parts = map(_without_unused_masks, level.parts(step))
        return search.join([self._search(part) for part in parts])

    def _search(self, level: Level) -> Splits:
        nbytes = self._builder.trees_at_once * self._builder.training_rows // 8
        return self._backend.ask(FindSplits(level, nbytes=nbytes))


def _without_unused_masks(level: Level) -> Level:
    """A mask has a bit for every feature, so on wide data a level's can exceed a pass's budget."""
    nodes = level.nodes.copy()
    masks, nodes["mask"] = np.unique(nodes["mask"], return_inverse=True)
    return Level(nodes, level.rules._replace(allowed=level.rules.allowed[masks]))


@lean_kernel
def _search(
    columns: SortedColumns,
    values: np.ndarray,
    has_missing: np.ndarray,
    runs: Runs,
    nodes: np.ndarray,
    rules: SplitRules,
    is_exact: bool,
    local_bins: int,
    best: np.ndarray,
) -> None:
    touched = 0
    for column, feature in enumerate(columns.features):
        if len(rules.allowed) == 1 and not search.is_allowed(rules.allowed, 0, feature):
            continue
        touched = collect(columns, values, column, runs, touched)
        direction = search.direction_of(rules.monotone, feature)
        for slot in runs.touched[:touched]:
            node, start, stop = nodes[slot], runs.starts[slot], runs.stops[slot]
            if not search.can_split(node["hess"], rules.penalty):
                continue
            if not search.is_allowed(rules.allowed, node["mask"], feature):
                continue
            if 0 < local_bins < stop - start:
                stop = _merge_into_bins(runs, slot, local_bins)
            sums, own = runs.sums, best[slot]
            if is_exact and not has_missing[column] and not rules.random_thresholds:
                # XGBoost's `exact` then takes the highest of tied thresholds, so none go rightward.
                size, penalty = stop - start, rules.penalty
                candidate = search.best_position(
                    sums, start, stop, size - size, size, node, penalty, direction + 0, own["gain"]
                )
            else:
                lacks = runs.missing[slot, 0] != 0 or runs.missing[slot, 1] != 0
                candidate = best_threshold(sums, start, stop, lacks, feature, node, rules, own)
            if search.improves(own, candidate.gain, feature):
                threshold = search.threshold_at(runs.values, start, stop, candidate.position)
                if is_exact and start < candidate.position < stop:
                    threshold = _midpoint(runs.values[candidate.position - 1], threshold)
                search.keep(own, candidate, feature, threshold)


@inline
def _midpoint(below: np.float32, above: np.float32) -> np.float32:
    middle = np.float32((np.float64(below) + np.float64(above)) / 2)
    return middle if middle > below else above


@inline
def _quantile_of(weight_below: float, total: float, max_bins: int) -> int:
    return min(int(weight_below / total * max_bins), max_bins - 1) if total > 0 else 0


@inline
def _merge_into_bins(runs: Runs, slot: int, max_bins: int) -> int:
    """Join a node's neighbouring values into bins of about equal hessian. Returns the new end."""
    total = float(runs.totals[slot, 1] - runs.missing[slot, 1])
    last, below, quantile = runs.starts[slot] - 1, 0.0, -1
    for at in range(runs.starts[slot], runs.stops[slot]):
        grad, hess = runs.sums[at, 0], runs.sums[at, 1]
        if _quantile_of(below, total, max_bins) != quantile:
            last, quantile = last + 1, _quantile_of(below, total, max_bins)
            runs.values[last], runs.sums[last, 0], runs.sums[last, 1] = runs.values[at], 0, 0
        runs.sums[last, 0] += grad
        runs.sums[last, 1] += hess
        below += hess
    return last + 1


@lean_kernel
def _bin_columns(
    columns: SortedColumns, weights: np.ndarray, max_bins: int, keys: np.ndarray
) -> None:
    """Give each entry the least value of its bin. No bin spans the absent zeros."""
    values = columns.values
    for column in range(len(columns.features)):
        start, stop = columns.starts[column], columns.starts[column + 1]
        while stop > start and values[stop - 1] != values[stop - 1]:
            stop -= 1
        total, distinct = 0.0, 0
        for entry in range(start, stop):
            total += weights[columns.rows[entry]]
            distinct += entry == start or values[entry] != values[entry - 1]
        below, quantile, key = 0.0, -1, np.float32(0)
        for entry in range(start, stop):
            if entry == start or values[entry] != values[entry - 1]:
                current = _quantile_of(below, total, max_bins)
                if distinct <= max_bins or current != quantile or key < 0 < values[entry]:
                    quantile, key = current, values[entry]
            keys[entry] = key
            below += weights[columns.rows[entry]]
