"""Shards on the executors: one job per step, and recovery.

A step is a `mapPartitions` over one token per shard, placed where the shard was built, and a
merge of the answers. No row crosses the JVM. Placement is only a preference, so any
task may find its shard missing. The driver then builds those shards again, from the persisted
blocks and the broadcast trees, in a job that also takes the step; so a step always completes.
"""

import logging
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from pyspark import RDD, cloudpickle

from sparkboost.cluster.blocks import BlockTable, fold
from sparkboost.cluster.cancelling import own_job_group
from sparkboost.cluster.placement import Placement, live_executors, tokens_at
from sparkboost.cluster.reducing import Reducer
from sparkboost.cluster.resources import Resources, is_enabled
from sparkboost.core.backend import Answer, Backend, Query, Update
from sparkboost.core.ensemble import Ensemble
from sparkboost.core.errors import InputError
from sparkboost.core.rows import Rows
from sparkboost.core.shards.shard import Recipe
from sparkboost.core.tree import Tree
from sparkboost.worker import tasks
from sparkboost.worker.outcome import Outcome, combine
from sparkboost.worker.single import unstable_input
from sparkboost.worker.tasks import Step

logger = logging.getLogger("sparkboost")

PLAIN_SCRATCH_SETTING = "spark.sparkboost.allowUnencryptedScratch"
_CATCH_UP_BYTES = 2**15  # of older updates that a step carries, for shards that fell behind
_CLEAN_UP_SECONDS = 30  # a finished fit waits no longer for slots in which to remove its files

# No job can be forced onto every executor, so later fits sweep the folders of these.
_ended_fits: deque[str] = deque(maxlen=256)


class SparkDataset:
    """A context manager, which removes the shards' files."""

    def __init__(
        self, table: BlockTable, resources: Resources, count: int, always_deal: bool
    ) -> None:
        context = table.context
        if is_enabled(context, "spark.io.encryption.enabled") and not is_enabled(
            context, PLAIN_SCRATCH_SETTING
        ):
            raise InputError(
                "spark.io.encryption.enabled is true, but a distributed fit keeps rows in scratch "
                f"files that Spark does not encrypt. Set {PLAIN_SCRATCH_SETTING}=true if the "
                "executors' disks may hold them, or use execution='single'."
            )
        self.table, self.resources, self.count = table, resources, count
        self._always_deal = always_deal
        self._shares: RDD | None = None
        self._backend: SparkBackend | None = None

    def __enter__(self) -> "SparkDataset":
        return self

    def __exit__(self, *error: object) -> None:
        if self._backend is not None:
            self._backend.release()

    def shares(self, by_column: bool = False) -> RDD:
        if by_column:
            return self.table.copies(self.count)
        if self._shares is None:
            self._shares = self.table.shares(self.count, self._always_deal)
        return self._shares

    def reload(self) -> None:
        logger.warning("A rebuilt shard holds other rows than before; reading the input again.")
        self._shares = None
        if not self.table.reload():
            raise unstable_input()

    def fold(
        self, read: Callable[[Iterable[Rows]], Answer], merge: Callable[[Answer, Answer], Answer]
    ) -> Answer:
        return fold(self.shares(), read, merge)

    def open(self, recipe: Recipe, model: Ensemble) -> Backend:
        self._backend = SparkBackend(self, recipe, model)
        self._backend.build_all([])
        return self._backend


