"""The steps by which trees grow a level, as kernels on plain arrays.

Python calls them between two jobs, and `compiled_tree` in a loop. Node ids are counted through all
trees that grow together. Their roots come first, and a right child follows its sibling.
"""

import heapq
from typing import NamedTuple

import numpy as np

from sparkboost.core.compiling import inline, inner_kernel, kernel, lean_kernel
from sparkboost.core.data.hashing import mix
from sparkboost.core.model.tree import LEAF
from sparkboost.core.splits import search
from sparkboost.core.splits.search import Penalty, SplitRules

TREE = np.dtype([("key", np.uint64), ("leaves", np.int64)])
# The nodes of the open level, the splits of the last one, the ids in use, and the level's depth.
COUNTS = np.dtype([(name, np.int64) for name in ("open", "split", "ids", "depth")])
UNSPLIT = -1  # a leaf's `rank`


class Limits(NamedTuple):
    max_depth: int
    max_leaves: int
    min_gain: float
    gamma: float  # 0 if weak splits are pruned afterwards
    is_best_first: bool


class Growth(NamedTuple):
    state: np.ndarray  # OPEN_NODE, by id
    nodes: np.ndarray  # NODE, by id. `left` is an id too
    sets: np.ndarray  # by id, as in `Splits`
    level: np.ndarray  # OPEN_NODE, of the open nodes
    best: np.ndarray  # SPLIT, of the open nodes
    best_sets: np.ndarray
    parents: np.ndarray  # the nodes that were last split: first their slots, and then their ids
    trees: np.ndarray  # TREE
    counts: np.ndarray  # one COUNTS
    limits: Limits


@inline
def _is_worthwhile(gain: float, limits: Limits) -> bool:
    return gain > limits.min_gain and gain >= limits.gamma


@inner_kernel
def take_in_order(growth: Growth, rules: SplitRules) -> None:
    """Choose the level's splits. At `max_leaves`, earlier nodes win."""
    counts, limits = growth.counts[0], growth.limits
    counts["split"] = 0
    for slot in range(counts["open"]):
        node = growth.level[slot]["id"]
        tree = growth.trees[growth.level[slot]["tree"]]
        if _is_worthwhile(growth.best[slot]["gain"], limits) and tree["leaves"] < limits.max_leaves:
            growth.state[node]["rank"] = tree["leaves"] - 1
            growth.nodes[node]["left"] = counts["ids"] + 2 * counts["split"]
            growth.parents[counts["split"]] = slot
            counts["split"] += 1
            tree["leaves"] += 1


@kernel
def take_best_first(growth: Growth, rules: SplitRules) -> None:
    """The same for best-first growth, in a pass for each level and not for each leaf.

    A node's best split does not depend on when it is asked for. So growth is played through on the
    gains known so far, and every node that it takes is split. Deeper levels can only bring more
    rivals, so a node of the true tree is taken as soon as its own level is known. A split that
    they overtake is undone for good, and the ids below it serve again.
    """
    counts, state, nodes = growth.counts[0], growth.state, growth.nodes
    for slot in range(counts["open"]):
        if _is_worthwhile(growth.best[slot]["gain"], growth.limits):
            state[growth.level[slot]["id"]]["gain"] = growth.best[slot]["gain"]
    for node in range(counts["ids"]):
        state[node]["rank"] = UNSPLIT
    for root in range(len(growth.trees)):
        growth.trees[root]["leaves"] = 1 + _rank_splits(growth, root)
    is_used = np.zeros(counts["ids"], np.bool_)
    for node in range(counts["ids"]):
        if state[node]["rank"] == UNSPLIT:
            _undo(nodes[node])
        elif nodes[node]["left"]:
            is_used[nodes[node]["left"]] = True
    counts["split"], left = 0, len(growth.trees)
    for slot in range(counts["open"]):
        if state[growth.level[slot]["id"]]["rank"] != UNSPLIT:
            while left < len(is_used) and is_used[left]:
                left += 2
            nodes[growth.level[slot]["id"]]["left"], growth.parents[counts["split"]] = left, slot
            counts["split"] += 1
            left += 2


@inline
def _rank_splits(growth: Growth, root: int) -> int:
    """Returns their number. Of equal gains the older node wins, as in XGBoost."""
    state, count = growth.state, 0
    waiting = [(-state[root]["gain"], 0, root)]
    while waiting and waiting[0][0] < 0 and count < growth.limits.max_leaves - 1:
        node = heapq.heappop(waiting)[2]
        left = growth.nodes[node]["left"] + 0  # as int64
        state[node]["rank"], count = count, count + 1
        for child in range(left, left + 2 if left else left):
            heapq.heappush(waiting, (-state[child]["gain"], 2 * count + child - left, child))
    return count


@inline
def _undo(node: np.void) -> None:
    node["left"], node["feature"], node["threshold"], node["gain"] = 0, 0, 0, 0
    node["default_left"] = node["categorical"] = False


