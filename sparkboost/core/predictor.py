"""Rows through trees.

Leaves are added in tree order in float64, exactly as training adds them, so a shard that is
rebuilt from the trees has the margins that it had before.
"""

import numpy as np

from sparkboost.core.features import DenseFeatures, Features, sparse_value
from sparkboost.core.jit import kernel
from sparkboost.core.tree import LEAF, Forest, goes_left

_ROWS_AT_ONCE = 4096


def add_margins(forest: Forest, features: Features, margins: np.ndarray) -> None:
    """Add the trees' leaves to `margins`, which is float64 [rows, outputs]."""
    for start in range(0, len(features), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(features)))
        leaves = leaf_indices(forest, features.take(rows))
        _add_leaves(forest.nodes, forest.roots, forest.outputs, leaves, margins[start:])


def leaf_indices(forest: Forest, features: Features) -> np.ndarray:
    """The node that each row ends at in each tree, as int32 [rows, trees]."""
    leaves = np.empty((len(features), len(forest.outputs)), np.int32)
    if isinstance(features, DenseFeatures):
        _walk_dense(forest, features.values, leaves)
    else:
        _walk_sparse(
            forest, features.starts, features.indices, features.values, features.absent, leaves
        )
    return leaves


@kernel
def _walk_dense(forest: Forest, values: np.ndarray, leaves: np.ndarray) -> None:
    nodes, roots, _, category_starts, bits = forest
    for tree in range(leaves.shape[1]):
        root = roots[tree]
        for row in range(len(leaves)):
            at = root
            while nodes[at]["left"] != LEAF:
                left = goes_left(nodes, category_starts, bits, at, values[row, nodes[at]["feature"]])
                at = root + nodes[at]["left"] + (not left)
            leaves[row, tree] = at - root


@kernel
def _walk_sparse(
    forest: Forest,
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    absent: float,
    leaves: np.ndarray,
) -> None:
    nodes, roots, _, category_starts, bits = forest
    for row in range(len(leaves)):
        for tree in range(leaves.shape[1]):
            at = root = roots[tree]
            while nodes[at]["left"] != LEAF:
                feature = nodes[at]["feature"]
                value = sparse_value(indices, values, starts[row], starts[row + 1], feature, absent)
                left = goes_left(nodes, category_starts, bits, at, value)
                at = root + nodes[at]["left"] + (not left)
            leaves[row, tree] = at - root


@kernel
def _add_leaves(
    nodes: np.ndarray,
    roots: np.ndarray,
    outputs: np.ndarray,
    leaves: np.ndarray,
    margins: np.ndarray,
) -> None:
    for row in range(len(leaves)):
        for tree in range(leaves.shape[1]):
            margins[row, outputs[tree]] += nodes[roots[tree] + leaves[row, tree]]["value"]
