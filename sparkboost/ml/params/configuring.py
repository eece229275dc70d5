"""Parameter values to a `Config`. A combination that would be ignored is refused."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from sparkboost.core.config import Config
from sparkboost.core.data.observations import Holdout
from sparkboost.core.errors import InputError
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.losses.class_rule import ClassRule
from sparkboost.core.losses.links import CUSTOM_LINKS
from sparkboost.core.losses.metrics import Metric
from sparkboost.core.losses.objectives import (
    BUILT_IN,
    Objective,
    QuantileError,
    parameter_names,
)
from sparkboost.core.losses.output_metrics import Coverage
from sparkboost.core.losses.prediction_kinds import PredictionKind, kind_of
from sparkboost.core.losses.survival import AcceleratedFailureTime
from sparkboost.core.model.calibration import Conformal
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.ml.params.declarations import DECLARED, LOSS_PARAMETERS
from sparkboost.ml.params.kinds import instance_of
from sparkboost.ml.params.values import ParamValues

_OF_SETS = ("maxCategories", "catSmooth", "catL2", "minDataPerGroup")
_CALIBRATION_SHARE = 0.2
_VALIDATION = "validationFraction or validationIndicatorCol"


def _is_given(params: ParamValues, name: str) -> bool:
    return getattr(params, name) != DECLARED[name].default


def has_validation(params: ParamValues) -> bool:
    return bool(params.validationFraction or params.validationIndicatorCol)


def with_preset(params: ParamValues, is_continued: bool) -> ParamValues:
    """With the one that applies. It holds rows out for a calibration, unless they have times."""
    is_manual = is_continued or params.given & {"maxIter", "stepSize"}
    preset = params.preset or ("xgboost" if is_manual else "auto")
    if preset == "best" and is_continued:
        raise InputError("preset='best' cannot go with an initial model. Use 'auto', or unset it.")
    if (
        preset != "xgboost"
        and params.calibration
        and not (has_validation(params) or params.timeCol)
    ):
        params = replace(params, validationFraction=_CALIBRATION_SHARE)
    return replace(params, preset=preset)


def holdout_of(params: ParamValues, schema: FeatureSchema, kind: PredictionKind) -> Holdout | None:
    if params.validationFraction is None:
        return None
    return Holdout(params.validationFraction, params.seed, schema.absent, kind.strata)


def check_combinations(params: ParamValues) -> None:
    """All that can be told before the data is read."""
    is_exact, is_chosen = params.treeMethod == "exact", params.preset != "xgboost"
    is_sampled = params.treeMethod == "sampled" or (is_chosen and "treeMethod" not in params.given)
    needs = [
        ("featuresCol", params.featuresCols is None, "cannot go with featuresCols"),
        ("categoricalCols", params.featuresCols, "needs featuresCols"),
        ("splitProposal", params.treeMethod == "approx", "needs treeMethod='approx'"),
        ("sampleRows", is_sampled, "needs treeMethod='sampled'"),
        ("treesPerJob", is_sampled, "needs treeMethod='sampled'"),
        ("samplingMethod", params.treeMethod == "hist", "needs treeMethod='hist'"),
        ("samplingMethod", not params.given & {"sampleRows", "treesPerJob"}, "is not for sampled"),
        ("samplingMethod", params.subsamplingRate < 1, "needs a subsamplingRate below 1"),
        ("maxBins", not is_exact, "has no meaning for treeMethod='exact'"),
        ("earlyStoppingRounds", is_chosen or has_validation(params), f"needs {_VALIDATION}"),
        (
            "validationFraction",
            not params.validationIndicatorCol,
            "cannot go with validationIndicatorCol",
        ),
        ("exposureCol", not params.baseMarginCol, "cannot go with baseMarginCol"),
        ("labelCol", params.labelCols is None, "cannot go with labelCols"),
        ("checkpointInterval", params.checkpointPath, "needs checkpointPath"),
    ]
    has_sets = params.categoryEncoding != "target"
    needs += [(name, has_sets, "is for sets, not categoryEncoding='target'") for name in _OF_SETS]
    for name, is_met, problem in needs:
        if _is_given(params, name) and not is_met:
            raise InputError(f"{name}={getattr(params, name)!r} {problem}. Change one of the two.")
    if params.maxDepth == 0 == params.maxLeaves:
        raise InputError("maxDepth=0 means no limit on depth, and so needs maxLeaves. Set either.")
    features = set(map(str.lower, params.featuresCols or ()))
    answers = dict.fromkeys(params.labelCols or [params.labelCol], "label")
    for name, role in (answers | {params.censorCol or "": "censor"}).items():
        if name and name.lower() in features:
            raise InputError(f"featuresCols includes the {role} column {name!r}. Leave it out.")


def check_kind(params: ParamValues, kind: PredictionKind) -> None:
    loss = kind.loss
    if params.censorCol and loss.family != "survival":
        raise InputError(
            f"censorCol={params.censorCol!r} has no effect on the objective {loss.name}. "
            f"Unset it, or use {AcceleratedFailureTime.name}."
        )
    check_exposure(params, kind)
    if params.labelCols and not loss.is_elementwise:
        other = "a list in quantileAlpha" if isinstance(params.quantileAlpha, list) else loss.name
        raise InputError(f"labelCols cannot go with {other}. Fit a model for each label.")
    if (method := params.calibration) is None:
        return
    if method == Conformal.method and not isinstance(loss, QuantileError):
        fix = "Use 'sigmoid' or 'isotonic'." if kind.has_classes else "Set quantileAlpha to a list."
        raise InputError(f"calibration='conformal' is for {QuantileError.name}. {fix}")
    if method != Conformal.method and not kind.has_classes:
        raise InputError(
            f"calibration={method!r} is for the probabilities of SparkBoostClassifier. For "
            "quantiles, use 'conformal'."
        )
    if not has_validation(params):
        raise InputError(
            f"calibration={method!r} needs {_VALIDATION}. Set validationFraction=0.2 to hold out a "
            "fifth of the rows."
        )


def check_exposure(params: ParamValues, kind: PredictionKind) -> None:
    if params.exposureCol and (kind.link != "log" or kind.is_censored):
        raise InputError(
            f"exposureCol={params.exposureCol!r} is for counts and amounts under the log link, and "
            f"not for {kind.loss.name}. Set objective to count:poisson, reg:tweedie or reg:gamma."
        )


def class_rule(params: ParamValues, classes: int | None, per_label: bool) -> ClassRule:
    """`classes` is None while their number is unknown."""
    thresholds, threshold = params.thresholds, params.threshold
    has_threshold = threshold != DECLARED["threshold"].default
    if thresholds is not None and (has_threshold or per_label):
        other = "labelCols" if per_label else f"threshold={threshold}"
        raise InputError(f"thresholds={thresholds} cannot go with {other}. Use threshold alone.")
    if thresholds is not None and classes not in (None, len(thresholds)):
        raise InputError(
            f"thresholds is {thresholds}, but there are {classes} classes. Give one for each."
        )
    if has_threshold and classes not in (None, 2):
        raise InputError(
            f"threshold={threshold} is for two classes, and there are {classes}. Use thresholds."
        )
    return ClassRule(thresholds, threshold, per_label)


def implied_objective(params: ParamValues) -> str | None:
    """For a regressor whose objective is unset, by a parameter that only one objective has."""
    if params.censorCol:
        return AcceleratedFailureTime.name
    is_conformal = params.calibration == Conformal.method and _is_given(params, "quantileAlpha")
    return QuantileError.name if isinstance(params.quantileAlpha, list) or is_conformal else None


def objectives_of(families: Collection[str]) -> list[str]:
    return [name for name, loss in BUILT_IN.items() if loss.family in families]


def make_objective(
    choice: str | dict[str, Any], families: Collection[str], params: ParamValues
) -> Objective:
    used: tuple[str, ...] = ()
    if isinstance(choice, dict):
        objective = instance_of(choice, Objective)
        if objective.link not in CUSTOM_LINKS and not objective.is_built_in:
            raise InputError(
                f"The objective {choice['class']} has the link {objective.link!r}. "
                f"Use one of: {', '.join(CUSTOM_LINKS)}."
            )
    elif choice in objectives_of(families):
        used = parameter_names(BUILT_IN[choice])
        objective = BUILT_IN[choice](*(getattr(params, LOSS_PARAMETERS[key].name) for key in used))
    else:
        raise InputError(
            f"objective is {choice!r}, which this estimator does not have. Use one of: "
            f"{', '.join(objectives_of(families))}."
        )
    for name in (declared.name for key, declared in LOSS_PARAMETERS.items() if key not in used):
        if _is_given(params, name):
            raise InputError(
                f"{name}={getattr(params, name)!r} has no effect on the objective "
                f"{objective.name}. Unset it, or change the objective."
            )
    return objective


def loss_parameters(model: Ensemble) -> dict[str, Any]:
    """Those that a model was trained with, by our names."""
    stored = model.objective_parameters
    return {
        declared.name: stored[key] for key, declared in LOSS_PARAMETERS.items() if key in stored
    }


def kind_parameters(model: Ensemble) -> dict[str, Any]:
    """Those that a model's outputs cannot be read without."""
    found = loss_parameters(model) | {"labelCols": list(model.targets), "scalePosWeight": None}
    return {name: value for name, value in found.items() if value}