@inner_kernel
def add_children(growth: Growth, rules: SplitRules) -> None:
    """Make the chosen splits, and open the next level."""
    counts, state = growth.counts[0], growth.state
    for i in range(counts["split"]):
        slot = growth.parents[i]
        parent = growth.parents[i] = growth.level[slot]["id"]
        best, test = growth.best[slot], growth.nodes[parent]
        test["feature"], test["threshold"] = best["feature"], best["threshold"]
        test["default_left"], test["categorical"] = best["default_left"], best["categorical"]
        test["gain"] = best["gain"]
        for at in range(growth.sets.shape[1]):
            growth.sets[parent, at] = growth.best_sets[slot, at]
        for child in range(test["left"], test["left"] + 2):
            state[child] = state[parent]
            node = state[child]
            node["id"], node["parent"], node["gain"], node["rank"] = child, parent, 0, UNSPLIT
            node["key"] = mix(~node["key"], np.uint64(child - test["left"]))
            counts["ids"] = max(counts["ids"], child + 1)
        left, right = state[test["left"]], state[test["left"] + 1]
        left["grad"], left["hess"] = best["left_grad"], best["left_hess"]
        right["grad"] -= left["grad"]
        right["hess"] -= left["hess"]
        # Below a monotone split, neither side's weights may cross the two sides' mean.
        direction = search.direction_of(rules.monotone, best["feature"])
        if direction != 0:
            middle = (_weight(left, rules.penalty) + _weight(right, rules.penalty)) / 2
            low, high = (left, right) if direction > 0 else (right, left)
            low["upper"] = high["lower"] = middle
    counts["depth"] += 1
    counts["open"] = 0
    for i in range(counts["split"]):
        parent = growth.parents[i]
        left_id = growth.nodes[parent]["left"]
        heavier = max(state[left_id]["hess"], state[left_id + 1]["hess"])
        # Siblings stay in pairs, since one's histogram gives the other's.
        if search.can_split(heavier, rules.penalty) and _has_room_below(growth, state[parent]):
            for child in range(left_id, left_id + 2):
                growth.level[counts["open"]] = state[child]
                growth.best[counts["open"]]["gain"] = 0
                growth.best[counts["open"]]["categorical"] = False
                counts["open"] += 1


@inline
def _has_room_below(growth: Growth, parent: np.void) -> bool:
    """In a full tree, a deeper split may still overtake the last one, unless it lies below that."""
    limits = growth.limits
    is_full = growth.trees[parent["tree"]]["leaves"] == limits.max_leaves
    may_overtake = limits.is_best_first and parent["rank"] < limits.max_leaves - 2
    return growth.counts[0]["depth"] != limits.max_depth and (may_overtake or not is_full)


@inline
def _weight(node: np.void, penalty: Penalty) -> float:
    grad, hess = node["grad"] * penalty.grad_unit, node["hess"] * penalty.hess_unit
    return search.leaf_weight(grad, hess, penalty, node["lower"], node["upper"])


@lean_kernel
def prune(growth: Growth, gamma: float) -> None:
    """Undo, from below, the splits that gain less than gamma."""
    state, nodes, ids = growth.state, growth.nodes, growth.counts[0]["ids"]
    for node in range(ids - 1, -1, -1):
        left = nodes[node]["left"]
        if left and nodes[node]["gain"] < gamma and nodes[left]["left"] == nodes[left + 1]["left"]:
            _undo(nodes[node])
            state[node]["rank"] = UNSPLIT
    for root in range(len(growth.trees)):
        growth.trees[root]["leaves"] = 1
    for node in range(ids):
        if nodes[node]["left"]:
            tree = growth.trees[state[node]["tree"]]
            state[node]["rank"] = tree["leaves"] - 1
            tree["leaves"] += 1


@lean_kernel
def write_trees(
    growth: Growth,
    rules: SplitRules,
    units: np.ndarray,
    shrinkage: float,
    roots: np.ndarray,
    ids: np.ndarray,
    result: np.ndarray,
) -> None:
    """The trees end to end, and each node's id. Children come in the order of their splits.

    `units` has a factor on the values and one on the gains of each output.
    """
    state, nodes = growth.state, growth.nodes
    for node in range(growth.counts[0]["ids"]):
        if state[node]["parent"] < 0:
            ids[roots[node]] = node
        if state[node]["rank"] != UNSPLIT:
            at = roots[state[node]["tree"]] + 1 + 2 * state[node]["rank"]
            ids[at], ids[at + 1] = nodes[node]["left"], nodes[node]["left"] + 1
    for at in range(len(ids)):
        result[at] = nodes[ids[at]]
        written, sums, penalty = result[at], state[ids[at]], rules.penalty
        if sums["parent"] >= 0:
            test = nodes[sums["parent"]]
            if test["categorical"] and search.is_regularised(rules, test["feature"]):
                penalty = rules.sets.penalty
        written["left"] = LEAF if sums["rank"] == UNSPLIT else 1 + 2 * sums["rank"]
        written["value"] = _weight(sums, penalty) * units[0, sums["output"]] * shrinkage
        written["gain"] *= units[1, sums["output"]]
        written["cover"] = sums["hess"] * penalty.hess_unit
