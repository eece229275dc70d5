"""Built-in metrics from the columns that `transform` adds, when the model is not at hand."""

import json
import sys
from contextlib import suppress
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NullType, StructField

from sparkboost.core.config import MAX_CLASSES
from sparkboost.core.data.labels import LabelRange
from sparkboost.core.errors import InputError
from sparkboost.core.losses.metric_names import QUERY_METRICS, metric_named, suitable_metrics
from sparkboost.core.losses.metrics import Metric
from sparkboost.core.losses.objectives import LogisticRegression, Parameters, Poisson, QuantileError
from sparkboost.core.losses.output_metrics import for_targets
from sparkboost.core.losses.ranking import PairwiseRanking
from sparkboost.core.losses.survival import AcceleratedFailureTime
from sparkboost.ml.inputs import columns, levels
from sparkboost.ml.inputs.faults import ARE_SCORES
from sparkboost.ml.inputs.targets import in_order_of
from sparkboost.ml.measuring import measure
from sparkboost.ml.outputs import MODEL_NOTE, NOTED_OUTPUTS
from sparkboost.ml.params.declarations import DECLARED
from sparkboost.worker.batches.measuring import WrongClass

_RANKING, _SURVIVAL = "ranking", "survival"
# By the kind of prediction, which but for those two is a link.
_LABELS = {
    "identity": LabelRange(),
    "logit": LogisticRegression.label_range,
    "log": Poisson.label_range,
    "softmax": LabelRange(0, MAX_CLASSES - 1, True, "whole numbers from 0"),
    "sorted": LabelRange(),
    _SURVIVAL: AcceleratedFailureTime.label_range,
    _RANKING: PairwiseRanking.label_range,
}
_OF_PROBABILITIES = ("logloss", "auc", "aucpr", "mlogloss")
OF_QUANTILES = ("quantile", "coverage", "width")


def named_metric(name: str, given: Parameters) -> tuple[Metric, str]:
    """The metric, and the kind of prediction that it is for."""
    usual = AcceleratedFailureTime().parameters()
    alpha = given.get("quantile_alpha", QuantileError.quantile_alpha)
    plain = {key: own for key, own in given.items() if key not in usual} | {"quantile_alpha": alpha}
    parameters = dict.fromkeys(_LABELS, plain)
    parameters[_SURVIVAL] = {key: given.get(key, own) for key, own in usual.items()}
    if isinstance(alpha, list):
        parameters = {"sorted": QuantileError(alpha).parameters()}
    else:
        del parameters["sorted"]
    for kind, own in parameters.items():
        with suppress(InputError):
            metric = metric_named(name, kind, own, kind == _RANKING)
            return WrongClass() if name == WrongClass.name else metric, kind
    known = [metric.name for own in parameters.items() for metric in suitable_metrics(*own)]
    raise InputError(
        f"metricName is {name!r}. Use one of: {', '.join(dict.fromkeys(known + QUERY_METRICS))}; "
        "or width, with a list in quantileAlpha."
    )


def noted_parameters(df: DataFrame, values: dict[str, Any]) -> dict[str, Any]:
    """The model's `kind_parameters`, if `transform` has noted any on these columns."""
    fields = (_field(df, values.get(own) or "") for own in NOTED_OUTPUTS)
    notes = [field.metadata[MODEL_NOTE] for field in fields if MODEL_NOTE in field.metadata]
    return json.loads(notes[0]) if notes else {}


def _with_targets(df: DataFrame, values: dict[str, Any]) -> tuple[dict[str, Any], int | None]:
    """All of a model's targets in its order, or the position of the one that `labelCol` names."""
    if not (noted := noted_parameters(df, values).get("labelCols")):
        return values, None
    names, label = [name.lower() for name in noted], values["labelCol"].lower()
    if not values.get("labelCols") and label in names:
        return values, names.index(label)
    if not values.get("labelCols") and label != DECLARED["labelCol"].default:
        raise InputError(
            f"labelCol is {values['labelCol']!r}, but these are predictions of {noted}. Name one "
            "of those, or give labelCols a column for each."
        )
    return values | {"labelCols": in_order_of(noted, values.get("labelCols"))}, None


def _field(df: DataFrame, name: str) -> StructField:
    """One without metadata, if there is no such column."""
    found = (field for field in df.schema if field.name.lower() == name.lower())
    return next(found, StructField(name, NullType()))


def measure_predictions(
    df: DataFrame, values: dict[str, Any], name: str, parameters: Parameters
) -> float:
    """`values` names the columns."""
    (metric, kind), needs_margins = named_metric(name, parameters), name in _OF_PROBABILITIES
    values, only = _with_targets(df, values)
    targets = tuple(values.get("labelCols") or ())
    if (targets or only is not None) and kind not in ("identity", "logit", "log"):
        raise InputError(
            f"metricName={name!r} does not suit labelCols, whose targets have one number each. "
            "Use rmse or its like, or for labels logloss, error or auc."
        )
    source = _source(df, values, kind) if needs_margins else "predictionCol"
    source = "quantilesCol" if kind == "sorted" else source
    scores = columns.offsets(df.schema, values[source], source)
    scores = scores if only is None else F.slice(scores, only + 1, 1)
    if values.get("handleInvalid") == "skip":
        df = df.where(
            columns.column_of(columns.find(df.schema, values[source], source)).isNotNull()
        )
    # As the offsets, so that a null score is named by its column.
    own = values | {"baseMarginCol": values[source], ARE_SCORES: True}
    own["groupCol"] = values["groupCol"] if kind == _RANKING else None
    own["censorCol"] = values["censorCol"] if kind == _SURVIVAL else None
    link, width = "identity", len(targets) or 1
    if needs_margins:
        scores, link = _margins(scores, kind, bool(targets)), kind
    elif kind == "sorted":
        link, width = kind, len(parameters["quantile_alpha"])
    elif kind == _SURVIVAL:
        scores = F.transform(scores, lambda time: F.log(time))
    # A classifier of strings notes its classes on its predictions.
    known = levels.label_levels(_field(df, values["predictionCol"]))
    if not known and columns.holds_text(label := _field(df, values["labelCol"])) and not targets:
        fix = "For strings, keep the model's predictionCol, whose metadata lists the classes."
        raise columns.wrong_type(label, "labelCol", "numbers", fix)
    chosen, wanted = for_targets((metric,), targets), None if link == "softmax" else width
    return measure(df, scores, own, chosen, link, _LABELS[kind], known, wanted)[name]


def _source(df: DataFrame, values: dict[str, Any], link: str) -> str:
    """A regressor with a logistic objective predicts the probability itself."""
    name = values["probabilityCol"]
    is_absent = name == "probability" and "probability" not in map(str.lower, df.columns)
    return "predictionCol" if link == "logit" and (name is None or is_absent) else "probabilityCol"


def _margins(probabilities: Column, link: str, per_label: bool) -> Column:
    def log(probability: Column) -> Column:
        return F.when(
            probability.between(0, 1), F.log(F.greatest(probability, F.lit(sys.float_info.min)))
        )

    if link == "softmax":
        return F.transform(probabilities, log)
    if per_label:
        return F.transform(probabilities, lambda own: log(own) - log(1 - own))
    size, first = F.size(probabilities), F.get(probabilities, 0)
    margin = F.when(size == 1, log(first) - log(1 - first))
    margin = margin.when(size == 2, log(F.get(probabilities, 1)) - log(first))
    many = "has more than two classes, and this metric is for two. Use mlogloss or merror."
    return F.array(margin.when(size > 2, F.raise_error(f"probabilityCol {many}")))
