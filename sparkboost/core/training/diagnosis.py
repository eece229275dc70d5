"""What to tell the user about a finished fit whose model is probably not what they wanted."""

import math

from sparkboost.core.config import Config
from sparkboost.core.data.statistics import DataStatistics
from sparkboost.core.losses.objectives import PseudoHuber
from sparkboost.core.losses.ranking import PairwiseRanking
from sparkboost.core.losses.training_loss import TrainingLoss
from sparkboost.core.training.progress import FitState

_FLAT_SLOPES = 10  # this many huberSlopes from its label, a row's hessian is under 0.001
_FEW_CHILDREN = 20
_SMALL_HESSIAN = 0.02  # of a row; a tenth of an ordinary one for the logistic loss


def diagnose(state: FitState, config: Config, statistics: DataStatistics) -> list[str]:
    """Warnings, each with its cause and its fix. An ordinary fit has none."""
    too_light = _flat_huber(state, config, statistics) or _small_hessians(state, config, statistics)
    kept = state.trees[: state.kept_rounds * config.trees_per_round]
    if not (split := {tree.output for tree in kept if len(tree.nodes) > 1}):
        cause = _why_no_split(state, config, statistics, too_light)
        too_light = f"No tree of this fit has a split, so no feature has any effect. {cause}"
    found = [too_light, _runaway(state, config)]
    if split and (idle := [own for at, own in enumerate(config.targets) if at not in split]):
        found.append(
            f"No tree for {', '.join(map(repr, idle))} has a split, so no feature has any effect "
            "there. Check that those labels vary, or lower minChildWeight."
        )
    if state.start.tables and state.start.tables.fingerprint != statistics.training_fingerprint:
        found.append(
            "The initial model's target statistics are from other rows, and are kept. That suits "
            "new rows and unchanged ones. A row that it was trained on and that has changed since "
            "would see its own label, and ids that are new stay unseen. For those, train anew."
        )
    if state.is_imprecise:
        found.append(
            "A few labels or weights are so much larger than the rest that most rows count for "
            "almost nothing in the 64-bit gradient sums. Transform or cap the extreme values."
        )
    return [warning for warning in found if warning]


def runaway_advice(config: Config) -> str:
    if isinstance(config.objective, PseudoHuber):
        return "Raise huberSlope to the size of a typical error, or set maxDeltaStep."
    if config.objective.link not in ("identity", "sorted"):
        return "Set maxDeltaStep to about 1, lower stepSize, or raise regLambda or minChildWeight."
    return "Lower stepSize, raise subsamplingRate or minChildWeight, or rescale extreme values."


def _runaway(state: FitState, config: Config) -> str | None:
    losses = {rounds: loss for rounds, loss in state.losses.items() if rounds <= state.kept_rounds}
    if state.kept_rounds not in losses or not 0 < losses[0] < math.inf:
        return None
    loss, first, last = TrainingLoss(config.objective), losses[0], losses[state.kept_rounds]
    best = min(losses.values())
    # Sampling makes a loss waver. A gradient's size may even grow a little while its loss falls.
    if last <= (min(1.01 * first, best + first / 10) if loss.is_exact else 2 * first):
        return None
    lowest = f", and {best:.4g} at its lowest" if best < first else ""
    return (
        f"The fit ran away: the training {loss.name} ended at {last:.4g}, and was {first:.4g} "
        f"before the first tree{lowest}. {runaway_advice(config)}"
    )


def _flat_huber(state: FitState, config: Config, statistics: DataStatistics) -> str | None:
    objective = config.objective
    if not isinstance(objective, PseudoHuber) or state.start.needs_offsets or state.start.trees:
        return None
    distance = max(labels.distance(0.75) for labels in statistics.targets)
    if distance <= _FLAT_SLOPES * objective.huber_slope:
        return None
    return (
        f"huberSlope is {objective.huber_slope:g}, but a quarter of the labels lie {distance:.3g} "
        "or more from their median, where that loss has almost no curvature to fit by. Set "
        f"huberSlope near {distance:.1g}, or use reg:absoluteerror."
    )


def _small_hessians(state: FitState, config: Config, statistics: DataStatistics) -> str | None:
    """`minChildWeight` and `regLambda` are absolute, and assume hessians of about 1 a row."""
    total, rows = _first_cover(state, config), statistics.training_rows * config.subsampling_rate
    penalty = max(config.min_child_weight, config.reg_lambda)
    if not 0 < total < min(_FEW_CHILDREN * penalty, _SMALL_HESSIAN * rows):
        return None
    weight = float(statistics.labels.total_weight) / statistics.training_rows
    cause, fix = "the labels are tiny, or nearly all alike", "Rescale the labels, or lower"
    if scale := config.objective.parameters().get("aft_loss_distribution_scale"):
        cause, fix = f"aftScale={scale:g} is large, or few events were seen", "Lower it, or"
    if weight < 0.1:
        cause, fix = (
            f"the mean weight is {weight:.3g}",
            "Scale the weights to a mean of 1, or lower",
        )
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
    if isinstance(config.objective, PairwiseRanking) and total == 0:
        return "No query has two different labels. Check labelCol and groupCol."
    if all(own.is_constant for own in statistics.targets) and not state.start.needs_offsets:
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
    limits = {"gamma": config.gamma, "regAlpha": config.reg_alpha}
    limits |= {"minChildWeight": config.min_child_weight, "regLambda": config.reg_lambda}
    if config.min_instances_per_node > 1:
        limits["minInstancesPerNode"] = config.min_instances_per_node
    if "sets" in state.start.schema.encodings.values():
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
