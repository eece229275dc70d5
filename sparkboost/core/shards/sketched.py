"""The shard of `approx`: some rows with raw values, sketched and binned anew for each proposal."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sparkboost.core.cuts import Cuts
from sparkboost.core.ensemble import Ensemble
from sparkboost.core.features import starts_of
from sparkboost.core.jit import kernel, lean_kernel
from sparkboost.core.rows import Rows
from sparkboost.core.shards.columns import Runs, SortedColumns, collect
from sparkboost.core.shards.presorted import PresortedShard
from sparkboost.core.shards.shard import Recipe, Shard
from sparkboost.core.sketch import AT, BELOW, THROUGH, Summaries, prune


@dataclass(frozen=True)
class SketchedRecipe(Recipe):
    def build(self, blocks: Iterable[Rows], model: Ensemble, index: int, count: int) -> Shard:
        return SketchedShard(self, blocks, model, index)


class SketchedShard(PresortedShard):
    def __init__(
        self, recipe: SketchedRecipe, blocks: Iterable[Rows], model: Ensemble, index: int
    ) -> None:
        super().__init__(recipe, blocks, model, recipe.features)
        self.index = index


def sketch(nodes: np.ndarray, size: int, shard: SketchedShard) -> list[Summaries]:
    """For each tree, a summary of each column and node, with hessians as the weights."""
    return [_sketch(shard.columns, runs, size) for _, runs in shard.runs_by_tree(nodes)]


def histograms(nodes: np.ndarray, cuts: list[Cuts], shard: SketchedShard) -> np.ndarray:
    """The histogram of each node over its own cuts, one after another."""
    firsts = starts_of(np.array([own.num_bins for own in cuts]))
    starts = np.stack([own.starts for own in cuts]) + firsts[:-1, None]
    lows = np.concatenate([own.lows for own in cuts])
    sums = np.zeros((len(lows), 2), np.int64)
    for own, runs in shard.runs_by_tree(nodes):
        _add_runs(shard.columns, runs, starts[own], lows, sums)
    return sums


@kernel
def _sketch(columns: SortedColumns, runs: Runs, size: int) -> Summaries:
    slots, count = len(runs.totals), len(columns.features)
    room = min(len(columns.values) + slots * count, slots * count * size)
    starts = np.zeros(count * slots + 1, np.int64)
    values, ranks = np.empty(room, np.float32), np.empty((room, 3), np.int64)
    whole = Summaries(
        np.zeros(slots + 1, np.int64),
        np.empty(len(runs.values), np.float32),
        np.empty((len(runs.values), 3), np.int64),
    )
    sizes, touched = np.full(slots, size), 0
    for column in range(count):
        touched = collect(columns, columns.values, column, runs, touched)
        _summarise_runs(runs, columns.absent, whole)
        pruned, first = prune(whole, sizes), starts[column * slots]
        for slot in range(slots):
            starts[column * slots + slot + 1] = first + pruned.starts[slot + 1]
        for at in range(len(pruned.values)):
            values[first + at] = pruned.values[at]
            for rank in range(3):
                ranks[first + at, rank] = pruned.ranks[at, rank]
    return Summaries(starts, values[: starts[-1]], ranks[: starts[-1]])


@lean_kernel
def _summarise_runs(runs: Runs, absent: float, whole: Summaries) -> None:
    size = 0
    for slot in range(len(runs.totals)):
        start, stop = runs.starts[slot], runs.stops[slot]
        if stop < 0 and absent == 0 and runs.totals[slot, 1] > 0:  # nothing but zeros
            runs.values[start], runs.sums[start, 1], stop = 0, runs.totals[slot, 1], start + 1
        below = 0
        for at in range(start, stop):
            weight, ranks = runs.sums[at, 1], whole.ranks[size]
            whole.values[size] = runs.values[at]
            ranks[BELOW], ranks[THROUGH], ranks[AT] = below, below + weight, weight
            below += weight
            size += 1
        whole.starts[slot + 1] = size


@lean_kernel
def _add_runs(
    columns: SortedColumns, runs: Runs, starts: np.ndarray, lows: np.ndarray, sums: np.ndarray
) -> None:
    touched = 0
    for column in range(len(columns.features)):
        touched = collect(columns, columns.values, column, runs, touched)
        for slot in runs.touched[:touched]:
            target, last = starts[slot, column], starts[slot, column + 1] - 1
            for at in range(runs.starts[slot], runs.stops[slot]):
                while target < last and lows[target + 1] <= runs.values[at]:
                    target += 1
                sums[target, 0] += runs.sums[at, 0]
                sums[target, 1] += runs.sums[at, 1]
            sums[last, 0] += runs.missing[slot, 0]
            sums[last, 1] += runs.missing[slot, 1]
