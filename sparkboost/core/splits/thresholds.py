"""The threshold of a number: the best of all, or of a few random ones.

The best of all follows the noise, and on a slope it is much the same in every tree. Random ones
average into a smooth curve, as in extremely randomised trees (Geurts, Ernst and Wehenkel, 2006).
They would blur a true step, so the best of all is kept where the bins show one.

Empty bins count for nothing here, so that every layout of the bins gives the same split.
"""

import numpy as np

from sparkboost.core.compiling import inline, inner_kernel
from sparkboost.core.data.hashing import uniform
from sparkboost.core.splits import search
from sparkboost.core.splits.search import Candidate, Penalty, SplitRules

_OVER_NOISE, _OVER_SLOPE = 20.0, 2.0  # what a step must gain, as multiples of theirs
_OVER_JUMPS, _FEWEST_JUMPS = 30.0, 20  # a jump that stands out, among at least so many


@inline
def best_threshold(
    sums: np.ndarray,
    start: int,
    stop: int,
    has_missing: bool,
    feature: int,
    node: np.void,
    rules: SplitRules,
    best: np.void,
) -> Candidate:
    """Among the bins of a number, if any can improve on `best`."""
    size, direction = stop - start, search.direction_of(rules.monotone, feature) + 0  # as int64
    leftward, penalty, count = size if has_missing else 0, rules.penalty, rules.random_thresholds
    found = search.best_position(
        sums, start, stop, size, leftward, node, penalty, direction, best["gain"]
    )
    if not (count and search.improves(best, found.gain, feature)):  # no random one gains more
        return found
    draw = uniform(node["key"], np.uint64(feature))
    drawn = _best_drawn(sums, start, stop, has_missing, node, penalty, direction, draw, count)
    if drawn.gain < found.gain and (
        _is_step(sums, start, stop, node, penalty, found, drawn)
        or _is_jump(sums, start, stop, found.position)
    ):
        return found
    return drawn


@inner_kernel
def _best_drawn(
    sums: np.ndarray,
    start: int,
    stop: int,
    has_missing: bool,
    node: np.void,
    penalty: Penalty,
    direction: int,
    draw: float,
    count: int,
) -> Candidate:
    """Of the thresholds nearest to `count` quantiles, and of the missing rows against the rest."""
    while stop > start and _is_empty(sums, stop - 1):
        stop -= 1
    all_grad, all_hess = _total(sums, start, stop)
    best = Candidate(-np.inf, start, False, 0, 0)
    due, grad, hess, after = _quantile(draw / count) * all_hess, 0, 0, start
    for at in range(start, stop + 1):
        if at < stop and _is_empty(sums, at):
            continue
        is_tried = at == stop or after == start
        if not is_tried:
            reach = np.inf if at == stop - 1 else hess + sums[np.uint64(at), 1] / 2
            while due < reach:
                draw, is_tried = draw + 1, True
                due = _quantile(draw / count) * all_hess if draw < count else np.inf
        for missing_left in range(1 + has_missing if is_tried else 0):
            g, h = (all_grad - grad, all_hess - hess) if missing_left else (grad, hess)
            score = search.split_score(g, h, missing_left == 1, node, penalty, direction)
            if score > best.gain and search.are_large_enough(g, h, node, penalty):
                if missing_left:
                    best = Candidate(score, at, True, node["grad"] - g, node["hess"] - h)
                else:
                    best = Candidate(score, after, False, g, h)
        if at < stop:
            grad, hess, after = grad + sums[np.uint64(at), 0], hess + sums[np.uint64(at), 1], at + 1
    gain = max(best.gain - search.unsplit_score(node, penalty), 0.0)
    return Candidate(gain, best.position, best.default_left, best.left_grad, best.left_hess)


@inline
def _quantile(draw: float) -> float:
    """Denser in the tails, where values lie far apart."""
    return draw * draw * (3 - 2 * draw)


@inner_kernel
def _is_step(
    sums: np.ndarray,
    start: int,
    stop: int,
    node: np.void,
    penalty: Penalty,
    found: Candidate,
    drawn: Candidate,
) -> bool:
    """Whether `found` gains more over `drawn` than noise or a slope would explain.

    Noise is the scatter of the bins within its sides. On a slope, the bins between the two
    thresholds would also gain from leaving their side.
    """
    grads = (float(found.left_grad), float(node["grad"] - found.left_grad))
    hesses = (float(found.left_hess), float(node["hess"] - found.left_hess))
    means, scatter, bins = (grads[0] / hesses[0], grads[1] / hesses[1]), 0.0, 0
    for at in range(start, stop):
        grad, hess = sums[np.uint64(at), 0], sums[np.uint64(at), 1]
        if hess > 0:
            scatter += (grad - hess * (means[0] if at < found.position else means[1])) ** 2 / hess
            bins += 1
    first, last = min(found.position, drawn.position), max(found.position, drawn.position)
    (grad, hess), side, slope = _total(sums, first, last), int(first == found.position), 0.0
    if 0 < hess < hesses[side]:
        slope = (grad - hess * means[side]) ** 2 / (hess * (1 - hess / hesses[side]))
    explained = _OVER_NOISE * scatter / max(bins - 2, 1) + _OVER_SLOPE * slope
    return found.gain - drawn.gain > explained * penalty.grad_unit**2 / penalty.hess_unit


@inner_kernel
def _is_jump(sums: np.ndarray, start: int, stop: int, position: int) -> bool:
    """Whether the bins beside the position differ far more than other neighbours do.

    This finds a step among other steps or slopes, which `_is_step` takes for noise.
    """
    own = others = last_mean = last_hess = 0.0
    count, last = 0, start
    for at in range(start, stop):
        hess = float(sums[np.uint64(at), 1])
        if hess > 0:
            mean = sums[np.uint64(at), 0] / hess
            jump = (mean - last_mean) ** 2 * hess * last_hess / (hess + last_hess)
            if last < position <= at:
                own = jump
            elif last_hess:
                others, count = others + jump, count + 1
            last_mean, last_hess, last = mean, hess, at
    return count >= _FEWEST_JUMPS and own > _OVER_JUMPS * others / count


@inline
def _is_empty(sums: np.ndarray, at: int) -> bool:
    return (sums[np.uint64(at), 0] | sums[np.uint64(at), 1]) == 0


@inline
def _total(sums: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    grad = hess = 0
    for at in range(np.uint64(start), np.uint64(stop)):
        grad, hess = grad + sums[at, 0], hess + sums[at, 1]
    return grad, hess
