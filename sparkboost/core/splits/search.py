"""The gain of a split, and the search for the best among ordered bins, for every tree method.

Equation numbers are those of Chen and Guestrin (KDD 2016). As in XGBoost, the gain leaves out
the paper's factor of one half, so `gamma` is twice the paper's.

A bin is a histogram's bin for `hist` and `approx`, and one distinct value for `exact`.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sparkboost.core.compiling import inline, inner_kernel, lean_kernel
from sparkboost.core.data.matrix import ABOVE_ALL
from sparkboost.core.losses.fixed_point import has_rows

NO_CODE = -1
_SLACK = 1 - 1e-12  # more than the rounding of a score
MIN_GAIN = 1e-6  # XGBoost's: a split must gain more than this, whatever gamma is
OPEN_NODE = np.dtype(
    [
        ("id", np.int32),  # counted through all trees that grow together; their roots come first
        ("parent", np.int32),  # -1 for a root; siblings are adjacent
        ("tree", np.int32),
        ("output", np.int32),
        ("mask", np.int32),  # the row of `SplitRules.allowed`
        ("place", np.int32),  # where its sums are kept, or until it is searched its parent's
        ("rank", np.int32),  # the number of its tree's splits that come before its own
        ("gain", np.float64),
        ("grad", np.int64),
        ("hess", np.int64),
        ("lower", np.float64),  # bounds on the weight, from monotone constraints
        ("upper", np.float64),
        ("key", np.uint64),  # of its random thresholds
    ],
    align=True,
)

SPLIT = np.dtype(
    [
        ("gain", np.float64),  # 0 when there is no split
        ("feature", np.int32),
        ("threshold", np.float32),
        ("default_left", np.bool_),
        ("categorical", np.bool_),
        ("left_grad", np.int64),
        ("left_hess", np.int64),
    ],
    align=True,
)


class Penalty(NamedTuple):
    l1: float
    l2: float
    max_step: float  # infinite when the weight is not clipped
    is_bounded: bool  # whether a clip or a monotone constraint can move weights
    is_centred: bool  # whether gradients count only as they differ from their node's mean
    min_child_weight: float
    grad_unit: float  # what one step of an integer gradient is worth
    hess_unit: float
    count_bits: int = 0  # of `row_counts`; 0 when the rows are not marked
    least_rows: int = 0  # in a child; 0 checks nothing


@inline
def _shrunk(grad: float, penalty: Penalty) -> float:
    """Soft thresholding, which is how the L1 term enters every formula."""
    return grad - min(max(grad, -penalty.l1), penalty.l1)


@inline
def leaf_weight(grad: float, hess: float, penalty: Penalty, lower: float, upper: float) -> float:
    """The weight within the bounds that minimises the objective (eq. 5)."""
    weight = -_shrunk(grad, penalty) / (hess + penalty.l2) if hess > 0 else 0.0
    return min(max(min(max(weight, -penalty.max_step), penalty.max_step), lower), upper)


@inline
def structure_score(grad: float, hess: float, penalty: Penalty) -> float:
    """Twice the reduction of the objective by a leaf at its optimal weight (eq. 6)."""
    return _shrunk(grad, penalty) ** 2 / (hess + penalty.l2)


@inline
def score_at(weight: float, grad: float, hess: float, penalty: Penalty) -> float:
    """The structure score at a weight that a clip or a bound may have moved."""
    return -(2 * (grad * weight + penalty.l1 * abs(weight)) + (hess + penalty.l2) * weight**2)


class SetRules(NamedTuple):
    """The regularisation of categorical splits."""

    smoothing: np.ndarray  # by feature; those with a negative one, or past the end, are exempt
    penalty: Penalty  # for such a split and its children
    group_rows: int
    is_halved: np.ndarray  # by feature; see `training.category_encoding`


class SplitRules(NamedTuple):
    penalty: Penalty
    sets: SetRules
    allowed: np.ndarray  # uint8 [masks, bytes], a bit per feature; no masks allows every feature
    monotone: np.ndarray  # int8, by feature; features past its end are free
    random_thresholds: int  # of a feature in a node; 0 tries all


@dataclass(frozen=True)
class Level:
    """The question that the grower asks: the best split of each of these nodes."""

    nodes: np.ndarray  # OPEN_NODE records, tree after tree
    rules: SplitRules

    def parts(self, size: int) -> list["Level"]:
        """Consecutive parts of up to that many nodes."""
        starts = range(0, len(self.nodes), size)
        return [Level(self.nodes[start : start + size], self.rules) for start in starts]


@dataclass(frozen=True)
class Splits:
    best: np.ndarray  # a SPLIT record for each node of the level
    # int32 [nodes, codes]: those that go right, filled with NO_CODE
    sets: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int32))
    sides: list[np.ndarray] | None = None  # for shards that lack the feature: a bit per row


def join(parts: list[Splits]) -> Splits:
    """The splits of a level that was searched in consecutive parts."""
    sides = [bits for part in parts for bits in part.sides or ()]
    best = np.concatenate([part.best for part in parts], dtype=SPLIT)
    return Splits(best, np.concatenate([part.sets for part in parts]), sides or None)


def sets_by_node(nodes: np.ndarray, sets: np.ndarray) -> dict[int, np.ndarray]:
    """`Tree.categories`, from a row of `Splits.sets` for each node."""
    inner = np.flatnonzero(nodes["categorical"]).tolist() if sets.size else []
    return {at: np.sort(sets[at][sets[at] != NO_CODE]) for at in inner}


def set_table(categories: dict[int, np.ndarray], nodes: int, size: int) -> np.ndarray:
    """The reverse."""
    sets = np.full((nodes, size), NO_CODE, np.int32)
    for at, codes in categories.items():
        sets[at, : len(codes)] = codes
    return sets


class Candidate(NamedTuple):
    gain: float
    position: int  # the bins before it go left
    default_left: bool
    left_grad: int
    left_hess: int


@inline
def is_allowed(allowed: np.ndarray, mask: int, feature: int) -> bool:
    return len(allowed) == 0 or (allowed[mask, feature >> 3] >> (feature & 7)) & 1 == 1


@inline
def direction_of(monotone: np.ndarray, feature: int) -> int:
    return monotone[feature] if feature < len(monotone) else 0


@inline
def is_regularised(rules: SplitRules, feature: int) -> bool:
    return feature < len(rules.sets.smoothing) and rules.sets.smoothing[feature] >= 0


@inline
def is_large_enough(grad: int, hess: int, penalty: Penalty) -> bool:
    """Whether these sums may be a child's."""
    if hess <= 0 or hess * penalty.hess_unit < penalty.min_child_weight:
        return False
    return penalty.least_rows == 0 or has_rows(grad, hess, penalty.count_bits, penalty.least_rows)


