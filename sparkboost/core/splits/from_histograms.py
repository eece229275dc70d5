"""The best split of each node, from its histogram: a threshold, or a set of categories.

With the categories in order of leaf weight, the best set is at one end (Fisher, 1958). The split
lists the categories that go right. All others, seen or not, go left with the missing rows.

Where a column's rows are in halves, its set competes by a cross-validated gain. A set is chosen on
each half, and gains the loss that a small step saves on the other. The split is then made on all
rows. A whole step would charge for noise that shrinkage mostly removes, and miss slopes.
"""

import numpy as np

from sparkboost.core.binning.cuts import Cuts, bin_of
from sparkboost.core.compiling import inline, kernel, lean_kernel
from sparkboost.core.losses.fixed_point import has_rows
from sparkboost.core.splits import search
from sparkboost.core.splits.search import (
    NO_CODE,
    SPLIT,
    Candidate,
    Level,
    Penalty,
    SplitRules,
    Splits,
)
from sparkboost.core.splits.thresholds import best_threshold

# One side of a split lists at most this many categories, which curbs overfitting, as in XGBoost.
MAX_NAMED_CATEGORIES = 63
MAX_NAMED_CODES = 2 * MAX_NAMED_CATEGORIES  # of categories in halves
_LAST_RESORT = 2.0**-10  # of its plain gain, for a set that the halves do not confirm


def best_splits(histograms: np.ndarray, cuts: Cuts, level: Level, is_dense: bool = False) -> Splits:
    """`histograms` is int64 [nodes, bins, 2]. The bins of absent entries are filled in place."""
    best = np.zeros(len(level.nodes), SPLIT)
    sets = np.zeros((len(best), MAX_NAMED_CODES * bool(cuts.categorical.any())), np.int32)
    _search_level(histograms, is_dense, cuts, level.nodes, level.rules, best)
    if sets.size:
        _search_level_sets(histograms, cuts, level.nodes, level.rules, best, sets)
    return Splits(best, sets)


@lean_kernel
def _search_level(
    histograms: np.ndarray,
    is_dense: bool,
    cuts: Cuts,
    nodes: np.ndarray,
    rules: SplitRules,
    best: np.ndarray,
) -> None:
    for slot in range(len(nodes)):
        search_numbers(histograms[slot], is_dense, cuts, nodes[slot], rules, best[slot])


@kernel
def _search_level_sets(
    histograms: np.ndarray,
    cuts: Cuts,
    nodes: np.ndarray,
    rules: SplitRules,
    best: np.ndarray,
    sets: np.ndarray,
) -> None:
    for slot in range(len(nodes)):
        search_categories(histograms[slot], cuts, nodes[slot], rules, best[slot], sets[slot])


@inline
def _fill_absent_bin(sums: np.ndarray, cuts: Cuts, column: int, node: np.void) -> None:
    """Give the absent value what the stored entries leave of the node's total."""
    start, stop = cuts.starts[column], cuts.starts[column + 1]
    grad, hess = node["grad"], node["hess"]
    for at in range(np.uint64(start), np.uint64(stop)):
        grad -= sums[at, 0]
        hess -= sums[at, 1]
    if grad != 0 or hess != 0:
        absent_bin = bin_of(cuts.lows, start, stop, cuts.absent)
        sums[absent_bin, 0] += grad
        sums[absent_bin, 1] += hess


@inline
def _present_bins(sums: np.ndarray, cuts: Cuts, column: int) -> tuple[int, int, bool]:
    """The start and the end of a column's bins of values, and whether the node lacks any."""
    start, last = cuts.starts[column], cuts.starts[column + 1] - 1
    if cuts.lows[last] == cuts.lows[last]:
        return start, last + 1, False
    return start, last, sums[last, 0] != 0 or sums[last, 1] != 0


@inline
def search_numbers(
    sums: np.ndarray, is_dense: bool, cuts: Cuts, node: np.void, rules: SplitRules, best: np.void
) -> None:
    for column in range(len(cuts.features) if search.can_split(node["hess"], rules.penalty) else 0):
        feature = cuts.features[column]
        if cuts.categorical[column] or not search.is_allowed(rules.allowed, node["mask"], feature):
            continue
        if not is_dense:
            _fill_absent_bin(sums, cuts, column, node)
        start, stop, has_missing = _present_bins(sums, cuts, column)
        found = best_threshold(sums, start, stop, has_missing, feature, node, rules, best)
        if search.improves(best, found.gain, feature):
            threshold = search.threshold_at(cuts.lows, start, stop, found.position)
            search.keep(best, found, feature, threshold)


