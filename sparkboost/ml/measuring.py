"""Metrics of a scored DataFrame, computed on the executors."""

from functools import partial
from typing import Any

from pyspark.sql import Column, DataFrame

from sparkboost.cluster.blocks import BlockTable
from sparkboost.cluster.jobs import described_jobs
from sparkboost.cluster.plan import shards_for
from sparkboost.cluster.records import merge_all
from sparkboost.cluster.resources import Resources
from sparkboost.core.data.labels import LabelRange
from sparkboost.core.data.schema import FeatureSchema
from sparkboost.core.errors import InputError
from sparkboost.core.losses.metrics import Metric, add_each
from sparkboost.ml.inputs import classes, columns, levels, targets
from sparkboost.ml.inputs.faults import raise_faults
from sparkboost.worker.batches.measuring import tally_blocks
from sparkboost.worker.batches.reading import InputLayout


def measure(
    df: DataFrame,
    margins: Column,
    values: dict[str, Any],
    metrics: tuple[Metric, ...],
    link: str,
    label_range: LabelRange,
    label_levels: tuple[str, ...] = (),
    width: int | None = None,
) -> dict[str, float]:
    """`margins` is an array for each row, of `width` if set. `values` names the other columns."""
    fields = targets.label_fields(df.schema, values, takes_text=bool(label_levels))
    fields |= columns.role_fields(df.schema, values | {"baseMarginCol": None})
    roles, label = {"margins": margins} | columns.role_columns(fields), fields["label"]
    roles["label"] = levels.label_as_trained(df.schema, label.name, label_levels)
    if columns.holds_text(label):
        classes.refuse_unknown(df, label, label_levels)
    rows = df.select(*(column.alias(name) for name, column in roles.items()))
    layout = InputLayout(FeatureSchema(0), False, label_range, by_class=False)
    session, has_groups = df.sparkSession, "group" in roles
    with described_jobs(session, "evaluating"), BlockTable(rows, layout, None) as table:
        summary = table.load()
        raise_faults(summary.faults, values, label_range)
        if not summary.statistics.training_rows:
            raise InputError("The DataFrame to evaluate has no rows. Check its source and filters.")
        if width not in (None, found := min(summary.faults.offset_widths)):
            raise InputError(
                f"Column {values['baseMarginCol']!r} has {found} values a row, and this metric "
                f"needs {width}. Give the evaluator the model's labelCols or quantileAlpha."
            )
        largest = summary.statistics.largest_label
        if link == "softmax" and largest >= min(summary.faults.offset_widths):
            raise InputError(
                f"Column {values['labelCol']!r} has the class {largest:g}, "
                "for which there is no probability. Number the classes from 0, as in training."
            )
        shares = table.partitions()
        if has_groups:
            resources = Resources.of_session(session)
            shares = table.shares(shards_for(resources, summary, summary.statistics.nbytes))
        tally = partial(tally_blocks, metrics, link, has_groups)
        totals = merge_all(shares.mapPartitions(tally), add_each)
    return {
        name: value
        for metric, total in zip(metrics, totals, strict=True)
        for name, value in metric.named_values(total).items()
    }