def make_metrics(
    choices: Any, kind: PredictionKind, rule: ClassRule | None = None
) -> tuple[Metric, ...]:
    named = kind.metric if rule is None else partial(rule.metric, kind)
    metrics = [
        instance_of(choice, Metric) if isinstance(choice, dict) else named(choice)
        for choice in as_list(choices)
    ]
    names = [metric.name for metric in metrics]
    if len(set(names)) < len(names):
        raise InputError(f"evalMetric has the names {names}. Give each metric its own name.")
    return tuple(map(kind.on_all_outputs, metrics))


def as_list(choices: Any) -> list[Any]:
    return choices if isinstance(choices, list) else [choices] * bool(choices)


def default_metric(objective: Objective) -> str:
    by_link = {"softmax": "mlogloss", "logit": "logloss"}
    is_plain = not objective.is_built_in and objective.default_metric == "rmse"
    return by_link.get(objective.link, "rmse") if is_plain else objective.default_metric


def make_config(
    params: ParamValues, objective: Objective, num_outputs: int, schema: FeatureSchema
) -> Config:
    choices, targets = params.evalMetric or default_metric(objective), tuple(params.labelCols or ())
    metrics = make_metrics(choices, kind_of(objective, num_outputs, targets))
    if params.earlyStoppingRounds and as_list(choices)[-1] == Coverage.name:
        raise InputError(
            "coverage cannot decide early stopping, since neither more nor less of it is better. "
            "Put quantile last in evalMetric."
        )
    config = Config(
        objective,
        num_outputs,
        targets,
        metrics,
        monotone=_monotone(params.monotoneConstraints or [], schema),
        interactions=tuple(
            tuple(_position(feature, schema, "interactionConstraints") for feature in group)
            for group in params.interactionConstraints or ()
        ),
        **{d.field: getattr(params, name) for name, d in DECLARED.items() if d.field},
    )
    _check_config(config, schema)
    return config


