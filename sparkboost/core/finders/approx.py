"""`approx`: cuts proposed from hessian-weighted sketches, per tree or per node (algorithm 2)."""

from functools import partial, reduce

import numpy as np

from sparkboost.core import histogram_splits
from sparkboost.core.backend import Backend, Query
from sparkboost.core.config import Config
from sparkboost.core.cuts import BYTES_PER_BIN, Cuts, cuts_from, select_columns
from sparkboost.core.schema import FeatureSchema
from sparkboost.core.shards import sketched
from sparkboost.core.shards.presorted import by_tree
from sparkboost.core.sketch import Summaries, merge, prune
from sparkboost.core.splitting import Level, Splits, join
from sparkboost.core.survey import Survey
from sparkboost.core.value_sample import category_counts

_SKETCH_PER_BIN = 8  # values kept per bin, so that the sketch's error is a small part of one
_BYTES_PER_VALUE = 28
_BYTES_PER_CUT = BYTES_PER_BIN + 4  # a bin's sums come back, and its least value goes out

# Summaries by their place in a binary tree over the shards: (first shard, number of shards).
Pieces = dict[tuple[int, int], list[Summaries]]


class ApproxFinder:
    def __init__(
        self, backend: Backend, config: Config, survey: Survey, schema: FeatureSchema
    ) -> None:
        self._backend, self._config = backend, config
        self._features, self._absent = survey.features, schema.absent
        self._has_missing = survey.has_missing(schema.absent)
        self._category_counts = category_counts(schema, survey.features)
        self._size = _SKETCH_PER_BIN * config.max_bins
        self._sketch_bytes = (
            int(np.minimum(survey.entries + 1, self._size).sum()) * _BYTES_PER_VALUE
        )
        self._tree_cuts: list[Cuts] = []

    def best_splits(self, level: Level) -> Splits:
        if self._config.split_proposal == "local":
            parts = self._in_passes(level, self._sketch_bytes)
            found = [self._search(part, self._propose(part.nodes)) for part in parts]
            return join(found)
        if level.nodes["parent"][0] < 0:
            parts = self._in_passes(level, self._sketch_bytes)
            self._tree_cuts = [cuts for part in parts for cuts in self._propose(part.nodes)]
        node_bytes = max(cuts.num_bins for cuts in self._tree_cuts) * _BYTES_PER_CUT
        found = [
            self._search(part, [self._tree_cuts[tree] for tree in part.nodes["tree"]])
            for part in self._in_passes(level, node_bytes)
        ]
        return join(found)

    def _in_passes(self, level: Level, node_bytes: int) -> list[Level]:
        step = max(self._config.pass_bytes // max(node_bytes, 1), 1)
        return [
            level.part(slice(start, start + step)) for start in range(0, len(level.nodes), step)
        ]

    def _propose(self, nodes: np.ndarray) -> list[Cuts]:
        read, join = partial(_piece, nodes, self._size), partial(join_pieces, self._size)
        pieces = self._backend.ask(Query(read, join, len(nodes) * self._sketch_bytes))
        whole = reduce(partial(_merged, self._size), (pieces[place] for place in sorted(pieces)))
        proposals = []
        for own, summaries in zip(by_tree(nodes["tree"]), whole, strict=True):
            slots = own.stop - own.start
            columns = (self._features, self._has_missing, self._category_counts)
            features, has_missing, counts = (np.repeat(values, slots) for values in columns)
            max_bins = self._config.max_bins
            cuts = cuts_from(summaries, features, has_missing, counts, max_bins, self._absent)
            proposals += [
                select_columns(cuts, np.arange(slot, len(features), slots)) for slot in range(slots)
            ]
        return proposals

    def _search(self, level: Level, cuts: list[Cuts]) -> Splits:
        sizes = [own.num_bins for own in cuts]
        read = partial(sketched.histograms, level.nodes, cuts)
        sums = self._backend.ask(Query(read, nbytes=sum(sizes) * BYTES_PER_BIN, axis=0))
        found = [
            histogram_splits.best_splits(own[None], cuts[slot], level.part(slice(slot, slot + 1)))
            for slot, own in enumerate(np.split(sums, np.cumsum(sizes)[:-1]))
        ]
        return join(found)


def _piece(nodes: np.ndarray, size: int, shard: sketched.SketchedShard) -> Pieces:
    return {(shard.index, 1): sketched.sketch(nodes, size, shard)}


def join_pieces(size: int, first: Pieces, second: Pieces) -> Pieces:
    """Merge only siblings of the tree, so that the order in which answers arrive has no effect."""
    pieces = dict(first)
    for (start, count), summaries in second.items():
        while (start ^ count, count) in pieces:
            sibling = pieces.pop((start ^ count, count))
            start, count, summaries = start & ~count, 2 * count, _merged(size, sibling, summaries)
        pieces[start, count] = summaries
    return pieces


def _merged(size: int, first: list[Summaries], second: list[Summaries]) -> list[Summaries]:
    return [
        prune(merge(a, b), np.full(len(a.starts) - 1, size))
        for a, b in zip(first, second, strict=True)
    ]
