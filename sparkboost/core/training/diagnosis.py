"""What to tell the user about a finished fit whose model is probably not what they wanted."""

import math
from collections.abc import Collection

import numpy as np

from sparkboost.core.config import Config
from sparkboost.core.data.statistics import DataStatistics
from sparkboost.core.errors import InputError
from sparkboost.core.losses.training_loss import TrainingLoss
from sparkboost.core.training.progress import FitState

_ABSURD_MEAN = 2.0**20  # its distance from the median, in the labels' spread
_ROUNDING = 1e-9
_FEW_CHILDREN = 20
_SMALL_HESSIAN = 0.02  # of a row; a tenth of an ordinary one for the logistic loss
_OF_CLASSES = ("logit", "softmax")


def diagnose(
    state: FitState, config: Config, statistics: DataStatistics, chosen: Collection[str] = ()
) -> list[str]:
    """Warnings, each with its cause and its fix, or an error. An ordinary fit has neither.

    `chosen` has the parameters that a preset chose.
    """
    too_light = _small_hessians(state, config, statistics)
    kept = state.trees[: state.kept_rounds * config.trees_per_round]
    if not (split := {tree.output for tree in kept if len(tree.nodes) > 1}):
        cause = _why_no_split(state, config, statistics, too_light)
        too_light = f"No tree of this fit has a split, so no feature has any effect. {cause}"
    elif config.objective.link in _OF_CLASSES and {"minChildWeight", "regLambda"} <= set(chosen):
        too_light = None  # a preset means to hold back the trees on a few rows of a class
    found = [too_light, _check_precision(state, statistics), _check_loss(state, config, statistics)]
    if split and (idle := [name for at, name in enumerate(config.targets) if at not in split]):
        found.append(
            f"No tree for {', '.join(map(repr, idle))} has a split, so no feature has any effect "
            "there. Check that those labels vary, or lower minChildWeight."
        )
    return [warning for warning in found if warning]


def runaway_advice(config: Config) -> str:
    if config.objective.link not in ("identity", "sorted"):
        return "Lower stepSize, set maxDeltaStep to 1, or raise regLambda or minChildWeight."
    return "Lower stepSize, raise subsamplingRate or minChildWeight, or rescale extreme values."


def _check_loss(state: FitState, config: Config, statistics: DataStatistics) -> str | None:
    """Refuse a fit whose loss ran away. One that only wavers above a constant's gets a warning."""
    losses = {rounds: loss for rounds, loss in state.losses.items() if rounds <= state.kept_rounds}
    if state.kept_rounds not in losses or not 0 < losses[0] < math.inf:
        return None
    labels, is_plain = statistics.labels, config.objective.link in ("identity", "sorted")
    rounding = _ROUNDING * (max(labels.spread, abs(labels.mean)) if is_plain else 1)
    if all(np.abs(tree.nodes["value"]).max() <= rounding for tree in state.trees):
        return None  # offsets explain the labels, so the loss is rounding alone
    loss, first, last = TrainingLoss(config.objective), losses[0], losses[state.kept_rounds]
    best = min(losses.values())
    lowest = f", and {best:.4g} at its lowest" if best < first else ""
    course = (
        f"the training {loss.name} ended at {last:.4g}, and was {first:.4g} before the first "
        f"tree{lowest}. {runaway_advice(config)}"
    )
    # Sampling makes a loss waver. A gradient's size may even grow a little while its loss falls.
    if not last <= (best + first / 10 if loss.is_exact and not config.samples_rows else 2 * first):
        raise InputError(f"The fit ran away: {course}")
    is_worse = loss.is_exact and last > 1.01 * first
    return f"The trees add more noise than signal: {course}" if is_worse else None


