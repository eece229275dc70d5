"""One shuffle, and then tasks that train their keys one after another."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkboost.cluster.jobs import described_jobs
from sparkboost.cluster.workers import lean_workers
from sparkboost.core.data.schema import FeatureSchema
from sparkboost.core.errors import InputError
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.ml.fitting.check import FitRequest
from sparkboost.ml.fitting.local import fit_table
from sparkboost.ml.inputs.words import refuse_collations_of_spark
from sparkboost.ml.keys import grouping, table
from sparkboost.ml.keys.grouping import KEY
from sparkboost.ml.keys.holding import HeldTable, hold
from sparkboost.worker.process import tune_worker

logger = logging.getLogger("sparkboost")

_NAMED_KEYS = 3


def train_keys(
    df: DataFrame, request: FitRequest, keys: list[T.StructField], most_mebibytes: int
) -> tuple[HeldTable, Ensemble]:
    """The table of models, and a model of no trees with what they have in common."""
    request = request.with_classes_of(df)
    if request.least_classes and not request.has_text_labels:  # a key may lack the last of them
        classes = max(request.least_classes, len(request.values["thresholds"] or ()))
        request = replace(request, least_classes=classes)
    session, outline = df.sparkSession, request.outline()
    read_as, names = request.layout(outline).schema, table.value_names(len(keys))
    refuse_collations_of_spark(read_as, "a per-key model")
    others = {KEY: grouping.key_text(keys)} | dict(
        zip(names, grouping.key_values(keys), strict=True)
    )
    rows = request.features.table(df, read_as, request.role_columns() | others)
    columns = [f"{name} {rows.schema[name].dataType.simpleString()}" for name in others]
    columns += [f"`{name}` {kind}" for name, (kind, _) in table.COLUMNS.items()]
    task = _Trainer(request, outline, list(others), most_mebibytes)
    with lean_workers(session):
        models = grouping.by_key(rows).mapInArrow(task.train, ", ".join(columns))
    for name, field in zip(names, keys, strict=True):
        models = models.withMetadata(name, grouping.collation_record(field))
    with described_jobs(session, "training a model for each key"):
        held = hold(models)
        try:
            example = _review(held.rows, [field.name for field in keys], request)
        except BaseException:
            held.release()
            raise
    common = replace(outline, width=example.schema.width)
    return held, replace(example, schema=common, trees=(), tables=None, calibration=None)


def _review(models: DataFrame, names: list[str], request: FitRequest) -> Ensemble:
    """Train, warn of the keys that failed, and return a model with the most outputs."""
    keys, failed, warned, outputs, least, most = models.agg(
        F.count("*"),
        F.count("error"),
        F.count(F.when(F.size("warnings") > 0, True)),
        F.max("outputs"),
        F.min("width"),
        F.max("width"),
    ).collect()[0]
    if not keys:
        raise InputError("The DataFrame has no rows. Check its source and its filters.")
    if failed:
        some = models.where("error IS NOT NULL").select(*table.value_names(len(names)), "error")
        examples = " ".join(
            f"For {dict(zip(names, key, strict=True))}: {error}"
            for *key, error in some.take(_NAMED_KEYS)
        )
        if failed == keys:
            raise InputError(f"None of the {keys:,} keys could be trained. {examples}")
        logger.warning(
            "%s of %s keys have no model, and their rows get null predictions. The summary has "
            "each error. %s",
            *(f"{failed:,}", f"{keys:,}", examples),
        )
    if least != most:
        raise InputError(
            f"Column {request.values['featuresCol']!r} has vectors of size {least} for one key and "
            f"of size {most} for another. Give every row the same size."
        )
    if warned:
        logger.warning("The summary has warnings for %s of %s keys.", f"{warned:,}", f"{keys:,}")
    return table.unpacked(models.where(F.col("outputs") == outputs).select("model").take(1)[0][0])


@dataclass(frozen=True)
class _Trainer:
    request: FitRequest
    outline: FeatureSchema
    key_names: list[str]
    most_mebibytes: int

    def train(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for _, runs in groupby(grouping.runs_of_keys(batches), itemgetter(0)):
            kept, rows, nbytes = list[pa.RecordBatch](), 0, 0
            for _, run in runs:
                rows, nbytes = rows + len(run), nbytes + run.nbytes
                kept = [*kept, run] if nbytes <= self.most_mebibytes * 2**20 else []
            found = {"rows": rows} | self._outcome(kept, nbytes)
            yield pa.record_batch(
                [run[name][:1] for name in self.key_names]
                + [pa.array([found.get(name)], kind) for name, (_, kind) in table.COLUMNS.items()],
                names=[*self.key_names, *table.COLUMNS],
            )
        tune_worker()

    def _outcome(self, runs: list[pa.RecordBatch], nbytes: int) -> dict[str, Any]:
        if not runs:
            return {
                "error": f"Its rows take {nbytes / 2**20:,.0f} MiB, and maxKeyMemoryInMB is "
                f"{self.most_mebibytes:,}. Raise that, with three times as much memory overhead "
                "for each core, or fit this key with the estimator itself, on all executors."
            }
        rows = pa.Table.from_batches(runs).drop_columns(self.key_names)
        try:
            model, scores, warnings = fit_table(rows, self.request, self.outline)
        except InputError as error:
            return {"error": str(error)}
        except (MemoryError, OSError):  # of this executor, so Spark tries the task again
            raise
        except Exception as error:  # such as from the user's own objective
            return {"error": f"{type(error).__name__}: {error}"}
        return {
            "trees": len(model.trees),
            "metrics": list(scores.items()),
            "warnings": warnings,
            "outputs": model.num_outputs,
            "width": model.schema.width,
            "model": table.packed(model),
        }