@inline
def can_split(hess: int, penalty: Penalty) -> bool:
    return hess > 0 and hess * penalty.hess_unit >= 2 * penalty.min_child_weight


@inline
def are_large_enough(grad: int, hess: int, node: np.void, penalty: Penalty) -> bool:
    rest_grad, rest_hess = node["grad"] - grad, node["hess"] - hess
    return is_large_enough(grad, hess, penalty) and is_large_enough(rest_grad, rest_hess, penalty)


@inline
def split_score(
    grad: int, hess: int, is_right: bool, node: np.void, penalty: Penalty, direction: int
) -> float:
    """Of both children, given the sums of one. -inf if they break a monotone constraint."""
    g1, h1 = grad * penalty.grad_unit, hess * penalty.hess_unit
    g2, h2 = (node["grad"] - grad) * penalty.grad_unit, (node["hess"] - hess) * penalty.hess_unit
    if penalty.is_bounded:
        w1 = leaf_weight(g1, h1, penalty, node["lower"], node["upper"])
        w2 = leaf_weight(g2, h2, penalty, node["lower"], node["upper"])
        if direction * (w1 - w2 if is_right else w2 - w1) < 0:
            return -np.inf
        return score_at(w1, g1, h1, penalty) + score_at(w2, g2, h2, penalty)
    mean = _centre(node, penalty)
    g1, g2 = g1 - mean * h1, g2 - mean * h2
    return structure_score(g1, h1, penalty) + structure_score(g2, h2, penalty)