def _check_precision(state: FitState, statistics: DataStatistics) -> str | None:
    """Weights that dwarf the others may be meant to. Such labels leave nothing to learn from."""
    if not state.is_imprecise:
        return None
    for labels in () if state.start.needs_offsets else statistics.targets:
        if abs(labels.mean - labels.quantile(0.5)) > _ABSURD_MEAN * labels.spread > 0:
            raise InputError(
                f"The median label is {labels.quantile(0.5):.4g} and the mean {labels.mean:.4g}, "
                "so a few labels are too large for any other row to count. Correct or drop those "
                "rows, or use reg:absoluteerror."
            )
    return (
        "A few labels or weights are so much larger than the rest that most rows count for "
        "almost nothing in the 64-bit gradient sums. Transform or cap the extreme values."
    )


def _small_hessians(state: FitState, config: Config, statistics: DataStatistics) -> str | None:
    """A `minChildWeight` or `regLambda` that is set is absolute."""
    total, rows = _first_cover(state, config), statistics.training_rows * config.subsampling_rate
    penalty = max(config.min_child_weight, config.reg_lambda)
    if not 0 < total < min(_FEW_CHILDREN * penalty, _SMALL_HESSIAN * rows * min(penalty, 1)):
        return None
    weight = float(statistics.labels.total_weight) / statistics.training_rows
    cause, fix = "the labels are tiny, or nearly all alike", "Rescale the labels, or lower"
    if config.objective.link in _OF_CLASSES:
        cause, fix = "nearly all rows are of one class", "Lower"
    if scale := config.objective.parameters().get("aft_loss_distribution_scale"):
        cause, fix = f"aftScale={scale:g} is large, or few events were seen", "Lower it, or"
    if weight < 0.1:
        cause = f"the mean weight is {weight:.3g}"
        fix = "Scale the weights to a mean of 1, or lower"
    return (
        f"The hessians of all rows sum to only {total:.3g}, because {cause}. Beside that, "
        f"minChildWeight={config.min_child_weight:g} and regLambda={config.reg_lambda:g} hold the "
        f"trees back. {fix} those two."
    )


def _first_cover(state: FitState, config: Config) -> float:
    return max(float(tree.nodes["cover"][0]) for tree in state.trees[: config.trees_per_round])


def _why_no_split(
    state: FitState, config: Config, statistics: DataStatistics, too_light: str | None
) -> str:
    total = _first_cover(state, config)
    if config.kind.has_queries and total == 0:
        return "No query has two different labels. Check labelCol and groupCol."
    if all(labels.is_constant for labels in statistics.targets) and not state.start.needs_offsets:
        if config.targets:
            return "Each target is constant. Check labelCols and any filters."
        return f"Every label is {statistics.labels.mean:g}. Check labelCol and any filters."
    if config.leaf_limit == 1:
        return "maxLeaves is 1. Raise it."
    if too_light:
        return too_light
    if total < 2 * config.min_child_weight:
        return (
            f"The hessians of all {statistics.training_rows:,} rows sum to {total:.3g}, and each "
            f"child needs minChildWeight={config.min_child_weight:g}. Lower it, or add rows."
        )
    kept = state.categories.kept
    if rare := [at for at, flags in kept.items() if len(flags) > 1 and not flags.any()]:
        return (
            f"No category of {state.start.schema.name(rare[0])!r} has minCategoryRows="
            f"{config.min_category_rows} rows, with duplicates counted once. Add rows, or lower it."
        )
    limits = {"gamma": config.gamma, "regAlpha": config.reg_alpha}
    limits |= {"minChildWeight": config.min_child_weight, "regLambda": config.reg_lambda}
    if config.min_instances_per_node > 1:
        limits["minInstancesPerNode"] = config.min_instances_per_node
    if set(state.start.schema.encodings.values()) - {"target"}:
        limits |= {
            "catSmooth": config.cat_smooth or 0,
            "minDataPerGroup": config.min_data_per_group,
        }
    given = [f"{name}={value:g}" for name, value in limits.items() if value]
    given += ["monotoneConstraints"] if config.monotone else []
    return (
        "Check that the features vary, once rounded to float32, and that the labels vary with them."
        + (f" If they do, relax what bars every split: {', '.join(given)}." if given else "")
    )
