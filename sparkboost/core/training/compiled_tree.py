"""`hist` on a shard in this process: the steps that let `Grower.grow` make a tree in one call.

They find the splits that `HistFinder` would. A node's histogram is searched while it is in the
cache, and then becomes that of its larger child. A node of few rows gets none: most bins would be
empty, so each column's occupied bins are found from the rows. Nor does any node that may use few of
the columns, since a histogram must hold them all for its children.
"""

from typing import NamedTuple

import numpy as np

from sparkboost.core.binning.cuts import BYTES_PER_BIN, Cuts
from sparkboost.core.compiling import (
    add_pair,
    address_of,
    call,
    inline,
    inner_kernel,
    kernel,
    lowest_bit,
)
from sparkboost.core.data.matrix import DenseFeatures
from sparkboost.core.methods import histogram
from sparkboost.core.methods.hist import PASSES_KEPT, BinnedShard, split_dense, split_sparse
from sparkboost.core.shards.partition import SAMPLED, Partition
from sparkboost.core.shards.shard import ShardBuilder
from sparkboost.core.splits import from_histograms, search
from sparkboost.core.splits.search import SplitRules
from sparkboost.core.splits.thresholds import best_threshold
from sparkboost.core.training.grower import RowSteps
from sparkboost.core.training.growth import Growth

_FEW_ROWS_A_BIN = 0.5  # in a node that is searched without a histogram
_FEW_COLUMNS = 0.2  # the share that such a node may use
_MANY_ROWS = 1000  # in one that is worth the unrolled kernel's table
_NO_HISTOGRAM = -1


class RowsAtHand(NamedTuple):
    partition: Partition
    cuts: Cuts
    gradients: np.ndarray
    bins: np.ndarray  # [rows, columns]; empty if the rows are sparse
    by_column: np.ndarray
    row_starts: np.ndarray  # empty if they are dense
    entries: np.ndarray
    few_rows: int
    add_unrolled: int  # that kernel's address, or 0
    unrolled: histogram.Unrolled
    span: np.ndarray
    outputs: np.ndarray  # 0, 1, 2 and so on
    histograms: np.ndarray  # a node's `place` is its position here
    is_taken: np.ndarray  # of each histogram
    column: np.ndarray  # int64 [2, bins, 2]: zeros, and room for a column's occupied bins
    occupied: np.ndarray  # int64 [2, bins]: zeros for their bits, and room for their numbers
    sides: np.ndarray  # room for a byte for each bin


