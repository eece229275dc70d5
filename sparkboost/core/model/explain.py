"""Exact path-dependent SHAP values (TreeSHAP), in time linear in nodes and depth.

For a leaf of value v, let z_j be the share of cover that passes its path's splits on feature j,
and o_j be 1 if the row passes them all, else 0. Shapley's weights are Beta integrals, so

    phi_i = v (o_i - z_i) * integral over t in [0, 1] of the product, for j != i, of q_j(t),
    where q_j(t) = z_j (1 - t) + o_j t.

The integrand is a polynomial of degree below the depth, so Gauss-Legendre quadrature at half as
many points is exact. One walk carries the product of all q_j down and the sum of v times that
product up. Each edge credits its feature with the sum times (o - z) / q, less the same ratio for
the feature's previous edge on the path: the credits telescope, leaving each leaf with its last.
Every row takes the same walk, so the innermost loops run over a block of rows and vectorise.
"""

from functools import cache

import numpy as np

from sparkboost.core.compiling import inline, kernel
from sparkboost.core.data.matrix import Features, feature_columns
from sparkboost.core.features.derived import source_columns
from sparkboost.core.model.cross_credits import share_crosses
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.tree import LEAF, Forest, goes_left, tree_depths, used_features

_BLOCK_ROWS = 256
_BLOCK_CELLS = 2**21  # deep trees and wide models take fewer rows at a time

_EDGE = np.dtype(
    [
        ("node", np.int64),  # where the edge ends
        ("slot", np.int64),  # its feature, as a position among the used ones
        ("previous", np.int64),  # the depth of that feature's previous edge, or 0
        ("children_seen", np.int64),
        ("share", np.float64),  # z
        ("reach", np.float64),  # the share of the root's cover that arrives
    ]
)


def contributions(
    ensemble: Ensemble, features: Features, offsets: np.ndarray | None = None
) -> np.ndarray:
    """float64 [rows, outputs, width + 1], bias last. The last axis sums to the margin."""
    used, values = sparse_contributions(ensemble, features, offsets)
    if len(used) == ensemble.schema.width:
        return values
    result = np.zeros((*values.shape[:2], ensemble.schema.width + 1))
    result[:, :, np.append(used, -1)] = values
    return result


