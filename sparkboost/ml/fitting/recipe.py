"""What the presets choose from the size and the labels of the data. docs/presets.md has the rules.

Nothing here may depend on the cluster or on the partitioning.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sparkboost.core.config import Config
from sparkboost.core.data.statistics import DataStatistics
from sparkboost.core.methods.selection import WIDE_FEATURES
from sparkboost.core.training.views import Split
from sparkboost.ml.params.configuring import as_list, default_metric
from sparkboost.ml.params.values import ParamValues

REFIT_ROUNDS = 1.1  # for each that validation chose, since there are more rows
UNVALIDATED_STEPS = 10.0  # in all rounds together, where nothing can tell when to stop
LEAST_STEPS_BY_TIME = 3.0  # for a leaf to reach 95% of its value
WELL_PAID = 0.95  # of the validation loss, after halving the depth

_USUAL = {"subsamplingRate": 0.8, "colsampleByNode": 0.5, "regLambda": 2.0, "minChildWeight": 0.3}
# What `best` tries beside that: on the columns alone, and with the named set of `Crosses`.
VARIANTS: tuple[dict[str, Any], ...] = ({"maxDepth": 4, "regLambda": 5.0},)
CROSSED_VARIANTS: tuple[tuple[str, dict[str, Any]], ...] = (
    ("random", {"maxDepth": 7, "regLambda": 10.0, "colsampleByNode": 0.15}),
    ("broad", {"maxDepth": 4, "regLambda": 10.0, "colsampleByNode": 0.25, "maxBins": 32}),
    ("diagonal", {"maxDepth": 5, "colsampleByNode": 0.15, "maxBins": 64}),
    ("broad", {"maxDepth": 8, "regLambda": 5.0, "colsampleByNode": 0.2}),
)

_STEP, _STEP_ROWS, _STEP_GROWTH, _LONGEST_STEP = 0.05, 33_000, 0.45, 0.15
_MOST_ROUNDS, _ROUNDS_ROWS, _ROUNDS_DECLINE, _LEAST_MOST_ROUNDS = 2000, 20_000, 0.6, 300
_DEPTH, _ROWS_A_LEAF = 7, 32
_FEWEST_THRESHOLDS, _ROWS_A_THRESHOLD = 3, 4000
_ROWS_FOR_A_QUANTILE = 20
_PATIENCE = 2.5  # in steps
_SAMPLED_ROWS = 200_000
_RARE_SHARE, _RARE_LEAF = 0.05, 4.0
_HELD_SHARE, _MOST_HELD, _LEAST_HELD = 0.2, 50_000, 400  # the last two in telling rows
_SHARE_WORTH_A_REFIT = 0.04
_MOST_CHANCE, _CHANCE_ROWS = 1 / 3, 60
_STEPS_ON_NOISE, _BLIND_ROWS = 0.4, 20  # so few may miss a strong signal, and take a whole step
_MOSTLY_EXPLAINED, _LEARNED_BY_HEART = 0.4, 0.8
_CHECKPOINT_ROUNDS = 50


def settings(params: ParamValues, config: Config, statistics: DataStatistics) -> dict[str, Any]:
    """For `auto`, whether or not the user has set them."""
    rows = statistics.training_rows
    step = min(_STEP * (max(rows, _STEP_ROWS) / _STEP_ROWS) ** _STEP_GROWTH, _LONGEST_STEP)
    rounds = _MOST_ROUNDS * min(_ROUNDS_ROWS / rows, 1) ** _ROUNDS_DECLINE
    found: dict[str, Any] = _USUAL | {"maxIter": int(max(round(rounds, -1), _LEAST_MOST_ROUNDS))}
    found["stepSize"] = round(step, 2)
    found["maxDepth"] = min(max(round(math.log2(rows / _ROWS_A_LEAF)), 2), _DEPTH)
    if "maxIter" in params.given:
        found["stepSize"] = round(min(max(step, UNVALIDATED_STEPS / params.maxIter), 0.3), 2)
    is_large = rows >= _SAMPLED_ROWS and len(statistics.features) <= WIDE_FEATURES
    is_asked = params.given & {"sampleRows", "treesPerJob"}
    found["treeMethod"] = (
        "sampled" if is_asked or (is_large and not config.samples_by_gradient) else "hist"
    )
    if is_large:
        found["subsamplingRate"] = 1.0  # a sample chooses the splits
    elif params.treeMethod != "exact":
        found["randomThresholds"] = max(
            min(rows, _SAMPLED_ROWS) // _ROWS_A_THRESHOLD, _FEWEST_THRESHOLDS
        )
    if params.maxLeaves:
        found["maxDepth"] = 0
    if config.objective.leaf_quantile is not None:  # a tiny leaf's quantile may be a wild label
        found["minInstancesPerNode"] = min(_ROWS_FOR_A_QUANTILE, math.ceil(rows / 10))
    if config.objective.link == "logit" and _minority(statistics) < _RARE_SHARE:
        found["maxDeltaStep"] = _RARE_LEAF  # its hessians are too small to bound a step
    return found


def applied(params: ParamValues, chosen: dict[str, Any]) -> ParamValues:
    """Whatever the user has set stays."""
    chosen = {"checkpointInterval": _CHECKPOINT_ROUNDS} | chosen
    return replace(params, **{name: chosen[name] for name in chosen.keys() - params.given})


def stopping(params: ParamValues, config: Config) -> ParamValues:
    """For a fit that stops early. A metric of order would stop before probabilities are right."""
    metrics = as_list(params.evalMetric)
    if metrics and config.objective.is_built_in and not params.earlyStoppingRounds:
        loss = default_metric(config.objective)
        metrics = [*(metric for metric in metrics if metric != loss), loss]
    return replace(
        params,
        earlyStoppingRounds=params.earlyStoppingRounds
        or max(math.ceil(_PATIENCE / params.stepSize), 10),
        evalMetric=metrics or None,
    )


def splits(
    params: ParamValues, statistics: DataStatistics, by_time: bool
) -> tuple[list[Split], bool]:
    """Our own folds, and whether a refit pays. Few rows take several, since one would be noise."""
    telling = max(statistics.training_rows * telling_share(statistics), 1)
    share = min(_HELD_SHARE, round(_MOST_HELD / telling, 6))
    if by_time:
        [start] = statistics.times.starts(np.array([1 - share])).tolist()
        return [Split(start, math.inf)], True
    count = min(math.ceil(_LEAST_HELD / (share * telling)), round(1 / _HELD_SHARE))
    folds = [Split(at * share, (at + 1) * share, params.seed) for at in range(count)]
    return folds, share >= _SHARE_WORTH_A_REFIT


def trusted_rounds(
    held: np.ndarray, trained: np.ndarray, rows: int, telling: float, step: float
) -> int:
    """From each round's loss on few held rows: the best, as far as chance cannot explain its gain.

    Chance gains a share of what the training rows gain, and earns only a few rounds. `telling` is
    the `telling_share`.
    """
    with np.errstate(all="ignore"):
        gain = np.float64(held[0] - held.min())
        chance = np.float64(np.ptp(trained)) * _MOST_CHANCE / (1 + telling * rows / _CHANCE_ROWS)
        trust = float(np.nan_to_num(gain**4 / (gain**4 + chance**4)))
    few = min(math.ceil(max(_STEPS_ON_NOISE, min(_BLIND_ROWS / rows, 1)) / step), len(held))
    return round(few * ((int(held.argmin()) + 1) / few) ** trust)


def may_be_too_deep(held: np.ndarray, trained: np.ndarray) -> bool:
    """From each round's loss. With little noise, the trees' own variance is most of what is left.

    A score that can be negative has no floor by which to tell.
    """
    best = held.argmin()
    is_explained = held[best] < _MOSTLY_EXPLAINED * held[0]
    return bool(is_explained and 0 <= trained[best] < _LEARNED_BY_HEART * held[best])


def telling_share(statistics: DataStatistics) -> float:
    """What a row is worth for validation. That is less where most labels are equal."""
    return min(4 * _minority(statistics), 1)


def _minority(statistics: DataStatistics) -> float:
    """The share of the labels that differ from the most common one."""
    shares = []
    for labels in statistics.targets:
        kinds, places = np.unique(labels.sample["label"], return_inverse=True)
        if set(kinds) <= {0, 1} and 0 < labels.mean < 1:  # the sample may lack a rare class
            shares.append(min(labels.mean, 1 - labels.mean))
        else:
            counts = np.bincount(places, labels.sample["count"])
            shares.append(max(1 - counts.max() / counts.sum(), 1 / counts.sum()))
    return max(shares)