def at_hand(
    shard: BinnedShard, builder: ShardBuilder[BinnedShard], mask_bytes: int
) -> tuple[RowSteps, RowsAtHand] | None:
    """None where a level at a time is faster, or needs less memory."""
    cuts, bins, config, count = shard.cuts, shard.bins, builder.config, len(shard.bins)
    is_dense = isinstance(bins, DenseFeatures)
    few_rows = int(_FEW_ROWS_A_BIN * cuts.num_bins / max(len(cuts.features), 1)) * is_dense
    sampled = config.colsample_by_tree * config.colsample_by_level * config.colsample_by_node
    if is_dense and sampled <= _FEW_COLUMNS:
        few_rows = count
    widest = min(builder.nodes_per_tree, 2 ** max(min(config.max_depth or 31, 31) - 1, 0))
    slots = builder.trees_at_once * min(widest, 2 * count // (few_rows + 1) + 1)
    masks = builder.trees_at_once * builder.nodes_per_tree * mask_bytes
    nbytes = slots * cuts.num_bins * BYTES_PER_BIN + masks
    if count >= histogram.ROWS_BEYOND_CACHE or nbytes > PASSES_KEPT * config.pass_bytes:
        return None
    none, most_bins = np.zeros((0, 0), np.uint8), int(np.diff(cuts.starts).max(initial=1))
    if isinstance(bins, DenseFeatures):
        values = (bins.values, shard.by_column, np.zeros(0, np.int64), np.zeros(0, np.uint32))
    else:
        values = (none, none, bins.starts, bins.values)
    histograms, span = np.empty((slots, cuts.num_bins, 2), np.int64), np.zeros((1, 2), np.int64)
    outputs = np.arange(config.num_outputs, dtype=np.int32)
    unrolls, order = histogram.is_worth_unrolling(values[0]), shard.partition.order
    unrolled = histogram.Unrolled.of(values[0], int(unrolls), shard.grid_bits)
    work = (values[0], cuts.starts, order, span, outputs, shard.gradients, histograms)
    [add_unrolled] = address_of([histogram.add_unrolled if unrolls else None], *work, unrolled, 0)
    rows = RowsAtHand(
        shard.partition,
        cuts,
        shard.gradients,
        *values,
        few_rows,
        add_unrolled,
        unrolled,
        span,
        outputs,
        histograms,
        np.zeros(slots, np.bool_),
        np.zeros((2, most_bins, 2), np.int64),
        np.zeros((2, most_bins), np.int64),
        np.zeros(most_bins, np.uint8),
    )
    sets = _search_sets if cuts.categorical.any() else None
    return RowSteps(_search_numbers, sets, _split_dense if is_dense else _split_sparse), rows


@inline
def _span(rows: RowsAtHand, node: np.void) -> tuple[int, int]:
    spans = rows.partition.spans
    return spans[node["id"], SAMPLED, 0], spans[node["id"], SAMPLED, 1]


@inline
def _count(rows: RowsAtHand, node: np.void) -> int:
    start, stop = _span(rows, node)
    return stop - start


@inner_kernel
def _search_numbers(growth: Growth, rules: SplitRules, rows: RowsAtHand) -> None:
    level, count, is_taken = growth.level, growth.counts[0]["open"], rows.is_taken
    for place in range(len(is_taken)):
        is_taken[place] = False
    for slot in range(count):
        if level[slot]["place"] != _NO_HISTOGRAM:  # its parent's
            is_taken[level[slot]["place"]] = True
    free, together = 0, 2 if growth.counts[0]["depth"] else 1
    for first in range(0, count, together):
        smaller, larger = level[first], level[first + together - 1]
        if _count(rows, smaller) > _count(rows, larger):
            smaller, larger = larger, smaller
        parent, own = larger["place"], _NO_HISTOGRAM
        if _count(rows, smaller) > rows.few_rows:
            while is_taken[free]:
                free += 1
            own, is_taken[free] = free, True
            _clear(rows.histograms[own])
        if _count(rows, larger) <= rows.few_rows:
            larger["place"] = _NO_HISTOGRAM
        else:
            is_few = own == _NO_HISTOGRAM
            if rows.add_unrolled and _count(rows, smaller) > _MANY_ROWS:
                _add_many(rows, smaller, own)
            else:
                _add(rows, smaller, rows.histograms[parent if is_few else own], -1 if is_few else 1)
            if together == 2 and not is_few:
                _subtract(rows.histograms[parent], rows.histograms[own])
        smaller["place"] = own
        for slot in range(first, first + together):
            node, best = level[slot], growth.best[slot]
            growth.state[node["id"]]["place"] = node["place"]
            if node["place"] != _NO_HISTOGRAM:
                sums, is_dense = rows.histograms[node["place"]], len(rows.row_starts) == 0
                from_histograms.search_numbers(sums, is_dense, rows.cuts, node, rules, best)
            elif search.can_split(node["hess"], rules.penalty):
                _search_rows(rows, node, rules, best)


@inline
def _clear(sums: np.ndarray) -> None:
    for at in range(len(sums)):
        sums[at, 0] = sums[at, 1] = 0


@inline
def _subtract(parent: np.ndarray, child: np.ndarray) -> None:
    for at in range(len(parent)):
        add_pair(parent, 2 * at, -child[at, 0], -child[at, 1])


@inline
def _add(rows: RowsAtHand, node: np.void, sums: np.ndarray, sign: int) -> None:
    first, last = _span(rows, node)
    own, pairs = rows.partition.order[first:last], rows.gradients[node["output"]]
    if len(rows.row_starts):
        histogram.add_entries(rows.row_starts, rows.entries, own, pairs, sign, sums)
    else:
        histogram.add_rows(rows.bins, rows.cuts.starts, own, pairs, sign, sums)


@inline
def _add_many(rows: RowsAtHand, node: np.void, place: int) -> None:
    rows.span[0, 0], rows.span[0, 1] = _span(rows, node)
    call(
        rows.add_unrolled,
        rows.bins,
        rows.cuts.starts,
        rows.partition.order,
        rows.span,
        rows.outputs[node["output"] : node["output"] + 1],
        rows.gradients,
        rows.histograms[place : place + 1],
        rows.unrolled,
        len(rows.bins),
    )


@inline
def _search_rows(rows: RowsAtHand, node: np.void, rules: SplitRules, best: np.void) -> None:
    first, last = _span(rows, node)
    cuts, own, pairs = rows.cuts, rows.partition.order[first:last], rows.gradients[node["output"]]
    sums, packed, words, numbers = (
        rows.column[0],
        rows.column[1],
        rows.occupied[0],
        rows.occupied[1],
    )
    for column in range(len(cuts.features)):
        feature, start, stop = cuts.features[column], cuts.starts[column], cuts.starts[column + 1]
        if cuts.categorical[column] or not search.is_allowed(rules.allowed, node["mask"], feature):
            continue
        if len(own) > stop - start:  # a scan of the bins then costs less than a bit for each row
            bins = rows.by_column[column]
            for i in range(len(own)):
                row = own[i]
                add_pair(sums, 2 * np.int64(bins[row]), pairs[row, 0], pairs[row, 1])
            for i in range(stop - start):
                words[i >> 6] |= np.int64((sums[i, 0] | sums[i, 1]) != 0) << (i & 63)
        else:
            for i in range(len(own)):
                row = own[i]
                at = np.int64(rows.bins[row, np.uint64(column)])
                add_pair(sums, 2 * at, pairs[row, 0], pairs[row, 1])
                words[np.uint64(at >> 6)] |= np.int64(1) << (at & 63)
        count = 0
        for word in range((stop - start + 63) >> 6):
            bits, words[word] = words[word], 0
            while bits:
                lowest = lowest_bit(bits)
                found, slot = np.uint64(64 * word + lowest), np.uint64(count)
                packed[slot, 0], packed[slot, 1] = sums[found, 0], sums[found, 1]
                numbers[slot], sums[found, 0], sums[found, 1] = found, 0, 0
                bits, count = bits ^ (np.int64(1) << lowest), count + 1
        has_missing = False
        if cuts.lows[stop - 1] != cuts.lows[stop - 1]:
            stop -= 1
            if start + numbers[count - 1] == stop:
                count -= 1
                has_missing = packed[count, 0] != 0 or packed[count, 1] != 0
        none = count - count  # a literal would compile the search again
        candidate = best_threshold(packed, none, count, has_missing, feature, node, rules, best)
        if search.improves(best, candidate.gain, feature):
            after = 0 if candidate.default_left else 1
            position = start + numbers[candidate.position - after] + after
            search.keep(
                best, candidate, feature, search.threshold_at(cuts.lows, start, stop, position)
            )


@kernel
def _search_sets(growth: Growth, rules: SplitRules, rows: RowsAtHand) -> None:
    cuts = rows.cuts
    spare = np.zeros((len(cuts.lows), 2), np.int64)
    for slot in range(growth.counts[0]["open"]):
        node, sums = growth.level[slot], spare
        if node["place"] != _NO_HISTOGRAM:
            sums = rows.histograms[node["place"]]
        else:
            pairs = rows.gradients[node["output"]]
            for column in np.flatnonzero(cuts.categorical):
                if not search.is_allowed(rules.allowed, node["mask"], cuts.features[column]):
                    continue
                start = cuts.starts[column]
                _clear(spare[start : cuts.starts[column + 1]])
                first, last = _span(rows, node)
                for row in rows.partition.order[first:last]:
                    at = start + rows.bins[row, column]
                    add_pair(spare, 2 * at, pairs[row, 0], pairs[row, 1])
        best, named = growth.best[slot], growth.best_sets[slot]
        from_histograms.search_categories(sums, cuts, node, rules, best, named)


@inner_kernel
def _split_dense(growth: Growth, rules: SplitRules, rows: RowsAtHand) -> None:
    for parent in growth.parents[: growth.counts[0]["split"]]:
        test, named = growth.nodes[parent], growth.sets[parent]
        split_dense(rows.partition, parent, test, named, rows.cuts, rows.by_column, rows.sides)


@kernel
def _split_sparse(growth: Growth, rules: SplitRules, rows: RowsAtHand) -> None:
    codes = np.empty(len(rows.row_starts) - 1, np.uint32)
    for parent in growth.parents[: growth.counts[0]["split"]]:
        test, named = growth.nodes[parent], growth.sets[parent]
        split_sparse(
            rows.partition, parent, test, named, rows.cuts, rows.row_starts, rows.entries, codes
        )
