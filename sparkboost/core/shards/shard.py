"""The state that every kind of shard holds, and the steps that need no feature values."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from sparkboost.core.config import Config
from sparkboost.core.ensemble import Ensemble
from sparkboost.core.features import Features, sparse_features
from sparkboost.core.fixed_point import Scale, quantise
from sparkboost.core.metrics import Scored
from sparkboost.core.objectives import Gradients
from sparkboost.core.ordering import to_keys
from sparkboost.core.predictor import add_margins
from sparkboost.core.rows import Rows
from sparkboost.core.shards import partition
from sparkboost.core.shards.partition import Partition
from sparkboost.core.tree import NODE, Forest, Tree, pack

_MARGINS_IN_CACHE = 2**14


@dataclass(frozen=True)
class Recipe(ABC):
    """How to make the shards of one fit."""

    config: Config
    width: int
    absent: float
    training_rows: int  # in all shards
    features: np.ndarray  # those in use: with a stored entry in some training row

    # Whether every shard holds all rows and some features, instead of the reverse.
    by_column = False

    @property
    def trees_at_once(self) -> int:
        """Never a function of the partitioning: trees that grow together share random draws."""
        return min(self.config.trees_per_round, 32, max(2**21 // self.nodes_per_tree, 1))

    @property
    def nodes_per_tree(self) -> int:
        return 2 * min(self.config.leaf_limit, self.training_rows)

    @abstractmethod
    def build(self, blocks: Iterable[Rows], model: Ensemble, index: int, count: int) -> "Shard":
        """Shard `index` of `count`, with the margins that `model` gives."""


@dataclass(frozen=True)
class Division:
    """The splits of one level."""

    parents: np.ndarray  # node ids
    trees: np.ndarray
    tests: Forest  # node i splits parents[i]; its `left` is the left child's id
    sides: list[np.ndarray] | None  # see `Splits`


def as_nodes(best: np.ndarray, categories: dict[int, np.ndarray] | None = None) -> Forest:
    """SPLIT records as tree nodes, so that training routes rows by the rule that scoring uses."""
    nodes = np.zeros(len(best), NODE)
    for name in ("feature", "threshold", "default_left", "categorical", "gain"):
        nodes[name] = best[name]
    return pack([Tree(nodes, categories=categories or {})])


class Shard(ABC):
    def __init__(
        self, recipe: Recipe, training: Rows, held_out: Rows, counts_rows: bool = True
    ) -> None:
        """Both sets of rows come from `gather`, and so carry their margins as offsets."""
        config, count = recipe.config, len(training)
        assert training.offsets is not None
        self.config = config
        self.counts_rows = counts_rows  # False where another shard answers for the same rows
        self.held_out = held_out
        self.labels, self.weights, self.groups = training.labels, training.weights, training.groups
        self.hashes = training.hashes if config.subsampling_rate < 1 else training.hashes[:0].copy()
        self.margins = training.offsets
        self.gradients = np.zeros((config.num_outputs, count, 2), np.int64)
        self.gradient_sums = np.zeros((config.num_outputs, 2), np.int64)
        self.magnitudes = np.zeros(2)  # Σ|g| and Σh, before rounding
        refits = config.objective.leaf_quantile is not None
        self.residual_keys = np.zeros(count if refits else 0, np.uint32)
        nodes = recipe.trees_at_once * recipe.nodes_per_tree
        self.partition = Partition.allocate(count, recipe.trees_at_once, nodes)

    @property
    def training(self) -> Scored:
        link = self.config.objective.link
        return Scored(self.margins, self.labels, self.weights, self.groups, link)

    @abstractmethod
    def divide(self, division: Division) -> None:
        """Move the rows of the split nodes to their children."""

    def compute_gradients(self, scale: Scale) -> None:
        self.magnitudes[:] = self.gradient_sums[:] = 0
        units = (scale.grad_unit, scale.hess_unit)
        with np.errstate(all="ignore"):  # the driver reports gradients that are not finite
            for start, part in _in_parts(self.training):
                grad, hess = (np.ascontiguousarray(own.T) for own in self.float_gradients(part))
                self.magnitudes += quantise(
                    grad, hess, *units, start, self.gradients, self.gradient_sums
                )
                if len(self.residual_keys):
                    residuals = (part.labels - part.margins[:, 0]).astype(np.float32)
                    self.residual_keys[start : start + len(residuals)] = to_keys(residuals)

    def float_gradients(self, part: Scored) -> Gradients:
        objective = self.config.objective
        return objective.weighted_gradients(part.margins, part.labels, part.weights, part.groups)

    def plant(self, keys: list[int]) -> None:
        """Start one tree for each key, which decides its sample of rows."""
        rate = float(self.config.subsampling_rate)
        for tree, key in enumerate(keys):
            partition.plant(self.partition, tree, self.hashes, np.uint64(key), rate)

    def add_leaves(
        self, leaves: list[tuple[int, np.ndarray, np.ndarray]], forest: Forest | None
    ) -> None:
        """Finish the growing trees, each given as its output, its leaves' ids and their values."""
        order, spans, _ = self.partition
        for output, ids, values in leaves:
            partition.add_leaves(order, spans[ids], output, values, self.margins)
        if forest is not None and self.held_out.offsets is not None:
            add_margins(forest, self.held_out.features, self.held_out.offsets)

    def totals(self, ids: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        totals = np.empty((len(ids), 2), np.int64)
        partition.node_totals(self.partition, ids.copy(), outputs.copy(), self.gradients, totals)
        return totals


def root_totals(outputs: np.ndarray, shard: Shard) -> list[np.ndarray] | None:
    """Σ|g| and Σh as floats, and the integer sums of each new tree's root."""
    if not shard.counts_rows:
        return None
    if shard.config.subsampling_rate == 1:
        return [shard.magnitudes.copy(), shard.gradient_sums[outputs]]
    return [shard.magnitudes.copy(), shard.totals(np.arange(len(outputs), dtype=np.int32), outputs)]


def rounded_away(shard: Shard) -> np.ndarray | None:
    """The number of gradients that keep under 8 bits, and of all, among those that are not 0."""
    if not shard.counts_rows:
        return None
    counts = np.zeros(2, np.int64)
    for start, part in _in_parts(shard.training):
        with np.errstate(all="ignore"):
            grad, _ = shard.float_gradients(part)
        whole = shard.gradients[:, start : start + len(grad), 0].T[grad != 0]
        counts += ((np.abs(whole) < 2**8).sum(), len(whole))
    return counts


def tallies(held_out: bool, shard: Shard) -> list[np.ndarray] | None:
    """The tally of each metric over the training or the validation rows."""
    metrics, link = shard.config.metrics, shard.config.objective.link
    rows = shard.held_out
    if held_out:
        assert rows.offsets is not None
        scored = Scored(rows.offsets, rows.labels, rows.weights, rows.groups, link)
    elif shard.counts_rows:
        scored = shard.training
    else:
        return None
    totals = None
    for _, part in _in_parts(scored):
        found = [metric.tally(part) for metric in metrics]
        totals = found if totals is None else add_each(totals, found)
    return totals


def add_each(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
    return [a + b for a, b in zip(first, second, strict=True)]


def _in_parts(scored: Scored) -> Iterator[tuple[int, Scored]]:
    """Stretches of rows that stay in the cache, each with its first row. Queries stay whole."""
    start, groups = 0, scored.groups
    while start < len(scored.labels):
        stop = min(start + max(_MARGINS_IN_CACHE // scored.margins.shape[1], 1), len(scored.labels))
        if groups is not None:
            stop = int(np.searchsorted(groups, groups[stop - 1], side="right"))
        part = slice(start, stop)
        weights = None if scored.weights is None else scored.weights[part]
        own_groups = None if groups is None else groups[part]
        labels = scored.labels[part].astype(np.float64, copy=False)
        yield start, Scored(scored.margins[part], labels, weights, own_groups, scored.link)
        start = stop


def _narrowed(labels: np.ndarray) -> np.ndarray:
    """As bytes, if that loses nothing. `_in_parts` widens them again."""
    with np.errstate(invalid="ignore"):
        narrow = labels.astype(np.uint8)
    return narrow if np.array_equal(narrow, labels) else labels


def gather(
    blocks: Iterable[Rows],
    model: Ensemble,
    store: Callable[[Features], Features],
    in_fixed_order: bool = False,
) -> tuple[Rows, Rows]:
    """The training and validation rows, with their margins as offsets.

    `store` turns the features of each training block into the form in which they are kept.
    """
    training, held_out = [], []
    for block in blocks:
        margins = model.margins(block.features, block.offsets)
        scored = replace(block, labels=_narrowed(block.labels), offsets=margins)
        if block.held_out:
            held_out.append(scored)
        else:
            training.append(replace(scored, features=store(block.features)))
    nothing = sparse_features(
        np.zeros(1), np.zeros(0), np.zeros(0), model.schema.width, model.schema.missing
    )
    empty = Rows.of(nothing, np.zeros(0), offsets=np.zeros((0, model.num_outputs)))
    training = training or [replace(empty, features=store(nothing))]
    return _stacked(training, in_fixed_order), _stacked(held_out or [empty], False)


def _stacked(blocks: list[Rows], in_fixed_order: bool) -> Rows:
    rows = Rows.stack(blocks)
    blocks.clear()  # frees the pieces before a reordering copies the whole
    return_freed_memory()
    if rows.groups is not None:
        return rows.take(np.lexsort((rows.hashes, rows.groups)))
    return rows.take(np.argsort(rows.hashes)) if in_fixed_order else rows


def return_freed_memory() -> None:
    """glibc would keep what small arrays held, which is half of a shard's size."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
