"""The shard of `sampled`: binned rows that go through a whole tree in one pass.

A *shape* is a tree as the sample grew it. The grower may keep only its upper part, and numbers the
nodes in its own way. So rows stay at the shape's leaves, and the grower's ids are mapped to them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparkboost.core.binning.cuts import Binner
from sparkboost.core.compiling.intrinsics import add_pair
from sparkboost.core.compiling.jit import inline, kernel, lean_kernel
from sparkboost.core.data.features import SparseFeatures
from sparkboost.core.data.hashing import uniform
from sparkboost.core.data.rows import Rows
from sparkboost.core.errors import InputError
from sparkboost.core.losses.ranking import query_starts, query_weights
from sparkboost.core.methods.hist.shard import BinnedShardBuilder
from sparkboost.core.methods.sampled.rarity import Boosts
from sparkboost.core.methods.sampled.routing import Router, add_values, left_children
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.tree import Forest
from sparkboost.core.shards.draws import BUCKETS, ROWS_IN_CACHE, count_by_bucket, row_sizes
from sparkboost.core.shards.gathering import gather
from sparkboost.core.shards.samples import Draw, Piece, row_bytes
from sparkboost.core.shards.shard import (
    DigitSearch,
    Leaves,
    NodeSplits,
    Shard,
    ShardBuilder,
    stretches,
    weigh_digit,
)


@dataclass(frozen=True)
class RoutedShardBuilder(ShardBuilder["RoutedShard"]):
    binned: BinnedShardBuilder  # also makes the driver's shards of the sample
    boosts: Boosts

    looks_back = True

    def build(
        self, blocks: Iterable[Rows], model: Ensemble, index: int, count: int
    ) -> "RoutedShard":
        binner = Binner(self.binned.cuts, self.width, self.binned.sparse)
        return RoutedShard(self, index, *gather(blocks, model, binner))


class RoutedShard(Shard):
    def __init__(
        self, builder: RoutedShardBuilder, index: int, training: Rows, held_out: Rows
    ) -> None:
        super().__init__(builder, training, held_out)
        self.index, self.cuts = index, builder.binned.cuts
        self.boosts = builder.boosts.of_rows(training, self.cuts)
        if isinstance(training.features, SparseFeatures):
            training = replace(training, features=training.features.without_indices())
        self.bins = training.features
        if training.groups is not None:
            self._check_queries(training.groups, builder.training_rows)
        trees, nodes = builder.trees_at_once, builder.trees_at_once * builder.nodes_per_tree
        self.keys = np.zeros(trees, np.uint64)
        self.leaves = np.zeros((trees, len(training)), np.uint32)  # of each row, in the shapes
        self.roots = np.zeros(trees + 1, np.int64)  # then the count of nodes, to the end
        self.lefts = np.zeros(nodes, np.int32)
        self.leaf_sums = np.zeros((nodes, 2), np.int64)
        self.places = np.zeros(nodes, np.int32)  # the grower's ids, in the shapes

    def _check_queries(self, groups: np.ndarray, all_rows: int) -> None:
        config, starts = self.config, query_starts(groups)
        nbytes = np.add.reduceat(self._bytes(np.arange(len(groups))), starts[:-1]).max()
        rows = np.diff(starts).max()
        if 2 * nbytes > config.sample_bytes or 2 * rows > config.sample_rows < all_rows:
            raise InputError(
                f"treeMethod='sampled' draws whole queries, and groupCol has one of {rows:,} rows, "
                f"which is more than half of a sample at sampleRows={config.sample_rows:,}. Raise "
                "sampleRows, or use treeMethod='hist'."
            )

    def start_trees(self, keys: list[int]) -> None:
        self.keys[: len(keys)] = keys

    def route_rows(self, shapes: Forest) -> None:
        count, router = len(shapes.outputs), Router(shapes, self.cuts)
        self.roots[:count] = self.places[:count] = shapes.roots[:count]
        self.roots[count:] = len(shapes.nodes)
        self.lefts[: len(shapes.nodes)] = left_children(shapes)
        self.leaf_sums[: len(shapes.nodes)] = 0
        for tree, output in enumerate(shapes.outputs.tolist()):
            router.route(self.bins, tree, self.leaves[tree])
            _sum_leaves(self.leaves[tree], self.gradients[output], self._odds(tree), self.leaf_sums)

    def _odds(self, tree: int) -> "_Odds":
        return self.hashes, self.keys[tree], float(self.config.subsampling_rate)

    def sum_leaves(self) -> np.ndarray:
        return self.leaf_sums[: self.roots[-1]].copy()

    def sum_roots(self, outputs: np.ndarray) -> np.ndarray:
        return np.add.reduceat(self.leaf_sums[: self.roots[-1] or 1], self.roots[: len(outputs)])

    def split_rows(self, splits: NodeSplits) -> None:
        ids, lefts = splits.tests.nodes["left"], self.lefts[self.places[splits.parents]]
        self.places[ids], self.places[ids + 1] = lefts, lefts + 1

    def _slots(self, ids: np.ndarray) -> np.ndarray:
        """For each node of the shapes, the position in `ids` of the leaf that it lies in."""
        slots = np.full(self.roots[-1], -1)
        slots[self.places[ids]] = np.arange(len(ids))
        _hand_down(self.lefts, slots)
        return slots

    def add_leaves(self, leaves: Leaves) -> None:
        outputs, ids, values = zip(*leaves, strict=True)
        by_node = np.concatenate(values)[self._slots(np.concatenate(ids))]
        for tree, output in enumerate(outputs):
            add_values(self.leaves[tree], by_node, output, self.training.margins)

    def weigh_residuals(self, search: DigitSearch) -> np.ndarray:
        sums = np.zeros((len(search.leaves), 1 << search.bits), np.int64)
        rows = (self._slots(search.leaves), self.residual_keys, self.gradients)
        for tree in np.flatnonzero(np.diff(self.roots)).tolist():
            _weigh_digits(self.leaves[tree], *rows, self._odds(tree), search, sums)
        return sums

    def add_trees(self, forest: Forest) -> None:
        Router(forest, self.cuts).add_margins(self.bins, self.training.margins)
        self.score_validation_rows(forest)

    def _priorities(self, draw: Draw) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For stretches of rows: the first of them, their sizes and their priorities."""
        for part in stretches(self.training, ROWS_IN_CACHE):
            sizes, groups = row_sizes(self.gradients, part.start, part.stop, draw.sizing), None
            if len(self.boosts):
                sizes *= self.boosts[part]
            if self.training.groups is not None:
                starts = query_starts(groups := self.training.groups[part])
                sizes = np.repeat(query_weights(sizes.astype(np.float64), starts), np.diff(starts))
            yield part.start, sizes, draw.priorities(sizes, self.hashes[part], groups)

    def _bytes(self, rows: np.ndarray) -> np.ndarray:
        return row_bytes(self.bins, rows, self.config.num_outputs)

    def count_priorities(self, draw: Draw) -> np.ndarray:
        counts = np.zeros((2, BUCKETS), np.int64)
        for start, _, priorities in self._priorities(draw):
            nbytes = self._bytes(np.arange(start, start + len(priorities)))
            counts += (count_by_bucket(priorities), count_by_bucket(priorities, nbytes))
        return counts

    def piece(self, draw: Draw, floor: float, most_bytes: np.ndarray | None) -> Piece:
        rows, sizes = [np.zeros(0, np.int64)], [np.zeros(0, np.float32)]
        for start, own_sizes, priorities in self._priorities(draw):
            above = np.flatnonzero(priorities > floor)
            rows.append(start + above)
            sizes.append(own_sizes[above])
        chosen, own = np.concatenate(rows), self.training
        nbytes = int(self._bytes(chosen).sum())
        if most_bytes is not None and nbytes > most_bytes[self.index]:
            return Piece(self.index, nbytes, None, sizes[0])
        whole = Rows(self.bins, own.labels, self.hashes, own.weights, own.margins, own.groups)
        return Piece(self.index, nbytes, whole.take(chosen), np.concatenate(sizes))


