"""A DataFrame read once into persisted blocks, which every later step starts from."""

import operator
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark import RDD, SparkContext
from pyspark.serializers import CPickleSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkboost.core.backend import Answer
from sparkboost.core.rows import Rows
from sparkboost.core.survey import Survey
from sparkboost.worker.dealing import Dealer
from sparkboost.worker.reading import (
    OUTPUT_SCHEMA,
    Block,
    Findings,
    Reading,
    Report,
    read_partition,
)

_COLLECT_BYTES = 64 * 2**20
_IMBALANCE = 1.2  # a shuffle is worth it when the largest shard would be this much above the mean
_DIRECT_PARTITIONS = 16  # from more than this, results meet on the executors first


class BlockTable:
    """A context manager, which releases the blocks."""

    def __init__(self, columns: DataFrame, reading: Reading, most_partitions: int | None) -> None:
        """`columns` holds those that `reading` names, but for `partition`."""
        if most_partitions is not None:
            columns = columns.coalesce(most_partitions)
        self._has_groups = "group" in columns.columns
        # Spark's Arrow writer measures every struct after every row, so the features go loose.
        loose = ["features.*" if name == "features" else name for name in columns.columns]
        self._columns = columns.select(*loose, F.spark_partition_id().alias("partition"))
        self._reading = reading
        self.context = _sharing_workers(columns.sparkSession)
        self._table = self._read()

    def __enter__(self) -> "BlockTable":
        return self

    def __exit__(self, *error: object) -> None:
        self._table.unpersist()

    def _read(self) -> DataFrame:
        read = partial(read_partition, replace(self._reading, read_id=uuid.uuid4().hex))
        return self._columns.mapInArrow(read, OUTPUT_SCHEMA).persist()

    def load(self) -> Report:
        """Run the read."""
        reports = self._unpickled(self._table, "report")
        nothing = Report(Findings(), Survey(), {}, Counter())
        self.report = merge_all(reports, operator.add) or nothing
        return self.report

    def reload(self) -> bool:
        """Read the whole input again. Says whether it gave the same rows."""
        before = self.report.survey
        self._table.unpersist()
        self._table = self._read()
        after = self.load().survey
        return (before.training_rows, before.checksum) == (after.training_rows, after.checksum)

    def blocks(self) -> RDD:
        return self._unpickled(self._table, "block")

    def dealer(self, shards: int) -> Dealer:
        return Dealer.over(self.report.partition_rows, shards)

    def partitions(self) -> RDD:
        """An RDD of `Rows`, partitioned as they were read."""
        return self.blocks().map(operator.attrgetter("rows"))

    def shares(self, shards: int, always_deal: bool = False) -> RDD:
        """An RDD of `Rows` with a partition for each shard."""
        blocks, sizes = self.blocks(), self.report.partition_rows.values()
        is_balanced = max(sizes) * shards <= _IMBALANCE * sum(sizes)
        must_deal = shards > 1 and (always_deal or self._has_groups or not is_balanced)
        if blocks.getNumPartitions() == shards and not must_deal:
            return self.partitions()
        return blocks.mapPartitions(self.dealer(shards).deal).partitionBy(shards, int).values()

    def copies(self, shards: int) -> RDD:
        """An RDD of `Rows` whose every partition holds all of them."""
        everything = self.context.union([self.blocks().coalesce(1)] * shards)
        return everything.map(operator.attrgetter("rows"))

    def collect(self, result_bytes: int) -> Iterator[Block]:
        """A few blocks of each partition at a time, so that the driver's JVM never holds many."""
        first = size = 0
        sizes = self.report.sequence_bytes
        for sequence in range(len(sizes)):
            size += sizes[sequence]
            is_full = size + sizes[sequence + 1] > min(_COLLECT_BYTES, result_bytes // 2)
            if is_full or sequence + 1 == len(sizes):
                some = self._table.where(F.col("sequence").between(first, sequence))
                yield from self._unpickled(some, "block").collect()
                first, size = sequence + 1, 0

    def _unpickled(self, table: DataFrame, column: str) -> RDD:
        """The bytes go to Python as they are; `DataFrame.rdd` would wrap them in another pickle."""
        jvm: Any = self.context._jvm
        values = table.select(column).where(F.col(column).isNotNull())._jdf
        as_bytes = getattr(values, "as")(jvm.org.apache.spark.sql.Encoders.BINARY())
        return RDD(as_bytes.toJavaRDD(), self.context, CPickleSerializer())


def _sharing_workers(session: SparkSession) -> SparkContext:
    """A view of the context whose RDD jobs reuse the Python workers that read the input.

    Spark keeps a pool of workers for each environment, and that of UDFs has one more variable. On
    a cluster the pools stay apart: the user's UDFs can leave many workers, each would map the
    shards, and YARN counts a mapped file once for every process.
    """
    context = session.sparkContext
    simplifies = session.conf.get("spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled")
    if not context._jsc.sc().isLocal() or str(simplifies).lower() != "true":
        return context
    view = object.__new__(type(context))
    environment = context.environment | {"SPARK_SIMPLIFIED_TRACEBACK": "1"}
    vars(view).update(vars(context), environment=environment)
    return view


def fold(
    shares: RDD, read: Callable[[Iterable[Rows]], Answer], merge: Callable[[Answer, Answer], Answer]
) -> Answer:
    return merge_all(shares.mapPartitions(lambda blocks: [read(blocks)]), merge)


def merge_all(values: RDD, merge: Callable[[Any, Any], Any], depth: int | None = None) -> Any:
    """None if there are no values."""

    def either(first: Any, second: Any) -> Any:
        return second if first is None else first if second is None else merge(first, second)

    if depth is None:
        depth = 1 if values.getNumPartitions() <= _DIRECT_PARTITIONS else 2
    return values.treeAggregate(None, either, either, depth)
