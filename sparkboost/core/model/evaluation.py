"""Measuring a model on labelled rows that this process holds."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sparkboost.core.data.drawing import counts_of
from sparkboost.core.data.labels import LabelRange
from sparkboost.core.data.matrix import Features, feature_columns, with_columns
from sparkboost.core.data.rows import Rows
from sparkboost.core.errors import InputError
from sparkboost.core.losses.class_rule import ClassRule
from sparkboost.core.losses.metrics import Metric, Scored, named_values
from sparkboost.core.losses.prediction_kinds import as_numbers
from sparkboost.core.losses.survival import CENSOR_FLAGS, as_labels
from sparkboost.core.model.ensemble import Ensemble

if TYPE_CHECKING:
    import pandas as pd

_SHUFFLED_ROWS, _MOST_SHUFFLES = 20_000, 10  # a small table is shuffled several times


def column_in(table: Any, name: str, role: str) -> Any:
    if name not in getattr(table, "columns", ()):
        raise InputError(
            f"The table has no column {name!r}, the model's {role}. Give a DataFrame with it."
        )
    return table[name]


def numbers_in(table: Any, name: str, role: str, allowed: LabelRange) -> np.ndarray:
    import pandas as pd

    column = column_in(table, name, role)
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if len(wrong := column[~allowed.allows(values)].tolist()):
        raise InputError(
            f"Column {name!r} has the {role} {wrong[0]!r}, and takes {allowed.wording}. "
            f"{allowed.fix}"
        )
    return values


def weights_in(table: Any, name: str) -> np.ndarray:
    return numbers_in(table, name, "weight", LabelRange(0, wording="numbers of 0 or more"))


def evaluate(
    model: Ensemble,
    table: "pd.DataFrame",
    margins: np.ndarray,
    choices: Sequence[str | Metric] | None,
    roles: Mapping[str, str],
    rule: ClassRule,
) -> dict[str, float]:
    """`margins` are those of the table's rows."""
    kind = as_numbers(model.kind) if model.objective == "reg:logistic" else model.kind
    chosen = choices or kind.usual_metrics(model.calibration is not None)
    metrics = [
        kind.on_all_outputs(rule.metric(kind, own) if isinstance(own, str) else own)
        for own in chosen
    ]
    if not len(table):
        raise InputError("The table to evaluate has no rows. Check its source and filters.")
    names = kind.targets or [roles.get("label", "label")]
    columns = [_labels(model, table, name, kind.label_range) for name in names]
    labels = np.column_stack(columns) if len(columns) > 1 else columns[0]
    if kind.is_censored:
        flags = numbers_in(table, roles.get("censor", "censor"), "censor flag", CENSOR_FLAGS)
        labels = as_labels(labels, flags == 1)
    order, groups = np.arange(len(table)), None
    if kind.has_queries:
        groups = column_in(table, name := roles.get("group", "group"), "query").factorize()[0]
        if (groups < 0).any():
            raise InputError(f"Column {name!r} has null query ids. Drop those rows first.")
        groups = groups[order := np.argsort(groups, kind="stable")]
    weights = weights_in(table, roles["weight"])[order] if "weight" in roles else None
    scored = Scored(model.calibrated(margins)[order], labels[order], weights, groups, model.link)
    return named_values(metrics, [metric.tally(scored) for metric in metrics])


def _labels(model: Ensemble, table: "pd.DataFrame", name: str, allowed: LabelRange) -> np.ndarray:
    column, classes = column_in(table, name, "label").astype(object), model.schema.classes
    if not (model.schema.has_text_labels or (classes and isinstance(column.iloc[0], str))):
        return numbers_in(table, name, "label", allowed)
    found = column.map({text: float(at) for at, text in enumerate(classes)})
    if len(wrong := column[found.isna()].tolist()):
        raise InputError(
            f"Column {name!r} has the label {wrong[0]!r}, and the model's classes are "
            f"{list(classes[:20])}. Correct or drop those rows."
        )
    return found.to_numpy(np.float64)


def permutation_importance(
    model: Ensemble, sample: Rows, metric: Metric, most: int
) -> tuple[np.ndarray, int]:
    """How much worse the metric gets for each feature, and on how many rows."""
    through = counts_of(sample).cumsum()
    size = int(min(through[-1], max(most, len(sample))))  # duplicates count again
    chosen = np.searchsorted(through, (np.arange(size) + 0.5) * through[-1] / size)
    if sample.groups is not None:
        chosen = chosen[np.argsort(sample.groups[chosen], kind="stable")]
    rows, random = sample.take(chosen), np.random.default_rng(0)

    def loss(features: Features) -> float:
        margins = model.calibrated(model.margins(features, rows.margins))
        scored = Scored(margins, rows.labels, rows.weights, rows.groups, model.link)
        return (-1 if metric.higher_is_better else 1) * metric.value(metric.tally(scored))

    shuffles = min(math.ceil(_SHUFFLED_ROWS / size), _MOST_SHUFFLES)
    orders, before = [random.permutation(size) for _ in range(shuffles)], loss(rows.features)
    added = np.zeros(model.schema.width)
    for at in model.used_columns[:, None]:
        values = feature_columns(rows.features, at).T
        shuffled = (
            with_columns(rows.features, at, values[own], model.schema.absent) for own in orders
        )
        added[at] = np.mean(list(map(loss, shuffled))) - before
    return added, size