def _check_config(config: Config, schema: FeatureSchema) -> None:
    objective, categorical = config.objective, schema.category_counts
    low, high = {"logit": (0, 1), "log": (0, math.inf)}.get(objective.link, (-math.inf, math.inf))
    if config.base_score is not None and not low < config.base_score < high:
        raise InputError(
            f"baseScore is {config.base_score}, but {objective.name} predicts between {low} and "
            f"{high}. Give a value between them, or leave it unset."
        )
    if config.tree_method == "exact" and (sets := categorical.keys() - schema.target_encoded):
        raise InputError(
            f"treeMethod='exact' cannot split the categorical feature {schema.name(min(sets))!r} "
            "into sets. Use 'hist' or 'approx', or set categoryEncoding='target'."
        )
    if unordered := config.monotone.keys() & categorical.keys():
        raise InputError(
            f"monotoneConstraints names {schema.name(min(unordered))!r}, whose categories have no "
            "order. Leave it out, or give the feature as a number."
        )
    if objective.leaf_quantile is not None:
        unmet = {
            "maxDeltaStep": config.max_delta_step,
            "treesPerJob above 1": (config.trees_per_job or 1) > 1,
        }
        for name in filter(unmet.get, unmet):
            raise InputError(
                f"{name} cannot hold with {objective.name}, which refits every leaf to a quantile. "
                "Unset it, or use reg:pseudohubererror."
            )


def _monotone(given: dict[str, int] | list[int], schema: FeatureSchema) -> dict[int, int]:
    if schema.is_nested and isinstance(given, list) and 0 < len(given) < schema.width:
        raise InputError(
            f"monotoneConstraints has {len(given)} entries, and the columns hold {schema.width} "
            "features. Give one for each, or a dict by name."
        )
    pairs = given.items() if isinstance(given, dict) else enumerate(given)
    directions = {_position(key, schema, "monotoneConstraints"): value for key, value in pairs}
    return {feature: direction for feature, direction in directions.items() if direction}


def _position(feature: str | int, schema: FeatureSchema, parameter: str) -> int:
    if isinstance(feature, int):
        if not 0 <= feature < schema.width:
            raise InputError(
                f"{parameter} names the position {feature}, but there are {schema.width} features. "
                f"Use 0 to {schema.width - 1}."
            )
        return feature
    if schema.names is None or feature not in schema.names:
        known = "have no names" if schema.names is None else f"are {', '.join(schema.names[:20])}"
        raise InputError(
            f"{parameter} names the feature {feature!r}, but the features {known}. "
            "Use a feature's name or its position."
        )
    return schema.names.index(feature)
