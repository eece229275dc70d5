"""An ensemble as an ONNX model that takes raw columns. Importing this needs `onnx`.

Building the graph takes many times the file's size in memory, so the limit is checked first.

TreeEnsemble has no sets. A set becomes a chain of tests for equality, which all lead to the one
right child. onnxruntime lets nodes share a child only on their true side.
"""

import math
import warnings
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from onnx import numpy_helper

from sparkboost.core.errors import InputError
from sparkboost.core.features.categories import Category
from sparkboost.core.model.calibration import Isotonic
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.formats.onnx_operations import Graph, OnnxOperations
from sparkboost.core.model.formats.raw_splits import (
    NumberSplit,
    Operand,
    Split,
    export_feature,
    export_operand,
    raw_splits,
)
from sparkboost.core.model.tree import Tree

MAX_BYTES = 2**31 - 1  # of a protobuf message
_DOUBLE, _FLOAT = 8, 4
_LEAF_MODE, _BRANCH_MODE = 2 + len("LEAF"), 2 + len("BRANCH_LEQ")  # with a tag and a length
_CATEGORY = 11  # beside its letters: a tag, a length, and its code as a tagged float
_INPUT = 128  # beside its name
_OPERATORS = 4096  # around the trees, and again for each output and each feature that they test
_LONGEST_CHAIN = 16  # a larger set is halved first


def dumps(ensemble: Ensemble) -> bytes:
    """See `Booster.save_onnx`."""
    if (size := most_bytes(ensemble)) > MAX_BYTES:
        raise InputError(
            f"The ONNX file would have about {size:,} bytes, and the format allows {MAX_BYTES:,}. "
            "Use Booster.save, or train a smaller model."
        )
    operations = OnnxOperations(ensemble.schema, ensemble.num_outputs)
    graph, missing = operations.graph, operations.missing_text
    widths = [ensemble.num_outputs] if ensemble.num_outputs > 1 else []
    sums = tree_sums(operations, ensemble)
    margins = graph.apply("Add", sums, _base_margins(graph, ensemble, widths))
    predictions = ensemble.export_predictions(operations, margins)
    for name, value in (("prediction", predictions), ("margin", margins)):
        if not widths:
            value = graph.apply("Squeeze", value, graph.constant([1], np.int64))
        graph.output(name, value, *widths)
    model = graph.model({"objective": ensemble.objective, "missing_text": missing})
    if missing:
        warnings.warn(
            f"The empty string is one of the model's categories. Give the ONNX model {missing!r} "
            "for a missing one.",
            stacklevel=3,
        )
    return model.SerializeToString()


def _base_margins(graph: Graph, ensemble: Ensemble, widths: list[int]) -> str:
    if not ensemble.needs_offsets:
        return graph.constant(ensemble.base_margins)
    if exposure := ensemble.roles.get("exposure"):
        name = graph.input(graph.free_name(exposure), np.float32, about="The exposures")
        offsets = graph.as_column(graph.apply("Log", graph.cast(name, np.float64)))
        return graph.apply("Add", offsets, graph.constant(ensemble.base_margins))
    name = graph.input(graph.free_name("base_margin"), np.float32, *widths, about="The offsets")
    offsets = graph.cast(name, np.float64)
    by_output = offsets if widths else graph.as_column(offsets)
    return graph.apply("Add", by_output, graph.constant(ensemble.base_margins))


def most_bytes(ensemble: Ensemble) -> int:
    schema, named = ensemble.schema, ensemble.schema.of_kind(Category)
    tested: set[int] = set()
    for tree in ensemble.trees:
        tested.update(tree.nodes["feature"][~tree.is_leaf].tolist())
    size = _OPERATORS * (1 + ensemble.num_outputs + len(tested))
    for index, tree in enumerate(ensemble.trees):
        # A feature is at most two operands: its number and its slot.
        size += _tree_bytes(tree, index, 2 * len(tested))
    if schema.names or named:
        size += sum(_INPUT + 2 * len(column.name.encode()) for column in schema.inputs)
    for column in named.keys() & {at for feature in tested for at in ensemble.shares(feature)}:
        size += sum(_CATEGORY + len(name.encode()) for name in named[column].categories)
    for group, at in (ensemble.derived[f - schema.width] for f in tested if f >= schema.width):
        others = len(group.shares(at)) - 1  # with two columns, each entry has a key
        size += others * _OPERATORS + group.entries * _FLOAT * (4 if others else 1)
    if isinstance(ensemble.calibration, Isotonic):
        size += sum(2 * curve.nbytes for curve in ensemble.calibration.curves)
    return size


def _tree_bytes(tree: Tree, index: int, operands: int) -> int:
    """Each node has an entry in every attribute of the operator, and a leaf in four more."""
    leaves = int(tree.is_leaf.sum())
    branches = len(tree.nodes) - leaves - len(tree.categories)
    for at, codes in tree.categories.items():
        more_branches, more_leaves = set_nodes(len(codes) + (not tree.nodes["default_left"][at]))
        branches, leaves = branches + more_branches, leaves + more_leaves
    node_id, zero = _integer(branches + leaves), _integer(0)
    entry = _integer(index) + node_id + _DOUBLE
    branch = entry + _BRANCH_MODE + _integer(operands) + 2 * node_id + zero
    leaf = entry + _LEAF_MODE + 4 * zero + entry + _integer(tree.output)
    return branches * branch + leaves * leaf