@inner_kernel
def best_position(
    sums: np.ndarray,
    start: int,
    stop: int,
    rightward: int,
    leftward: int,
    node: np.void,
    penalty: Penalty,
    direction: int,
    gain_to_beat: float,
) -> Candidate:
    """Search `sums[start:stop]`; whatever else the node holds is missing (algorithm 3).

    Up to `rightward` bins move left one by one while missing rows stay right. Then up to
    `leftward` bins move right while missing rows stay left. The first of equal gains wins.
    Candidates that clearly gain less than `gain_to_beat` are passed over.
    """
    grad, hess, mean = node["grad"], node["hess"], _centre(node, penalty)
    best, position, default_left, best_grad, best_hess = -np.inf, 0, False, 0, 0
    # Most candidates fail a test in the integers' units, which needs no division.
    ratio = penalty.hess_unit / penalty.grad_unit
    to_units = 0.0 if penalty.is_bounded else _SLACK * ratio / penalty.grad_unit
    unsplit, l2, slope = unsplit_score(node, penalty), penalty.l2 / penalty.hess_unit, mean * ratio
    bar = (unsplit + gain_to_beat) * to_units
    for missing_left in (False, True):
        moved_grad, moved_hess = 0, 0
        for step in range(leftward if missing_left else rightward):
            at = np.uint64(stop - 1 - step if missing_left else start + step)
            moved_grad += sums[at, 0]
            moved_hess += sums[at, 1]
            g1, h1 = float(moved_grad), float(moved_hess)
            g2, h2 = float(grad - moved_grad), float(hess - moved_hess)
            if penalty.is_centred:
                g1, g2 = g1 - slope * h1, g2 - slope * h2
            h1, h2 = h1 + l2, h2 + l2
            if g1 * g1 * h2 + g2 * g2 * h1 < bar * h1 * h2:
                continue
            score = split_score(moved_grad, moved_hess, missing_left, node, penalty, direction)
            if score > best and are_large_enough(moved_grad, moved_hess, node, penalty):
                best, default_left, bar = score, missing_left, max(bar, score * to_units)
                position = stop - 1 - step if missing_left else start + step + 1
                best_grad = grad - moved_grad if missing_left else moved_grad
                best_hess = hess - moved_hess if missing_left else moved_hess
    if best == -np.inf:
        return Candidate(0.0, 0, False, 0, 0)
    return Candidate(best - unsplit, position, default_left, best_grad, best_hess)  # eq. 7


@inline
def best_regularised_position(
    sums: np.ndarray, start: int, stop: int, node: np.void, rules: SplitRules
) -> Candidate:
    """Only the children pay the sets' penalty, so its gain competes fairly with other splits'."""
    penalty, none = rules.sets.penalty, start - start  # a literal would compile the search again
    found = best_position(sums, start, stop, stop - start, none, node, penalty, none, 0.0)
    gain = found.gain + unsplit_score(node, penalty) - unsplit_score(node, rules.penalty)
    return Candidate(gain if found.gain else 0.0, found[1], found[2], found[3], found[4])


@inline
def _centre(node: np.void, penalty: Penalty) -> float:
    if not penalty.is_centred:
        return 0.0
    return node["grad"] * penalty.grad_unit / (node["hess"] * penalty.hess_unit)


@inline
def unsplit_score(node: np.void, penalty: Penalty) -> float:
    g, h = node["grad"] * penalty.grad_unit, node["hess"] * penalty.hess_unit
    if penalty.is_bounded:
        return score_at(leaf_weight(g, h, penalty, node["lower"], node["upper"]), g, h, penalty)
    return structure_score(g - _centre(node, penalty) * h, h, penalty)


@inline
def threshold_at(lows: np.ndarray, start: int, stop: int, position: int) -> np.float32:
    """The threshold that sends the bins before `position` left."""
    if position == start:
        return -ABOVE_ALL
    return ABOVE_ALL if position == stop else lows[position]


@inline
def improves(best: np.void, gain: float, feature: int) -> bool:
    """The lowest feature wins a tie."""
    return gain > best["gain"] or (gain == best["gain"] and gain > 0 and feature < best["feature"])


@inline
def keep(best: np.void, candidate: Candidate, feature: int, threshold: np.float32) -> None:
    best["gain"], best["feature"], best["threshold"] = candidate.gain, feature, threshold
    best["default_left"] = candidate.default_left
    best["left_grad"], best["left_hess"] = candidate.left_grad, candidate.left_hess


def better_splits(first: Splits, second: Splits) -> Splits:
    """For each node, the better of the splits that two shards found among their own features."""
    assert first.sides is not None
    assert second.sides is not None
    best, sides = first.best.copy(), list(first.sides)
    for slot in np.flatnonzero(_improvements(best, second.best, np.empty(len(best), bool))):
        best[slot], sides[slot] = second.best[slot], second.sides[slot]
    return Splits(best, sides=sides)


@lean_kernel
def _improvements(best: np.ndarray, rivals: np.ndarray, result: np.ndarray) -> np.ndarray:
    for slot in range(len(best)):
        result[slot] = improves(best[slot], rivals[slot]["gain"], rivals[slot]["feature"])
    return result
