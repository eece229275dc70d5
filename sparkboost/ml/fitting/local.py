"""A fit without Spark, on an Arrow table: for `fitPandas`, and for each key of a per-key fit."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql.types import StructType

from sparkboost.core.data.drawing import Fold
from sparkboost.core.data.rows import Rows
from sparkboost.core.errors import InputError
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.model.booster import thread_count
from sparkboost.core.shards.backend import Dataset, Threads
from sparkboost.core.training.fit import Fit, pace_of, run_fits
from sparkboost.core.training.progress import FitState, Listener, Pace
from sparkboost.ml.fitting.check import FitRequest
from sparkboost.ml.fitting.presets import Trainer, outcome_of
from sparkboost.ml.fitting.steps import FitRows, Trained, checked_schema, finish, new_fit, sample_of
from sparkboost.ml.inputs.categories import count_in_table
from sparkboost.ml.inputs.faults import input_warnings
from sparkboost.ml.inputs.pandas_table import PandasTable
from sparkboost.ml.summary import versions_in_use
from sparkboost.worker.batches.assignment import local_dataset
from sparkboost.worker.batches.reading import read_batches, split_in_process

logger = logging.getLogger("sparkboost")

_BLOCK_ROWS = 50_000


def fit_pandas(
    table: Any,
    check: Callable[[StructType], FitRequest],
    listener: Listener | None,
    threads: int | None,
) -> Trained:
    source = PandasTable(table)
    request = check(source.schema)
    refuse_cluster_settings(request, "fitPandas")
    if request.has_text_labels and request.initial is None:
        request = request.with_classes(source.classes(request.roles["label"]))
    request = replace(request, features=request.features.with_sizes(source.vector_size))
    outline = request.outline()
    rows = source.as_read(request.features, outline, request.roles)
    model, summary = fit_table(rows, request, outline, thread_count(threads), listener)
    for warning in summary.warnings or ():
        logger.warning("%s", warning)
    return model, replace(summary, versions=versions_in_use(None))


def _tell(
    listener: Listener, in_turn: threading.Lock, pace: Pace, at: int, state: FitState
) -> None:
    with in_turn:
        listener(pace.progress(at, state))


def refuse_cluster_settings(request: FitRequest, place: str) -> None:
    for name in ("checkpointPath", "execution"):
        if (value := getattr(request.params, name)) not in (None, "auto", "single"):
            raise InputError(
                f"{name}={value!r} cannot work in {place}, which trains a model in one "
                "process from start to end. Unset it."
            )


def fit_table(
    table: pa.Table,
    request: FitRequest,
    outline: FeatureSchema,
    threads: int = 1,
    listener: Listener | None = None,
) -> Trained:
    """From the columns of `FeatureColumns.table`."""
    request, warnings = request.starting_now(), list[str]()
    schema = request.completed(outline, lambda: count_in_table(table, outline), warnings.append)
    layout = request.layout(schema)
    read: list[Any] = list(read_batches(layout, table.to_batches(_BLOCK_ROWS)))
    if shifted := layout.with_origins(read[-1]):
        layout, schema = shifted, schema.with_origins(shifted.schema.origins)
        read = list(read_batches(layout, table.to_batches(_BLOCK_ROWS)))
    blocks, summary = split_in_process(layout, read[:-1], read[-1])
    schema = checked_schema(request, schema, summary)
    datasets: dict[tuple[int, Threads], Dataset] = {}

    def run(requests: Sequence[FitRequest]) -> list[Fit]:
        fits = [new_fit(own, schema, summary) for own in requests]
        config = fits[0].config
        useful = Threads(threads).worth_using(summary.statistics.cells, config)
        # `approx` depends on the shards, so their number must not follow the machine.
        shards = request.params.numShards or (1 if config.tree_method == "approx" else useful.count)
        if (shards, useful) not in datasets:
            datasets[shards, useful] = local_dataset(schema, summary, shards, useful, blocks)
        pace, in_turn = pace_of(fits, requests[0].phase), threading.Lock()
        if listener is not None:
            for at, fit in enumerate(fits):
                fit.after_round = partial(_tell, listener, in_turn, pace, at)
        run_fits(datasets[shards, useful], fits, threads // useful.count)
        return fits

    every = [block.rows for block in blocks]
    fold, held_out = fold_over(every), fold_over([rows for rows in every if rows.held_out])
    outcome = outcome_of(request, Trainer(schema, summary, run, fold))
    warnings += input_warnings(summary, schema, request.dates)
    sample = sample_of(request, fold, summary.statistics, schema)
    model, found = finish(outcome, request, FitRows(schema, summary, fold, held_out, sample))
    return model, replace(found, warnings=(*warnings, *(found.warnings or ())))


def fold_over(blocks: list[Rows]) -> Fold:
    return lambda read, _: read(blocks)
