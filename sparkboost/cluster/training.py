"""A fit on Spark. Read this first, and then `core.training.boosting` for the algorithm.

**The idea.** A tree needs only sums of gradients, by node and bin, and sums can be taken anywhere
and added. So the rows stay on the executors, and the driver grows each tree from their sums. Every
step is an ordinary Spark job. There is no barrier and no socket of ours, so a fit starts on
whatever executors there are, and Spark's own retries cover most failures.

**Blocks.** One pass over the DataFrame checks the rows and packs them into blocks of arrays, which
Spark persists (`blocks`). All later steps start from them, so a fit sees one snapshot of its input.
The blocks, their statistics and their cuts are the `PreparedData`. It holds nothing of any model.

**Shards.** For each fit, one job turns the blocks into shards, about one for each core
(`plan`). A shard is a subset of the rows, binned, with their margins, gradients and order by node.
Moving it from the JVM to Python for every pass would cost more than the pass, so it is a file on
the executor's disk that Python workers map (`worker.store`).

**A job for each level.** The grower sends the shards updates, such as "split these nodes", and
queries, such as "histograms of those" (`core.shards.messages`). Updates wait, and travel with the
next query in one job (`backend`). That job has one task for each executor (`placement`), whose
threads serve its shards, so no row crosses the JVM. The answers are added (`reducing`), the
driver picks the best splits, and those are the next update. A tree of depth d costs d jobs. With
`sampled`, one job serves several trees (`core.training.sampled_boosting`).

**Recovery.** Spark may run a task on another executor than its preferred one. The task says so,
and the driver asks again. A lost shard is rebuilt alone: from its blocks, the finished trees and
the updates of the current round. Updates are deterministic, so it is the same shard again. A file
counts the updates that it has applied, so a task that runs twice does no harm. If the driver
itself is lost, the next attempt resumes from `storing.checkpoints`.

**One model.** Gradients are integers, so their sums are exact in any order, and every random draw
is a hash of a row's content. So the trees do not depend on the partitioning, or on what failed.

**Several models.** Fits that can use the same bins share one set of shards, each with its own
margins and gradients in them. Their queries travel in the same jobs (`core.methods.sharing`).

**Small data** gains nothing from hundreds of jobs. The same code then runs with its shards in one
process (`core.shards.backend`): the driver under a local master, and otherwise one task.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sparkboost.cluster.backend import SparkDataset
from sparkboost.cluster.blocks import BlockTable
from sparkboost.cluster.plan import Place, Plan
from sparkboost.cluster.resources import Resources
from sparkboost.core.errors import InputError
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.shards.backend import Dataset, Threads
from sparkboost.core.training.fit import Fit, run_fits
from sparkboost.worker import process
from sparkboost.worker.batches.assignment import local_dataset
from sparkboost.worker.batches.reading import Block

logger = logging.getLogger("sparkboost")

_TASK_PASS_MIB = 4  # the histograms of a fit in one task count against YARN's memory overhead


@dataclass(frozen=True)
class PreparedData:
    """An input that has been read. Any number of fits may train on it while `table` is open."""

    table: BlockTable
    schema: FeatureSchema
    resources: Resources
    read_seconds: float
    _datasets: dict[Plan, Dataset] = field(default_factory=dict)
    _loading: threading.Lock = field(default_factory=threading.Lock)

    def dataset(self, plan: Plan) -> Dataset:
        """Fits with equal plans share the collected or shuffled blocks, and the cuts."""
        with self._loading:
            if plan not in self._datasets and plan.place is Place.EXECUTORS:
                self._datasets[plan] = SparkDataset(self.schema, self.table, plan)
            elif plan not in self._datasets:
                for other in [kept for kept in self._datasets if kept.place is plan.place]:
                    del self._datasets[other]  # the driver keeps one copy of the rows
                self._datasets[plan] = self.table.retry_if_input_changed(
                    lambda: self.loader(plan)(self.table.collect(plan.result_bytes))
                )
            return self._datasets[plan]

    def loader(self, plan: Plan) -> Callable[[Iterable[Block]], Dataset]:
        threads = Threads(plan.threads)
        if plan.place is Place.ONE_TASK:
            threads = Threads(plan.threads, partial(process.one_core, plan.threads))
        return partial(local_dataset, self.schema, self.table.summary, plan.shards, threads)


def run_plan(data: PreparedData, plan: Plan, fits: list[Fit], rounds_per_task: int) -> None:
    """Finish these fits. A fit in one task calls `after_round` only every `rounds_per_task`."""
    statistics = data.table.summary.statistics
    size = f"{statistics.training_rows:,} rows ({statistics.nbytes / 2**20:.1f} MiB)"
    models = f" {len(fits)} models" if len(fits) > 1 else ""
    logger.info("Training%s on %s: %s.", models, size, plan.place.value.format(plan.shards))
    if plan.place is Place.ONE_TASK:
        while fits:
            _run_in_tasks(data, plan, fits, rounds_per_task)
            fits = [fit for fit in fits if not fit.state.is_finished(fit.config)]
        return
    began = time.perf_counter()
    dataset = data.dataset(plan)
    for fit in fits:
        fit.stopwatch.add("read", time.perf_counter() - began)
        if plan.place is Place.EXECUTORS:
            # Up to four answers of a `treeAggregate` reach the driver at once.
            fit.config = fit.config.with_passes_within(max(plan.result_bytes // 5 // 2**20, 1))
    run_fits(dataset, fits, plan.views_at_once)


def _run_in_tasks(data: PreparedData, plan: Plan, fits: list[Fit], rounds: int) -> None:
    """One job, with a task for each fit."""
    sent = [
        Fit(
            fit.config.with_passes_within(_TASK_PASS_MIB),
            fit.state,
            rounds=(fit.state.rounds // rounds + 1) * rounds,
            deadline=fit.deadline,
        )
        for fit in fits
    ]

    def attempt() -> list[Fit]:
        load = data.loader(plan)

        def fit_in_task(index: int, blocks: Iterable[Block]) -> Iterator[Fit | InputError]:
            try:
                with sent[index].stopwatch.phase("read"):
                    dataset = load(blocks)
                run_fits(dataset, [sent[index]])
            except InputError as error:  # Spark would retry the task, and wrap the message
                yield error
            else:
                yield sent[index]

        replicas = data.table.replicated_blocks(len(sent))
        results: list[Any] = replicas.mapPartitionsWithIndex(fit_in_task).collect()
        for error in (result for result in results if isinstance(result, InputError)):
            raise error
        return results

    for fit, result in zip(fits, data.table.retry_if_input_changed(attempt), strict=True):
        has_grown, fit.state = result.state.rounds > fit.state.rounds, result.state
        for phase, seconds in result.stopwatch.seconds.items():
            fit.stopwatch.add(phase, seconds)
        if fit.after_round and has_grown:
            fit.after_round(fit.state)
