"""Grows several trees together, level by level, whatever finds their splits."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sparkboost.core.compiling import address_of, call, lean_kernel
from sparkboost.core.data.matrix import starts_of
from sparkboost.core.losses.fixed_point import Scale
from sparkboost.core.methods.method import Batch
from sparkboost.core.model.tree import LEAF, NODE, Tree
from sparkboost.core.shards.shard import DigitSearch, NodeSplits, ShardBuilder
from sparkboost.core.splits.search import OPEN_NODE, SPLIT, Level, SplitRules, Splits, sets_by_node
from sparkboost.core.training import growth as steps
from sparkboost.core.training.column_sampling import ColumnRules, choose_columns
from sparkboost.core.training.growth import COUNTS, TREE, UNSPLIT, Growth, Limits
from sparkboost.core.training.refit import keep_monotone, residual_quantiles

RowStep = Callable[[Growth, SplitRules, Any], None]
Weigh = Callable[[DigitSearch, "GrownTrees"], np.ndarray]


class RowSteps(NamedTuple):
    """The kernels that stand in for a finder and its shards, where their rows are at hand."""

    search: RowStep  # fills `growth.best`
    search_sets: RowStep | None = None
    split_rows: RowStep | None = None


@dataclass(frozen=True)
class GrownTrees:
    trees: list[Tree]
    nodes: np.ndarray  # theirs, end to end
    ids: np.ndarray  # of those nodes, while they grew
    roots: list[int]


class Grower:
    """`start` begins some trees. Either `level` and `split` take turns, or `grow` does it all."""

    def __init__(self, builder: ShardBuilder[Any], chooses_columns: bool = True) -> None:
        config = self._config = builder.config
        self._builder, is_best_first = builder, config.grow_policy == "lossguide"
        self._prunes = config.tree_method == "exact" and not is_best_first
        least_gains = (float(config.min_gain), 0.0 if self._prunes else float(config.gamma))
        self._limits = Limits(config.max_depth, config.leaf_limit, *least_gains, is_best_first)
        self._take = steps.take_best_first if is_best_first else steps.take_in_order
        self.columns = ColumnRules.of(config, builder.features, builder.width)
        self._choose = choose_columns if chooses_columns and self.columns.mask_bytes else None
        units = np.array(config.target_units or [1.0] * config.num_outputs)
        has_refit = config.objective.leaf_quantile is not None
        self._units = np.stack([units, np.ones_like(units) if has_refit else units**2])
        self._scale: Scale | None = None
        self._addresses: dict[RowSteps, tuple[int, ...]] = {}

    def start(self, batch: Batch, scale: Scale) -> None:
        config, builder = self._config, self._builder
        if scale != self._scale:
            self._scale, self._rules = scale, config.split_rules(scale)
        last = min(batch.first_tree + builder.trees_at_once, config.trees_per_round)
        places = range(batch.first_tree, last)
        self.keys = config.tree_keys(batch.round, places)
        self.outputs = np.array([place // config.num_parallel_trees for place in places], np.int32)
        count, size = len(places), len(places) * builder.nodes_per_tree
        self._growth = growth = Growth(
            np.zeros(size, OPEN_NODE),
            np.zeros(size, NODE),
            np.zeros((size, builder.set_size), np.int32),
            np.zeros(size, OPEN_NODE),
            np.zeros(size, SPLIT),
            np.zeros((size, builder.set_size), np.int32),
            np.zeros(size, np.int32),
            np.array([(key, 1) for key in self.keys], TREE),
            np.array([(count, 0, count, 0)], COUNTS),
            self._limits,
        )
        for root, (output, key) in enumerate(zip(self.outputs.tolist(), self.keys, strict=True)):
            record = (root, -1, root, output, 0, -1, UNSPLIT, 0.0, 0, 0, -np.inf, np.inf, key)
            growth.state[root] = growth.level[root] = record

    def set_roots(self, sums: np.ndarray) -> None:
        for nodes in (self._growth.state, self._growth.level):
            nodes["grad"][: len(sums)], nodes["hess"][: len(sums)] = sums[:, 0], sums[:, 1]

    def level(self) -> Level | None:
        """The open nodes, or None once the trees are grown."""
        count = self._growth.counts["open"][0]
        rules = self._rules_for(count)
        if self._choose is not None:
            self._choose(self._growth, rules, self.columns)
        return Level(self._growth.level[:count], rules) if count else None

    def _rules_for(self, nodes: int) -> SplitRules:
        if self._choose is None:
            return self._rules
        masks = nodes if self.columns.is_by_node else len(self.keys)
        return self._rules._replace(allowed=np.zeros((masks, self.columns.mask_bytes), np.uint8))

    def split(self, splits: Splits) -> NodeSplits | None:
        """Make those of the level's best splits that the limits allow."""
        growth, count = self._growth, len(splits.best)
        growth.best[:count] = splits.best
        if splits.sets.size:
            growth.best_sets[:count] = splits.sets
        level = growth.level["id"][:count].copy()
        addresses = address_of((self._take, steps.add_children), growth, self._rules)
        _split_level(addresses, growth, self._rules)
        if not len(ids := growth.parents[: growth.counts["split"][0]].copy()):
            return None
        sides = splits.sides and [splits.sides[slot] for slot in level.searchsorted(ids)]
        trees = growth.state["tree"][ids]
        return NodeSplits(ids, trees, growth.nodes.take(ids), growth.sets[ids], sides)

    def grow(self, row_steps: RowSteps, rows: Any) -> None:
        """All levels, in one call. `rows` must have the same types each time."""
        growth, rules = self._growth, self._rules_for(len(self._growth.level))
        if row_steps not in self._addresses:  # finding the types takes as long as a small tree
            self._addresses[row_steps] = (
                *address_of((self._choose,), growth, rules, self.columns),
                *address_of((self._take, steps.add_children), growth, rules),
                *address_of(row_steps, growth, rules, rows),
            )
        _grow_levels(self._addresses[row_steps], growth, rules, self.columns, rows)

    def finish(self, weigh: Weigh | None = None) -> GrownTrees:
        """With `weigh`, the leaves of an objective that asks for it are refitted."""
        growth, config = self._growth, self._config
        if self._prunes:
            steps.prune(growth, float(config.gamma))
        roots = starts_of(2 * growth.trees["leaves"] - 1)
        ids, nodes = np.empty(roots[-1], np.int64), np.empty(roots[-1], NODE)
        shrinkage = float(config.leaf_shrinkage)
        steps.write_trees(growth, self._rules, self._units, shrinkage, roots, ids, nodes)
        trees, bounds = [], roots.tolist()
        for output, (start, stop) in zip(self.outputs.tolist(), pairwise(bounds), strict=True):
            sets = sets_by_node(nodes[start:stop], growth.sets[ids[start:stop]])
            trees.append(Tree(nodes[start:stop], output, sets))
        grown = GrownTrees(trees, nodes, ids, bounds)
        if weigh is not None and (alpha := config.objective.leaf_quantile) is not None:
            places = np.flatnonzero(nodes["left"] == LEAF)
            leaves = growth.state[ids[places]]
            levels = np.broadcast_to(alpha, config.num_outputs)[leaves["output"]]
            found = residual_quantiles(lambda digits: weigh(digits, grown), places, leaves, levels)
            values = found.astype(np.float64) * config.label_unit
            with np.errstate(over="ignore"):  # the round is then refused
                nodes["value"][places] = values * self._units[0, leaves["output"]] * shrinkage
            for tree in trees if config.monotone else ():
                keep_monotone(tree.nodes, config.monotone)
        return grown


@lean_kernel
def _split_level(addresses: tuple[int, ...], growth: Growth, rules: SplitRules) -> None:
    for address in addresses:
        call(address, growth, rules)


@lean_kernel
def _grow_levels(
    addresses: tuple[int, ...], growth: Growth, rules: SplitRules, columns: ColumnRules, rows: Any
) -> None:
    choose, take, add_children, search, search_sets, split_rows = addresses
    while growth.counts[0]["open"]:
        call(choose, growth, rules, columns)
        call(search, growth, rules, rows)
        call(search_sets, growth, rules, rows)
        call(take, growth, rules)
        call(add_children, growth, rules)
        call(split_rows, growth, rules, rows)
