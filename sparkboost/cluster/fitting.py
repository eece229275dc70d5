"""Runs a fit over blocks that have been read: in one place, or with a job per level."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from pyspark import SparkContext

from sparkboost.cluster.blocks import BlockTable
from sparkboost.cluster.cancelling import cancelled_on_error
from sparkboost.cluster.checkpoints import Checkpoints
from sparkboost.cluster.resources import Resources
from sparkboost.cluster.shards import SparkDataset
from sparkboost.core.config import Config
from sparkboost.core.errors import InputError
from sparkboost.core.progress import FitState, Progress, Stopwatch
from sparkboost.core.training import shards_hold_columns, train
from sparkboost.worker.single import SingleFit

logger = logging.getLogger("sparkboost")

# `auto` trains in one place up to this many bytes of blocks. A task must stay within the
# default memory overhead of a YARN container; a local driver has the machine.
SINGLE_TASK_BYTES = 48 * 2**20
SINGLE_DRIVER_BYTES = 512 * 2**20
_TASK_PASS_MIB = 4  # the histograms of a fit in one task count against that overhead too
_MOST_COLUMN_SHARDS = 32  # each of them reads all blocks
_DESCRIPTION = "spark.job.description"


@dataclass(frozen=True)
class Fitting:
    table: BlockTable
    resources: Resources
    config: Config
    execution: str
    num_shards: int | None
    checkpoints: Checkpoints | None
    listener: Callable[[Progress], None] | None
    stopwatch: Stopwatch

    def run(self, state: FitState) -> FitState:
        shards = self._count_shards(state)
        if self.checkpoints is not None:
            state = self.checkpoints.resume(state, self.config)
        if state.is_finished(self.config):
            return state
        after_round = partial(self._after_round, _Pace(state.rounds))
        if not self._is_single():
            self._announce(f"distributed over {shards} shards")
            self._run_distributed(state, shards, after_round)
        elif self.resources.is_local:
            self._announce("single, in the driver")
            blocks = self.table.collect(self.resources.result_bytes)
            self._single(shards, self.resources.slots).run(
                blocks, state, self.stopwatch, after_round
            )
        else:
            self._announce("single, in one task")
            state = self._run_in_a_task(state, shards, after_round)
        return state

    def _is_single(self) -> bool:
        if self.execution != "auto":
            return self.execution == "single"
        survey = self.table.report.survey
        rows = survey.training_rows + survey.held_out_rows
        more_outputs = 28 * rows * (self.config.num_outputs - 1)  # margins, gradients, row order
        copies = 1 if self.config.tree_method == "hist" else 3  # sorting columns takes room
        limit = SINGLE_DRIVER_BYTES if self.resources.is_local else SINGLE_TASK_BYTES
        return copies * survey.nbytes + more_outputs <= limit

    def _count_shards(self, state: FitState) -> int:
        report = self.table.report
        shards = self.resources.shards_for(report.survey.nbytes, len(report.partition_rows))
        if shards_hold_columns(self.config, state.start.schema, report.survey):
            most = max(len(report.survey.features), 1)
            return min(self.num_shards or min(self.resources.slots, _MOST_COLUMN_SHARDS), most)
        return self.num_shards or shards

    def _announce(self, plan: str) -> None:
        survey = self.table.report.survey
        logger.info(
            "Training on %s rows (%.1f MiB): %s.",
            f"{survey.training_rows:,}",
            survey.nbytes / 2**20,
            plan,
        )
        describe_jobs(self.table.context, "preparing shards")

    def _run_distributed(
        self, state: FitState, shards: int, after_round: Callable[[FitState], None]
    ) -> None:
        # Up to four answers of a `treeAggregate` reach the driver at once.
        config = self.config.with_passes_within(max(self.resources.result_bytes // 5 // 2**20, 1))
        # `approx` depends on which rows share a shard, so both executions must deal them alike.
        always_deal = config.tree_method == "approx"
        dataset = SparkDataset(self.table, self.resources, shards, always_deal)
        # An interrupted step must give up its slots before the clean-up asks for them.
        with dataset, cancelled_on_error(self.table.context):
            train(dataset, self.table.report.survey, config, state, self.stopwatch, after_round)

    def _single(self, shards: int, slots: int) -> SingleFit:
        threads = slots * self.resources.task_cpus
        if self.num_shards is None and self.config.tree_method != "approx":
            shards = threads
        return SingleFit(self.config, self.table.report.survey, self.table.dealer(shards), threads)

    def _run_in_a_task(
        self, state: FitState, shards: int, after_round: Callable[[FitState], None]
    ) -> FitState:
        """One task for the whole fit, or one for each stretch between checkpoints."""
        single, blocks = self._single(shards, 1), self.table.blocks().coalesce(1)
        single = replace(single, config=self.config.with_passes_within(_TASK_PASS_MIB))
        stretch = self.config.max_iter if self.checkpoints is None else self.checkpoints.interval
        while not state.is_finished(self.config):
            rounds = (state.rounds // stretch + 1) * stretch
            [result] = blocks.mapPartitions(partial(single.run_as_task, state, rounds)).collect()
            if isinstance(result, InputError):
                raise result
            state, stopwatch = result
            for phase, seconds in stopwatch.seconds.items():
                self.stopwatch.add(phase, seconds)
            after_round(state)
        return state

    def _after_round(self, pace: "_Pace", state: FitState) -> None:
        config, is_finished = self.config, state.is_finished(self.config)
        if self.checkpoints and (is_finished or state.rounds % self.checkpoints.interval == 0):
            with self.stopwatch.phase("checkpoint"):
                self.checkpoints.save(state)
        left = 0.0 if is_finished else pace.seconds_for(state.rounds, config.max_iter)
        progress = Progress(state.rounds, config.max_iter, state.history[-1], left)
        describe_jobs(self.table.context, str(progress))
        logger.debug("%s", progress)
        if self.listener is not None:
            self.listener(progress)


class _Pace:
    """Time left, from the rounds after the first, which also loads and compiles."""

    def __init__(self, rounds: int) -> None:
        self._rounds, self._since, self._is_warm = rounds, time.perf_counter(), False

    def seconds_for(self, done: int, total: int) -> float:
        now = time.perf_counter()
        left = (now - self._since) / max(done - self._rounds, 1) * (total - done)
        if not self._is_warm:
            self._rounds, self._since, self._is_warm = done, now, True
        return left


def describe_jobs(context: SparkContext, text: str) -> None:
    context.setLocalProperty(_DESCRIPTION, f"sparkboost: {text}")


@contextmanager
def described_jobs(context: SparkContext, text: str) -> Iterator[None]:
    """Name the jobs in the Spark UI, and give the caller's name back afterwards.

    An error or an interrupt cancels them.
    """
    before = context.getLocalProperty(_DESCRIPTION)
    describe_jobs(context, text)
    try:
        with cancelled_on_error(context):
            yield
    finally:
        context.setLocalProperty(_DESCRIPTION, before)  # type: ignore[arg-type]
