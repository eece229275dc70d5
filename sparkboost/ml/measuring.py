"""Metrics of a scored DataFrame, computed on the executors."""

from functools import partial
from typing import Any

from pyspark.sql import Column, DataFrame

from sparkboost.cluster.blocks import BlockTable, merge_all
from sparkboost.cluster.fitting import described_jobs
from sparkboost.cluster.resources import Resources
from sparkboost.core.errors import InputError
from sparkboost.core.labels import LabelRange
from sparkboost.core.metrics import Metric
from sparkboost.core.schema import FeatureSchema
from sparkboost.core.shards.shard import add_each
from sparkboost.ml import columns
from sparkboost.ml.findings import raise_findings
from sparkboost.worker.measuring import tally_blocks
from sparkboost.worker.reading import Reading


def measure(
    df: DataFrame,
    margins: Column,
    values: dict[str, Any],
    metrics: tuple[Metric, ...],
    link: str,
    label_range: LabelRange,
) -> dict[str, float]:
    """`margins` is an array for each row, and `values` names the other columns."""
    chosen = {"offsets": margins, **columns.label_columns(df, values)}
    selected = df.select(*(column.alias(name) for name, column in chosen.items()))
    reading = Reading(FeatureSchema(0), False, label_range, by_class=False)
    context, has_groups = df.sparkSession.sparkContext, "group" in chosen
    with described_jobs(context, "evaluating"), BlockTable(selected, reading, None) as table:
        report = table.load()
        raise_findings(report.findings, values, label_range)
        if not report.survey.training_rows:
            raise InputError("The DataFrame to evaluate has no rows. Check its source and filters.")
        shards = Resources.of(context).shards_for(report.survey.nbytes, 1)
        shares = table.shares(shards) if has_groups else table.partitions()
        tally = partial(tally_blocks, metrics, link, has_groups)
        totals = merge_all(shares.mapPartitions(tally), add_each)
    return {metric.name: metric.value(total) for metric, total in zip(metrics, totals, strict=True)}