def sparse_contributions(
    ensemble: Ensemble, features: Features, offsets: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The features that the trees use, and their values [rows, outputs, used + 1], bias last."""
    forest = ensemble.forest
    used, tested = ensemble.used_columns, used_features(forest)
    # A column's statistics are tested apart, and are one player in the game with it. A cross is
    # a player of its own, whose value its columns then share.
    width, derived = ensemble.schema.width, ensemble.derived
    is_cross = np.isin(tested - width, derived.crosses)
    crosses, players = tested[is_cross], len(used) + int(is_cross.sum())
    player_of = used.searchsorted(source_columns(tested, width, derived.sources))
    player_of[is_cross] = np.arange(len(used), players)
    places = tested.searchsorted(np.where(forest.nodes["left"] == LEAF, 0, forest.nodes["feature"]))
    slots = np.array([np.append(player_of, 0)[places], places])
    features = ensemble.expand(features)
    depth = int(tree_depths(forest.nodes, forest.roots).max(initial=0))
    points, weights = _quadrature((min(depth, players) + 1) // 2)
    shape = (ensemble.num_outputs, players + 1)
    cells = max((depth + 1) * len(points), shape[0] * shape[1])
    step = min(max(_BLOCK_CELLS // cells, 1), _BLOCK_ROWS)
    result = np.empty((len(features), shape[0], len(used) + 1))
    path = np.zeros(depth + 1, _EDGE)
    for start in range(0, len(features), step):
        rows = np.arange(start, min(start + step, len(features)))
        credits = np.zeros((*shape, len(rows)))
        down, up = np.ones((2, depth + 1, len(points), len(rows)))
        passes = np.ones((depth + 1, len(rows)), np.bool_)
        block = features.take(rows)
        columns = feature_columns(block, tested)
        _credit(forest, slots, columns, points, weights, path, passes, down, up, credits)
        share_crosses(ensemble, crosses, credits, block)
        credits[:, len(used)] = credits[:, -1]
        result[start : start + step] = credits[:, : len(used) + 1].transpose(2, 0, 1)
    result[:, :, -1] += ensemble.starting_margins(offsets)
    return used, result


@cache
def _quadrature(count: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = np.polynomial.legendre.leggauss(max(count, 1))
    return (points + 1) / 2, weights / 2


@inline
def _factor(share: float, t: float) -> float:
    """q(t) for a row that passes."""
    return share * (1 - t) + t


@kernel
def _credit(
    forest: Forest,
    slots: np.ndarray,
    columns: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    path: np.ndarray,
    passes: np.ndarray,
    down: np.ndarray,
    up: np.ndarray,
    credits: np.ndarray,
) -> None:
    """Walk each tree depth first. `path`, `passes` (o), `down` and `up` are indexed by depth.

    `slots` has each node's row of `credits`, and its row of `columns`.
    """
    nodes, roots, outputs, category_starts, bits = forest
    rows = columns.shape[1]
    for tree in range(len(outputs)):
        root, output, depth, expected = roots[tree], outputs[tree], 0, 0.0
        top = path[0]
        top["node"], top["children_seen"], top["share"], top["reach"] = root, 0, 1.0, 1.0
        while depth >= 0:
            edge = path[depth]
            at, side = edge["node"], edge["children_seen"]
            is_leaf = nodes[at]["left"] == LEAF
            if not is_leaf and side < 2:
                edge["children_seen"] += 1
                left = root + nodes[at]["left"]
                cover = nodes[left]["cover"] + nodes[left + 1]["cover"]
                fraction = nodes[left + side]["cover"] / cover if cover > 0 else 0.5
                slot, previous = slots[0, at], depth
                while previous > 0 and path[previous]["slot"] != slot:
                    previous -= 1
                depth += 1
                below, before = path[depth], path[previous]["share"]
                below["node"], below["slot"], below["previous"] = left + side, slot, previous
                below["children_seen"], below["share"] = 0, before * fraction
                below["reach"] = edge["reach"] * fraction
                if side == 0:
                    values = columns[slots[1, at]]
                    _pass_left(nodes, category_starts, bits, at, values, passes[depth])
                    for row in range(rows):
                        passes[depth, row] &= passes[previous, row]
                else:
                    for row in range(rows):
                        passes[depth, row] ^= passes[previous, row]
                for point in range(len(points)):
                    t = points[point]
                    stays = _factor(before * fraction, t) / _factor(before, t)
                    leaves = before * fraction * (1 - t) / _factor(before, t)
                    for row in range(rows):
                        ratio = leaves if passes[previous, row] else fraction
                        ratio = stays if passes[depth, row] else ratio
                        down[depth, point, row] = down[depth - 1, point, row] * ratio
                continue
            if is_leaf:
                expected += edge["reach"] * nodes[at]["value"]
            if depth > 0:
                slot, previous, share = edge["slot"], edge["previous"], edge["share"]
                before = path[previous]["share"]
                sums, scale = (down, nodes[at]["value"]) if is_leaf else (up, 1.0)
                is_first = path[depth - 1]["children_seen"] == 1
                for point in range(len(points)):
                    t = points[point]
                    earlier = (1 - before) / _factor(before, t)
                    stays = scale * weights[point] * ((1 - share) / _factor(share, t) - earlier)
                    leaves = scale * weights[point] * (-1 / (1 - t) - earlier)
                    for row in range(rows):
                        ratio = leaves if passes[previous, row] else 0.0
                        ratio = stays if passes[depth, row] else ratio
                        credits[output, slot, row] += ratio * sums[depth, point, row]
                    for row in range(rows):
                        sibling = 0.0 if is_first else up[depth - 1, point, row]
                        up[depth - 1, point, row] = sibling + scale * sums[depth, point, row]
            depth -= 1
        for row in range(rows):
            credits[output, -1, row] += expected


@inline
def _pass_left(
    nodes: np.ndarray,
    category_starts: np.ndarray,
    bits: np.ndarray,
    at: int,
    values: np.ndarray,
    result: np.ndarray,
) -> None:
    for row in range(len(values)):
        result[row] = goes_left(nodes, category_starts, bits, at, values[row])
