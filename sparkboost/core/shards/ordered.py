"""A shard that keeps its rows in order of their nodes, so that a level can be read node by node."""

import numpy as np

from sparkboost.core.compiling.jit import lean_kernel
from sparkboost.core.data.rows import Rows
from sparkboost.core.shards import draws, partition
from sparkboost.core.shards.draws import Sizing
from sparkboost.core.shards.partition import SAMPLED, Partition
from sparkboost.core.shards.shard import DigitSearch, Leaves, Shard, ShardBuilder, weigh_digit


class OrderedShard(Shard):
    def __init__(
        self,
        builder: ShardBuilder[Shard],
        training: Rows,
        held_out: Rows,
        counts_rows: bool = True,
    ) -> None:
        super().__init__(builder, training, held_out, counts_rows)
        nodes = builder.trees_at_once * builder.nodes_per_tree
        self.partition = Partition.allocate(len(training), builder.trees_at_once, nodes)
        self.chances = np.ones(len(training) if self.config.samples_by_gradient else 0, np.float32)

    def weigh_by_chance(self, sizing: Sizing, threshold: float) -> None:
        draws.weigh_by_chance(self.gradients, sizing, threshold, self.chances)
        self._mark_rows()

    def start_trees(self, keys: list[int]) -> None:
        odds = (float(self.config.subsampling_rate), self.chances)
        for tree, key in enumerate(keys):
            partition.fill_root(self.partition, tree, self.hashes, np.uint64(key), *odds)

    def add_leaves(self, leaves: Leaves) -> None:
        order, spans, _ = self.partition
        for output, ids, values in leaves:
            partition.add_leaves(order, spans[ids], output, values, self.training.margins)

    def totals(self, ids: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        totals = np.empty((len(ids), 2), np.int64)
        partition.node_totals(self.partition, ids.copy(), outputs.copy(), self.gradients, totals)
        return totals

    def sum_roots(self, outputs: np.ndarray) -> np.ndarray:
        return self.totals(np.arange(len(outputs), dtype=np.int32), outputs)

    def weigh_residuals(self, search: DigitSearch) -> np.ndarray:
        sums = np.zeros((len(search.leaves), 1 << search.bits), np.int64)
        _weigh_digits(self.partition, self.residual_keys, self.gradients, search, sums)
        return sums


@lean_kernel
def _weigh_digits(
    rows: Partition, keys: np.ndarray, gradients: np.ndarray, search: DigitSearch, sums: np.ndarray
) -> None:
    for slot, leaf in enumerate(search.leaves):
        own_keys, own = keys[search.outputs[slot]], gradients[search.outputs[slot]]
        for row in rows.order[rows.spans[leaf, SAMPLED, 0] : rows.spans[leaf, SAMPLED, 1]]:
            weigh_digit(search, slot, own_keys, own, row, sums)