_Odds = tuple[np.ndarray, np.uint64, float]  # the rows' hashes, a tree's key and `subsamplingRate`


@inline
def _is_seen(odds: _Odds, row: int) -> bool:
    hashes, key, rate = odds
    return rate == 1 or uniform(key, hashes[row]) < rate


@lean_kernel
def _sum_leaves(leaves: np.ndarray, gradients: np.ndarray, odds: _Odds, sums: np.ndarray) -> None:
    for row in range(len(leaves)):
        seen = np.int64(_is_seen(odds, row))
        add_pair(
            sums, 2 * np.int64(leaves[row]), seen * gradients[row, 0], seen * gradients[row, 1]
        )


@lean_kernel
def _weigh_digits(
    leaves: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    gradients: np.ndarray,
    odds: _Odds,
    search: DigitSearch,
    sums: np.ndarray,
) -> None:
    for row in range(len(leaves)):
        if _is_seen(odds, row):
            slot = slots[leaves[row]]
            output = search.outputs[slot]
            weigh_digit(search, slot, keys[output], gradients[output], row, sums)


@kernel
def _hand_down(lefts: np.ndarray, slots: np.ndarray) -> None:
    for node, slot in enumerate(slots):
        if slot >= 0 and lefts[node]:
            slots[lefts[node]] = slots[lefts[node] + 1] = slot