class SparkBackend(Backend):
    def __init__(self, dataset: SparkDataset, recipe: Recipe, model: Ensemble) -> None:
        super().__init__()
        self._dataset, self._context = dataset, dataset.table.context
        self._recipe, self._model = recipe, model
        self._fit = uuid.uuid4().hex
        self._trees: list[Tree] = []  # of finished rounds, beyond those of `model`
        self._log: list[bytes] = []  # the latest updates; the last one brings `_stamp`
        self._stamp = self._round_stamp = self._sent_stamp = 0
        self._checksums: dict[int, tuple[int, int]] = {}
        self._placement = Placement(self._context, dataset.count)
        self._reducer = Reducer(self._context, dataset.count, dataset.resources.result_bytes)
        self._speculates = is_enabled(self._context, "spark.speculation")
        self._longest_step = 0.0

    def update(self, update: Update) -> None:
        self._log.append(pickle.dumps(update, protocol=5))
        self._stamp += 1

    def end_round(self, trees: list[Tree]) -> None:
        self._log = self._updates_since(min(self._round_stamp, self._sent_stamp))
        self._trees += trees
        self._round_stamp = self._stamp

    def _updates_since(self, stamp: int) -> list[bytes]:
        return self._log[len(self._log) - (self._stamp - stamp) :]

    def _step(self, first_stamp: int, queries: list[Query[Any]]) -> Step:
        reads = pickle.dumps([query.read for query in queries], protocol=5)
        grace = 1 + 2 * self._longest_step if self._speculates else 0
        return Step(self._fit, first_stamp, self._updates_since(first_stamp), reads, grace)

    def _answers(self, queries: list[Query[Any]]) -> list[Any]:
        if moved := self._placement.rebalance():
            logger.info("Moving %d shards to executors that have room for them.", moved)
        first_stamp, room = self._sent_stamp, _CATCH_UP_BYTES
        for update in reversed(self._log[: len(self._log) - (self._stamp - first_stamp)]):
            if (room := room - len(update)) < 0:
                break
            first_stamp -= 1
        began = time.perf_counter()
        serve = partial(tasks.serve, self._step(first_stamp, queries))
        outcome = _checked(self._reducer.run(self._placement.tokens(), serve, queries))
        if not outcome.missing:
            self._longest_step = max(self._longest_step, time.perf_counter() - began)
        else:
            logger.warning("Rebuilding %d of %d shards.", len(outcome.missing), self._dataset.count)
            rebuilt = self._build(sorted(outcome.missing), queries)
            if rebuilt.checksums.items() <= self._checksums.items():
                outcome = combine([query.merge for query in queries], outcome, rebuilt)
            else:
                self._dataset.reload()
                outcome = self.build_all(queries)
        self._sent_stamp = self._stamp
        assert outcome.answers is not None
        return outcome.answers

    def build_all(self, queries: list[Query[Any]]) -> Outcome:
        self._fit, previous = uuid.uuid4().hex, self._fit  # older copies may hold other rows
        if self._checksums:
            _ended_fits.append(previous)
        outcome = self._build(list(range(self._dataset.count)), queries)
        self._checksums = outcome.checksums
        found = [checksum for _, checksum in self._checksums.values()]
        totals = set(found) if self._recipe.by_column else {sum(found) % 2**64}
        if totals != {self._dataset.table.report.survey.checksum}:
            raise unstable_input()
        return outcome

    def _build(self, shards: list[int], queries: list[Query[Any]]) -> Outcome:
        model = replace(self._model, trees=(*self._model.trees, *self._trees))
        plan = self._context.broadcast(cloudpickle.dumps((self._recipe, model)))
        step = self._step(self._round_stamp, queries)
        build = partial(tasks.build, step, plan, self._dataset.count, list(_ended_fits))
        # Cached only so that the block manager can say where each task ran.
        built = self._dataset.shares(self._recipe.by_column).mapPartitionsWithIndex(build).cache()
        merge = partial(combine, [query.merge for query in queries])
        nbytes = max(sum(query.nbytes for query in queries), 1)
        at_once = max(self._dataset.resources.result_bytes // 4 // nbytes, 1)
        outcome = Outcome()
        try:
            # A first build stays beside its blocks, unless every shard reads them all.
            placed, parts = built, shards
            if self._checksums or self._recipe.by_column:
                placed, parts = self._placement.spread(built, shards)
            for first in range(0, len(parts), at_once):
                outcomes = self._context.runJob(placed, list, parts[first : first + at_once])
                outcome = reduce(merge, outcomes, outcome)
            self._placement.record(built, shards)
        finally:
            built.unpersist()
            plan.destroy()
        return _checked(outcome)

    def release(self) -> None:
        """Visit every executor: moves and speculative builds leave copies in other places."""
        _ended_fits.append(self._fit)
        try:
            with own_job_group(self._context, _CLEAN_UP_SECONDS):
                tokens = tokens_at(self._context, live_executors(self._context) or [None])
                tokens.foreachPartition(partial(tasks.release, list(_ended_fits)))
        except Exception:  # must not hide the error that ended the fit
            logger.debug("Scratch files are left for a later fit or for Spark.", exc_info=True)


def _checked(outcome: Outcome) -> Outcome:
    if outcome.error is not None:
        raise outcome.error
    return outcome