def _integer(value: int) -> int:
    """protobuf writes a tag, and then seven bits to a byte."""
    return 1 + max(-(-int(value).bit_length() // 7), 1)


class _Node(NamedTuple):
    mode: str
    value: float = 0.0  # what a branch compares with, or a leaf adds
    column: int = 0
    if_true: int = 0
    if_false: int = 0
    missing_true: bool = False


def tree_sums(operations: OnnxOperations, ensemble: Ensemble) -> str:
    """The sum of each output's leaves, as doubles [rows, outputs]."""
    columns: dict[Operand, int] = {}
    trees = [
        (tree.output, _TreeLayout(tree, splits, columns).nodes)
        for tree, splits in zip(ensemble.trees, raw_splits(ensemble), strict=True)
    ] or [(0, [_Node("LEAF")])]
    graph, value_of = operations.graph, cache(partial(export_feature, operations, ensemble.schema))
    operands = [export_operand(operations, ensemble, operand, value_of) for operand in columns]
    matrix = operations.stack(operands or [operations.zeros()])
    places = [(tree, at) for tree, (_, nodes) in enumerate(trees) for at in range(len(nodes))]
    modes, values, tested, if_true, if_false, missing_true = zip(
        *(node for _, nodes in trees for node in nodes), strict=True
    )
    (tree_ids, node_ids), numbers = np.array(places).T, np.array(values, np.float64)
    is_leaf = np.array(modes) == "LEAF"
    # The operator answers in float32, so the leaves are brought into its range and back.
    scale = math.ldexp(0.5, math.frexp(np.abs(numbers[is_leaf]).max())[1])
    sums = graph.apply(
        "ai.onnx.ml.TreeEnsembleRegressor",
        matrix,
        n_targets=ensemble.num_outputs,
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=modes,
        nodes_featureids=tested,
        nodes_values_as_tensor=numpy_helper.from_array(np.where(is_leaf, 0, numbers)),
        nodes_truenodeids=if_true,
        nodes_falsenodeids=if_false,
        nodes_missing_value_tracks_true=list(map(int, missing_true)),
        target_treeids=tree_ids[is_leaf].tolist(),
        target_nodeids=node_ids[is_leaf].tolist(),
        target_ids=[int(trees[tree][0]) for tree in tree_ids[is_leaf].tolist()],
        target_weights_as_tensor=numpy_helper.from_array(numbers[is_leaf] / scale),
    )
    return graph.apply("Mul", graph.cast(sums, np.float64), scale)


def set_nodes(slots: int) -> tuple[int, int]:
    """The branches and the filler leaves that `_TreeLayout` makes of a set with so many slots."""
    chains = _chains(slots)
    return (max(slots, 1), 0) if chains == 1 else (slots + 2 * chains - 1, chains)


@cache
def _chains(slots: int) -> int:
    return 1 if slots <= _LONGEST_CHAIN else _chains(slots // 2) + _chains(slots - slots // 2)


class _TreeLayout:
    """One tree's `nodes`, the root first. `columns` gains the operands that they test."""

    def __init__(self, tree: Tree, splits: dict[int, Split], columns: dict[Operand, int]) -> None:
        self.nodes: list[_Node] = []
        lefts, values = tree.nodes["left"].tolist(), tree.nodes["value"].tolist()
        pending = [(0, self._reserve())]
        for source, at in pending:
            if (split := splits.get(source)) is None:
                self.nodes[at] = _Node("LEAF", values[source])
                continue
            column = columns.setdefault(split.operand, len(columns))
            left, right = self._reserve(), self._reserve()
            pending += [(lefts[source], left), (lefts[source] + 1, right)]
            if isinstance(split, NumberSplit):
                mode = "BRANCH_LEQ" if split.cut.inclusive else "BRANCH_LT"
                node = _Node(mode, split.cut.bound, column, left, right, split.missing_left)
                self.nodes[at] = node
            else:
                self._search(at, column, split.right_slots or [-1], left, right, is_whole=True)

    def _reserve(self) -> int:
        self.nodes.append(_Node("LEAF"))
        return len(self.nodes) - 1

    def _search(
        self, at: int, column: int, slots: list[int], left: int, right: int, is_whole: bool = False
    ) -> None:
        if len(slots) > _LONGEST_CHAIN:
            middle, lower, upper = len(slots) // 2, self._reserve(), self._reserve()
            self.nodes[at] = _Node("BRANCH_LT", slots[middle], column, lower, upper)
            self._search(lower, column, slots[:middle], left, right)
            self._search(upper, column, slots[middle:], left, right)
            return
        for slot in slots:
            following = left if is_whole and slot == slots[-1] else self._reserve()
            self.nodes[at], at = _Node("BRANCH_EQ", slot, column, right, following), following
        if not is_whole:  # the chains share the left child, by a test that every slot passes
            self.nodes[at] = _Node("BRANCH_LT", math.inf, column, left, self._reserve())
