"""A DataFrame read once into cached blocks, which every later step starts from."""

import logging
import operator
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkboost.cluster.passes import count_by_hash_range, fold, with_duplicate_counts
from sparkboost.cluster.plan import shards_for
from sparkboost.cluster.records import FrameRecords, Records, merge_all, replicated, shuffled
from sparkboost.cluster.sessions import session_of
from sparkboost.core.data import observations
from sparkboost.core.data.observations import Holdout, Repeats, Rule
from sparkboost.core.data.rows import Rows
from sparkboost.core.data.statistics import DataStatistics
from sparkboost.core.errors import UnstableInputError
from sparkboost.worker.batches import reading
from sparkboost.worker.batches.assignment import assign_blocks
from sparkboost.worker.batches.reading import Block, InputFaults, InputLayout, InputSummary

logger = logging.getLogger("sparkboost")

Result = TypeVar("Result")

_ATTEMPTS = 4
_ASSUMED_PARTITIONS = 25  # a DataFrame does not say how many it has, until it is read
_COLLECT_BYTES = 64 * 2**20
_IMBALANCE = 1.2  # a shuffle is worth it when the largest shard would be this much above the mean

rows_of = operator.attrgetter("rows")  # of a `Block`


class BlockTable:
    """A context manager, which releases the blocks. `load` reads them."""

    def __init__(
        self,
        df: DataFrame,
        layout: InputLayout,
        most_partitions: int | None,
        num_shards: int | None = None,
    ) -> None:
        """`df` has the columns that `InputLayout` names, except for `partition`."""
        self.has_groups = "group" in df.columns
        rows = df if most_partitions is None else df.coalesce(most_partitions)
        self._columns = rows.select("*", F.spark_partition_id().alias("partition"))
        self._layout, self._num_shards = layout, num_shards
        self.session = session_of(df.sparkSession)
        self._partitions = most_partitions or _ASSUMED_PARTITIONS
        self._read()
        self.readings, self._reloading = 1, threading.Lock()

    def __enter__(self) -> "BlockTable":
        return self

    def __exit__(self, *error: object) -> None:
        self._table.release()

    @property
    def origins(self) -> dict[int, float]:
        return self._layout.schema.origins

    def _read(self) -> None:
        layout = replace(self._layout, read_id=uuid.uuid4().hex)
        self._cache(self._columns, partial(reading.read_partition, layout))

    def _read_again(self) -> None:
        self._table.release()
        self._read()

    def _cache(self, source: DataFrame, pack: Callable[..., Any]) -> None:
        with self.session.udf_environment():
            table = source.mapInArrow(self.session.for_udf(pack), reading.OUTPUT_SCHEMA)
        table = self.session.in_small_batches(table, source, self._layout.schema.width)
        self._table = self.session.cache_for_fit(table)

    def load(self) -> InputSummary:
        """Run the read, and hold out the validation rows."""
        self._set_summary(_retrying(self._split_summary, self._read_again))
        return self.summary

    def _merged_summary(self, pickles: DataFrame) -> InputSummary:
        nothing = InputSummary(InputFaults(), DataStatistics(), {}, Counter())
        return merge_all(self.session.records(pickles, self._partitions), operator.add) or nothing

    def _set_summary(self, summary: InputSummary) -> None:
        self.summary, self._partitions = summary, max(summary.partition_rows, default=0) + 1

    def retry_if_input_changed(self, work: Callable[[], Result]) -> Result:
        """If `work` finds other rows than were read, read the whole input again and repeat it.

        A lost partition that comes from a shuffle returns with its rows in another order, or with
        other rows of the same DataFrame. It then no longer fits the partitions that were kept.
        """
        return _retrying(work, self.reload)

    def reload(self) -> None:
        logger.warning("Part of the input came back with other rows; reading all of it again.")
        with self._reloading:  # fits in several threads share prepared data
            self._read_again()
            self.readings += 1
            before = self.summary.statistics
            summary = _retrying(self._split_summary, self._read_again)
            after = summary.statistics
            if (before.training_rows, before.checksum) != (after.training_rows, after.checksum):
                raise UnstableInputError
            self._set_summary(summary)

    def fold_held_out(
        self, read: Callable[[Iterable[Rows]], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass over the validation rows. The other blocks stay in the JVM."""

        def attempt() -> Result:
            rows = self._records("block", "held_out").map(rows_of)
            return fold(rows, read, merge, self.summary.statistics.validation.checksum)

        return self.retry_if_input_changed(attempt)

    def fold(
        self, read: Callable[[Iterable[Rows]], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        checksum = self.summary.statistics.checksum
        return self.retry_if_input_changed(lambda: fold(self.partitions(), read, merge, checksum))

    def fold_excerpts(
        self, read: Callable[[Any], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass over each block's `Excerpt`."""
        checksum = self.summary.statistics.checksum
        return self.retry_if_input_changed(
            lambda: fold(self._records("excerpt"), read, merge, checksum)
        )

    def partitions(self) -> Records:
        """`Rows`, partitioned as they were read."""
        return self._records("block").map(rows_of)

    def by_shard(self, shards: int, always_shuffle: bool = False) -> Records:
        """`Rows`, with a partition for each shard."""
        return self._by_shard(self._records("block"), shards, always_shuffle)

    def _by_shard(self, blocks: Records, shards: int, always_shuffle: bool) -> Records:
        sizes = self.summary.partition_rows.values()
        is_balanced = max(sizes) * shards <= _IMBALANCE * sum(sizes)
        must_shuffle = shards > 1 and (always_shuffle or self.has_groups or not is_balanced)
        if blocks.getNumPartitions() == len(sizes) == shards and not must_shuffle:
            return blocks.map(rows_of)
        assign = partial(assign_blocks, self.summary.partition_rows, shards)
        return shuffled(blocks.mapPartitions(assign), shards)

    def replicated_blocks(self, partitions: int) -> Records:
        """Each partition holds every `Block`."""
        return replicated(self._records("block"), partitions)

    def collect(self, result_bytes: int) -> Iterator[Block]:
        """A few blocks of each partition at a time, so that the driver's JVM never holds many."""
        first = size = 0
        sizes = self.summary.sequence_bytes
        for sequence in range(len(sizes)):
            size += sizes[sequence]
            is_full = size + sizes[sequence + 1] > min(_COLLECT_BYTES, result_bytes // 2)
            if is_full or sequence + 1 == len(sizes):
                chosen = f"sequence BETWEEN {first} AND {sequence}"
                yield from self._records("block", chosen).collect()
                first, size = sequence + 1, 0

    def _records(self, column: str, condition: str = "true") -> Records:
        return self.session.records(self._pickles(column, condition), self._partitions)

    def _pickles(self, column: str, condition: str = "true") -> DataFrame:
        rows = self._table.rows.where(f"{condition} AND {column} IS NOT NULL")
        return rows.selectExpr(f"{column} AS value")

    def _split_summary(self) -> InputSummary:
        width = self._layout.schema.width
        query = self.session.for_first_read(self._pickles("summary"), self._columns, width)
        self._set_summary(self._merged_summary(query))
        if shifted := self._layout.with_origins(self.summary):
            self._layout = shifted
            self._read_again()
            return self._split_summary()
        count = None if self.has_groups else self._count_repeats
        return reading.settled(self._layout, self.summary, count, self._repack)

    def _count_repeats(self) -> Repeats:
        layout, statistics = self._layout, self.summary.statistics
        rows = statistics.training_rows + statistics.held_out_rows * bool(layout.holdout)
        blocks = self._records("block")
        blocks = (blocks.map(reading.before_holdout) if layout.holdout else blocks).map(rows_of)
        count = partial(observations.count_groups, layout.schema.absent)
        largest = max(self.summary.partition_rows.values())
        counts = count_by_hash_range(blocks, rows, count, largest)
        repeats = merge_all(counts.mapPartitions(lambda found: [Repeats.of(found)]), operator.add)
        if repeats.label_counts.sum() != rows:
            raise UnstableInputError
        return repeats

    def _repack(self, holdout: Holdout | None, rule: Rule | None) -> InputSummary:
        """Replace the blocks. They are read as a DataFrame, since the new table must be one."""
        before, old_table, absent = self.summary, self._table, self._layout.schema.absent
        blocks: Records = self.session.frame_records(self._pickles("block"), self._partitions)
        if holdout is not None:
            blocks = blocks.map(reading.before_holdout)
        rows: Records = blocks.map(rows_of)
        if rule is not None:
            resources = self.session.resources()
            shards = self._num_shards or shards_for(resources, before, before.statistics.nbytes)
            rows = self._by_shard(blocks, shards, always_shuffle=False)
            count = partial(observations.count_repeats, absent)
            counts = count_by_hash_range(rows, sum(before.partition_rows.values()), count)
            answers = counts.mapPartitions(partial(observations.answer_repeats, rule))
            rows = with_duplicate_counts(rows, answers, resources.result_bytes)
            rows = rows.mapPartitions(partial(observations.with_observations, absent))
        assert isinstance(rows, FrameRecords)
        layout = replace(self._layout, holdout=holdout)
        self._cache(rows.rows, partial(reading.repack_partition, layout, rows.task))
        try:
            after = self._merged_summary(self._pickles("summary"))
        finally:
            old_table.release()
        if after.statistics.content_checksum != before.statistics.content_checksum:
            raise UnstableInputError
        self._set_summary(after)
        return after


def _retrying(work: Callable[[], Result], recover: Callable[[], None]) -> Result:
    for _ in range(_ATTEMPTS - 1):
        try:
            return work()
        except UnstableInputError:
            recover()
    return work()