@inline
def search_categories(
    sums: np.ndarray, cuts: Cuts, node: np.void, rules: SplitRules, best: np.void, named: np.ndarray
) -> None:
    # Without any split, categories that matter only together would never be found.
    is_stuck, halved = best["gain"] == 0, rules.sets.is_halved
    for column in range(len(cuts.features) if search.can_split(node["hess"], rules.penalty) else 0):
        feature = cuts.features[column]
        if not (
            cuts.categorical[column] and search.is_allowed(rules.allowed, node["mask"], feature)
        ):
            continue
        _fill_absent_bin(sums, cuts, column, node)
        start, stop, has_missing = _present_bins(sums, cuts, column)
        own, gain, parts = sums[start:stop], np.inf, 1
        if feature < len(halved) and halved[feature]:
            gain, parts = _cross_validated_gain(own[2:], rules.penalty), 2
            if gain <= best["gain"] and not is_stuck:
                continue
            own, has_missing = _joined(own[2:]), own[0, 1] + own[1, 1] != 0
        found, codes = best_set(own, has_missing, feature, node, rules)
        gain = min(max(gain, found.gain * _LAST_RESORT), found.gain)
        if search.improves(best, gain, feature):
            search.keep(best, found, feature, np.float32(0))
            best["gain"], best["categorical"] = gain, True
            for i in range(len(named)):
                is_named = i < parts * len(codes)
                named[i] = (
                    parts * (codes[i // parts] + parts - 1) + i % parts if is_named else NO_CODE
                )


@inline
def _joined(halves: np.ndarray) -> np.ndarray:
    sums = np.empty((len(halves) // 2, 2), np.int64)
    for code in range(len(sums)):
        for lane in range(2):
            sums[code, lane] = halves[2 * code, lane] + halves[2 * code + 1, lane]
    return sums


@kernel
def _cross_validated_gain(halves: np.ndarray, penalty: Penalty) -> float:
    """Among the frequent categories alone, since being frequent may itself give the label away."""
    ends, ratios = (
        np.empty((2, MAX_NAMED_CATEGORIES), np.int64),
        np.empty((2, MAX_NAMED_CATEGORIES)),
    )
    totals, saved = np.zeros((2, 2)), 0.0
    for at in range(len(halves)):
        totals[at & 1, 0] += halves[at, 0] * penalty.grad_unit
        totals[at & 1, 1] += halves[at, 1] * penalty.hess_unit
    for half in range(2):
        size = 0
        for at in range(half, len(halves), 2):
            if halves[at, 1] > 0:
                ratio = (
                    halves[at, 0]
                    * penalty.grad_unit
                    / (halves[at, 1] * penalty.hess_unit + penalty.l2)
                )
                _keep_lowest(ratios[0], ends[0], size, ratio, at)
                _keep_lowest(ratios[1], ends[1], size, -ratio, at)
                size += 1
        grad, hess = totals[half, 0], totals[half, 1]
        other_mean = totals[1 - half, 0] / totals[1 - half, 1] if totals[1 - half, 1] else 0.0
        best = held = 0.0
        for end in range(2):
            g = h = other_g = other_h = 0.0
            for at in ends[end, : max(min(size - 1, MAX_NAMED_CATEGORIES), 0)]:
                g, h = g + halves[at, 0] * penalty.grad_unit, h + halves[at, 1] * penalty.hess_unit
                other_g += halves[at ^ 1, 0] * penalty.grad_unit
                other_h += halves[at ^ 1, 1] * penalty.hess_unit
                score = search.structure_score(g, h, penalty)
                score += search.structure_score(grad - g, hess - h, penalty)
                if score > best and 2 * min(h, hess - h) >= penalty.min_child_weight:
                    weight = search.leaf_weight(g, h, penalty, -np.inf, np.inf)
                    rest = search.leaf_weight(grad - g, hess - h, penalty, -np.inf, np.inf)
                    best, held = score, (rest - weight) * (other_g - other_h * other_mean)
        saved += held
    return saved


@inline
def _keep_lowest(values: np.ndarray, items: np.ndarray, seen: int, value: float, item: int) -> None:
    """Insert into the lowest so far, which ascend. Few get in, so this beats a sort of all."""
    at = min(seen, len(values) - 1)
    if seen < len(values) or value < values[at]:
        while at and values[at - 1] > value:
            values[at], items[at] = values[at - 1], items[at - 1]
            at -= 1
        values[at], items[at] = value, item


@kernel
def best_set(
    sums: np.ndarray, has_missing: bool, feature: int, node: np.void, rules: SplitRules
) -> tuple[Candidate, np.ndarray]:
    """`sums` is int64 [categories, 2]. Also returns the codes that go right."""
    penalty, is_plain = rules.penalty, not search.is_regularised(rules, feature)
    smoothing = 0.0 if is_plain else rules.sets.smoothing[feature]
    least_rows = int(np.ceil(smoothing))
    codes, ratios, size = np.empty(len(sums), np.int64), np.empty(len(sums)), 0
    for code in range(len(sums)):
        grad, hess = sums[code, 0], sums[code, 1]
        if hess > 0 and has_rows(grad, hess, penalty.count_bits, least_rows):
            weight = hess * penalty.hess_unit + (smoothing if smoothing else penalty.l2)
            codes[size], ratios[size] = code, grad * penalty.grad_unit / weight
            size += 1
        elif hess > 0:
            has_missing = True  # a rare category follows the default direction
    order = np.argsort(ratios[:size], kind="mergesort")
    ordered = np.empty((size, 2), np.int64)
    for i in range(size):
        order[i] = codes[order[i]]
        ordered[i, 0], ordered[i, 1] = sums[order[i], 0], sums[order[i], 1]
    if is_plain:
        # A literal 0 would compile the search a second time.
        first, reach = len(ordered) - size, min(size, MAX_NAMED_CATEGORIES)
        found = search.best_position(ordered, first, size, reach, reach, node, penalty, first, 0.0)
    else:
        found = _best_groups(ordered, node, rules)
    gain, position, name_tail, left_grad, left_hess = found
    if not has_missing and size <= MAX_NAMED_CATEGORIES:
        name_tail = 2 * left_hess >= node["hess"]  # the heavier side is the default
    if not name_tail:
        left_grad, left_hess = node["grad"] - left_grad, node["hess"] - left_hess
    named = order[position:] if name_tail else order[:position]
    return Candidate(gain, position, True, left_grad, left_hess), named


@inline
def _best_groups(ordered: np.ndarray, node: np.void, rules: SplitRules) -> Candidate:
    """As in LightGBM, up to half of the categories move from either end, a group at a time."""
    size, penalty = len(ordered), rules.penalty
    reach = min((size + 1) // 2, MAX_NAMED_CATEGORIES)
    groups, ends = np.empty((reach, 2), np.int64), np.empty(reach, np.int64)
    best = Candidate(0.0, 0, False, 0, 0)
    for from_tail in (False, True):
        count = grad = hess = closed_grad = closed_hess = 0
        for step in range(reach):
            at = size - 1 - step if from_tail else step
            grad, hess = grad + ordered[at, 0], hess + ordered[at, 1]
            group_grad, group_hess = grad - closed_grad, hess - closed_hess
            is_group = has_rows(group_grad, group_hess, penalty.count_bits, rules.sets.group_rows)
            if is_group and search.is_large_enough(grad, hess, penalty):
                groups[count, 0], groups[count, 1], ends[count] = group_grad, group_hess, step + 1
                count, closed_grad, closed_hess = count + 1, grad, hess
        found = search.best_regularised_position(groups, len(groups) - reach, count, node, rules)
        if found.gain > best.gain:
            moved, grad, hess = ends[found.position - 1], found.left_grad, found.left_hess
            if from_tail:
                moved, grad, hess = size - moved, node["grad"] - grad, node["hess"] - hess
            best = Candidate(found.gain, moved, from_tail, grad, hess)
    return best
