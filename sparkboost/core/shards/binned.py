"""The shard of `hist`: some rows, with each value replaced by its bin."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from sparkboost.core.cuts import Binner, Cuts, bin_of
from sparkboost.core.ensemble import Ensemble
from sparkboost.core.features import DenseFeatures
from sparkboost.core.intrinsics import choose, prefetch
from sparkboost.core.jit import kernel, lean_kernel
from sparkboost.core.rows import Rows
from sparkboost.core.shards import histogram
from sparkboost.core.shards.partition import LEFT_OUT, SAMPLED, Partition, divide
from sparkboost.core.shards.shard import Division, Recipe, Shard, gather
from sparkboost.core.tree import Forest, goes_left


@dataclass(frozen=True)
class BinnedRecipe(Recipe):
    cuts: Cuts
    sparse: bool  # keep only the stored entries

    def build(self, blocks: Iterable[Rows], model: Ensemble, index: int, count: int) -> Shard:
        binner = Binner(self.cuts, self.width, self.sparse)
        return BinnedShard(self, *gather(blocks, model, binner))


class BinnedShard(Shard):
    def __init__(self, recipe: BinnedRecipe, training: Rows, held_out: Rows) -> None:
        super().__init__(recipe, training, held_out)
        self.cuts, self.bins = recipe.cuts, training.features
        if isinstance(self.bins, DenseFeatures):
            # A histogram reads whole rows, but a split reads one column.
            self.by_column = np.empty(self.bins.values.shape[::-1], self.bins.values.dtype)
            _transpose(self.bins.values, self.by_column)
        else:  # a bin's number tells its column
            self.bins = replace(self.bins, indices=self.bins.indices[:0].copy())

    def divide(self, division: Division) -> None:
        bins, tests = self.bins, division.tests
        columns = np.searchsorted(self.cuts.features, tests.nodes["feature"])
        route = (self.partition, division.parents, tests, columns, self.cuts)
        if isinstance(bins, DenseFeatures):
            _divide_dense(*route, self.by_column)
        else:
            _divide_sparse(*route, bins.starts, bins.values)


def histograms(ids: np.ndarray, outputs: np.ndarray, shard: BinnedShard) -> np.ndarray:
    """int64 [nodes, bins, 2]. Sparse rows leave out the bins of their absent entries."""
    order, spans, _ = shard.partition
    sums = np.zeros((len(ids), shard.cuts.num_bins, 2), np.int64)
    bins, work = shard.bins, (order, spans[ids, SAMPLED], outputs, shard.gradients, sums)
    if isinstance(bins, DenseFeatures):
        histogram.add_dense(bins.values, shard.cuts.starts, *work)
    else:
        histogram.add_sparse(bins.starts, bins.values, *work)
    return sums


@kernel
def _ways(tests: Forest, test: int, lows: np.ndarray) -> np.ndarray:
    """1 for each bin that goes left. A bin goes where its least value goes."""
    ways = np.empty(len(lows), np.uint8)
    for at, low in enumerate(lows):
        ways[at] = goes_left(tests.nodes, tests.category_starts, tests.category_bits, test, low)
    return ways


@kernel
def _divide_dense(
    partition: Partition,
    parents: np.ndarray,
    tests: Forest,
    columns: np.ndarray,
    cuts: Cuts,
    by_column: np.ndarray,
) -> None:
    for test, column in enumerate(columns):
        ways = _ways(tests, test, cuts.lows[cuts.starts[column] : cuts.starts[column + 1]])
        divide(partition, parents[test], tests.nodes[test]["left"], by_column[column], ways)


@kernel
def _divide_sparse(
    partition: Partition,
    parents: np.ndarray,
    tests: Forest,
    columns: np.ndarray,
    cuts: Cuts,
    row_starts: np.ndarray,
    bins: np.ndarray,
) -> None:
    codes = np.empty(len(row_starts) - 1, np.uint16)
    for test, column in enumerate(columns):
        first, last = cuts.starts[column], cuts.starts[column + 1]
        absent_bin = bin_of(cuts.lows, first, last, cuts.absent)
        for kind in (SAMPLED, LEFT_OUT):
            span = partition.spans[parents[test], kind]
            _look_up(
                partition.order[span[0] : span[1]], row_starts, bins, first, last, absent_bin, codes
            )
        ways = _ways(tests, test, cuts.lows[first:last])
        divide(partition, parents[test], tests.nodes[test]["left"], codes, ways)


@lean_kernel
def _look_up(
    rows: np.ndarray,
    row_starts: np.ndarray,
    bins: np.ndarray,
    first: int,
    last: int,
    absent_bin: int,
    codes: np.ndarray,
) -> None:
    """Each row's bin among `first` to `last`, counted from `first`. A row's bins ascend."""
    for i, row in enumerate(rows):
        prefetch(bins, row_starts[rows[np.uint64(min(i + 8, len(rows) - 1))]])
        at = row_starts[row]
        size = row_starts[row + 1] - at
        while size > 1:
            half = size >> 1
            at, size = choose(bins[np.uint64(at + half)] < last, at + half, at), size - half
        found = np.int64(bins[np.uint64(at)]) if size else -1
        codes[row] = choose((first <= found) & (found < last), found, absent_bin) - first


@lean_kernel
def _transpose(by_row: np.ndarray, by_column: np.ndarray) -> None:
    for first in range(0, len(by_row), 512):
        rows = by_row[first : first + 512]
        for column in range(by_row.shape[1]):
            target = by_column[column, first : first + 512]
            for row in range(len(rows)):
                target[row] = rows[row, column]
