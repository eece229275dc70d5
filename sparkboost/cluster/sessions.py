"""Everything that differs between a classic session and a Spark Connect session.

Other modules call `session_of` and use the result. They never test which kind it is.
"""

import logging
import re
import signal
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import pyspark
from py4j.protocol import Py4JError
from pyspark import SparkContext, StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkboost import spark_internals
from sparkboost.cluster import closures
from sparkboost.cluster.records import FrameRecords, Records
from sparkboost.cluster.resources import Resources, smallest_heap
from sparkboost.cluster.storing.connect import ConnectPath
from sparkboost.cluster.storing.hadoop import HadoopPath
from sparkboost.cluster.versions import check_classic, check_connect
from sparkboost.core.errors import InputError

logger = logging.getLogger("sparkboost")

ENCRYPTION_SETTING = "spark.io.encryption.enabled"
PLAIN_SCRATCH_SETTING = "spark.sparkboost.allowUnencryptedScratch"
ARROW_POOL = "ARROW_DEFAULT_MEMORY_POOL"
_JOB_GROUP, _DESCRIPTION = "spark.jobGroup.id", "spark.job.description"
_BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
_SMALL_BATCH = 64 * 2**20  # Spark's default limit
_LEAST_BATCH_ROWS = 1000  # wide vectors may be sparse, and each batch makes a block


@lru_cache(maxsize=4)  # a stream makes a session for each batch
def session_of(spark: SparkSession) -> "Session":
    (check_connect if _is_connect(spark) else check_classic)(pyspark.__version__, spark.version)
    return ConnectSession(spark) if _is_connect(spark) else ClassicSession(spark)


def is_dataframe(value: object) -> bool:
    """Before Spark 4, Connect's DataFrame is no subclass of the classic one."""
    return isinstance(value, DataFrame) or _is_connect(value)


def _is_connect(value: object) -> bool:
    return type(value).__module__.startswith("pyspark.sql.connect")


@dataclass(frozen=True)
class CachedFrame:
    rows: DataFrame
    release: Callable[[], object] = lambda: None
    is_cached: bool = True  # False where a service refuses to cache


class Session(ABC):
    has_rdds = False  # if not, jobs use only the public methods of a DataFrame
    can_name_files = can_seek_files = False  # Spark's own readers and writers can do neither
    outlives_client = False  # if so, a client that is killed leaves its scratch files behind
    path_type: type[HadoopPath | ConnectPath]

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def setting(self, name: str, default: str) -> str:
        try:
            return self.spark.conf.get(name, None) or default
        except PySparkException:  # a service may hide its settings
            return default

    def is_enabled(self, name: str) -> bool:
        return self.setting(name, "false").strip().lower() == "true"

    def check_unencrypted_scratch(self) -> None:
        """Refuse to write scratch files where Spark may be encrypting its own."""
        if self.is_enabled(PLAIN_SCRATCH_SETTING):
            return
        try:
            value = str(self.spark.conf.get(ENCRYPTION_SETTING, None)).strip().lower()
        except PySparkException:
            value = "hidden"
        # Every application has an id. A service that shows none reports hidden settings as unset.
        if value == "false" or (value == "none" and self.setting("spark.app.id", "")):
            return
        raise InputError(
            f"{ENCRYPTION_SETTING} is {'true' if value == 'true' else 'hidden by this service'}, "
            "but a distributed fit keeps rows in scratch files that Spark does not encrypt. Set "
            f"{PLAIN_SCRATCH_SETTING}=true if the executors' disks may hold them, or use "
            "execution='single'."
        )

    def may_have_tables(self) -> bool:
        return True

    def resources(self) -> Resources:
        if self.has_rdds:
            return Resources.of(self.spark.sparkContext)
        # A range has a partition for each core. Nothing else public gives their number.
        last = self.spark.range(2**20).select(F.spark_partition_id()).tail(1)
        return Resources.with_cores(cache(self.setting), last[0][0] + 1)

    def cache(self, df: DataFrame, cleanup: ExitStack) -> DataFrame:
        """Cache a DataFrame for any kind of action, until `cleanup` closes."""
        if _try_persist(df):
            cleanup.callback(df.unpersist)
        return df

    def cache_for_fit(self, df: DataFrame) -> CachedFrame:
        """Cache a DataFrame that only `records` will read, and that Spark can compute again."""
        return CachedFrame(df.persist(), df.unpersist) if self.has_rdds else self._cache_as_view(df)

    def _cache_as_view(self, df: DataFrame, is_cached: bool = False) -> CachedFrame:
        """Later requests then carry the view's name instead of its plan."""
        df.createTempView(name := f"sparkboost_{uuid.uuid4().hex}")
        rows = self.spark.table(name)
        drop = partial(self.spark.catalog.dropTempView, name)  # which also unpersists
        return CachedFrame(rows, drop, is_cached or _try_persist(rows))

    @abstractmethod
    def snapshot(self, df: DataFrame) -> CachedFrame:
        """Unlike `persist`, keep these rows even when their source is written to."""

    def records(self, pickles: DataFrame, partitions: int) -> Records:
        """The objects in a DataFrame whose one column, `value`, holds pickles."""
        if self.has_rdds:
            return spark_internals.unpickled(pickles, shared_worker_context(self.spark))
        return self.frame_records(pickles, partitions)

    def frame_records(self, pickles: DataFrame, partitions: int) -> FrameRecords:
        rows = pickles.select(F.spark_partition_id().alias("part"), "value")
        return FrameRecords(rows, partitions, self.for_udf)

    def for_first_read(self, query: DataFrame, source: DataFrame, width: int) -> DataFrame:
        """A query that sends `source` to Python, in its fastest safe form.

        `width` is that of the source's vectors, or 0 if that is unknown.
        """
        return query

    def in_small_batches(self, table: DataFrame, source: DataFrame, width: int) -> DataFrame:
        """A table that Python makes of `source`, whose batches suit that width."""
        return table

    def for_udf(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function in a form that is safe in the closure of a UDF, however large it is."""
        return function

    def udf_environment(self) -> AbstractContextManager[None]:
        """UDFs that are made inside it get the environment variables of our Python workers."""
        if not self.has_rdds:
            return nullcontext()
        context = self.spark.sparkContext
        return spark_internals.adding_environment(context, _worker_variables(context))

    def describe_jobs(self, text: str) -> None:
        """Name this thread's next jobs in the Spark UI."""
        return None

    def described_jobs(self, text: str) -> AbstractContextManager[None]:
        """Name the jobs inside it, and cancel them on an error."""
        return nullcontext()

    def cancel_on_error(self) -> AbstractContextManager[None]:
        """Cancel the jobs inside it on an error or an interrupt. A Connect client does already."""
        return nullcontext()

    @contextmanager
    def with_timeout(self, seconds: float) -> Iterator[threading.Event]:
        """The jobs inside it run even if the caller's job group is cancelled, but not for long.

        The event is set when the time is up.
        """
        label, expired = f"sparkboost-{uuid.uuid4().hex}", threading.Event()
        with ExitStack() as undo:
            cancel_jobs = self._label_jobs(label, undo)

            def expire() -> None:
                expired.set()
                cancel_jobs(label)

            timer = threading.Timer(seconds, expire)
            timer.start()
            undo.callback(timer.cancel)
            yield expired

    @abstractmethod
    def _label_jobs(self, label: str, undo: ExitStack) -> Callable[[str], object]:
        """Returns the function that cancels jobs by their label."""


class ClassicSession(Session):
    can_name_files = can_seek_files = True
    path_type = HadoopPath

    @cached_property
    def has_rdds(self) -> bool:  # type: ignore[override]
        """Tested on first use, since a session that only loads a model need not pay for it."""
        if missing := spark_internals.missing_for_rdd_jobs(self.spark):
            logger.warning(
                "This Spark lacks a private part (%s), so fits use DataFrame calls alone. They "
                "give the same models, more slowly.",
                missing,
            )
        return not missing

    def may_have_tables(self) -> bool:
        return self.spark.conf.get("spark.sql.catalogImplementation") != "in-memory" or any(
            name.startswith("spark.sql.catalog.")
            for name, _ in self.spark.sparkContext.getConf().getAll()
        )

    def snapshot(self, df: DataFrame) -> CachedFrame:
        persisted = spark_internals.persisted_rows(df)
        if persisted is None:
            return CachedFrame(without_constraints(df).localCheckpoint())
        return CachedFrame(*persisted)

    def for_first_read(self, query: DataFrame, source: DataFrame, width: int) -> DataFrame:
        """Spark 4 measures its Arrow batch after each row, which takes a third of a read.

        That guards against very wide rows, so it is left out where a batch is known to be small.
        """
        conf = self.spark.conf
        if not conf.isModifiable(_BATCH_BYTES) or conf.get(_BATCH_BYTES, None) is not None:
            return query
        rows, row_bytes = int(str(conf.get(_BATCH_ROWS))), _most_row_bytes(source.schema, width)
        if rows * (row_bytes or 0) > _SMALL_BATCH:
            return query
        facts = spark_internals.plan_facts(source)  # a user's own UDF may get wider rows
        if (
            facts.calls_python
            or not 0 < rows * (row_bytes or facts.source_row_bytes) <= _SMALL_BATCH
        ):
            return query
        return spark_internals.with_setting(query, _BATCH_BYTES, str(2**31 - 1))

    def in_small_batches(self, table: DataFrame, source: DataFrame, width: int) -> DataFrame:
        """Spark 3.5 limits a batch by its rows alone."""
        conf = self.spark.conf
        if conf.isModifiable(_BATCH_BYTES) or conf.get(_BATCH_ROWS, None) is not None:
            return table
        rows = max(_SMALL_BATCH // _number_bytes(source.schema, width), _LEAST_BATCH_ROWS)
        if rows >= int(str(conf.get(_BATCH_ROWS))):
            return table
        return spark_internals.with_setting(table, _BATCH_ROWS, str(rows))

    def describe_jobs(self, text: str) -> None:
        self.spark.sparkContext.setLocalProperty(_DESCRIPTION, f"sparkboost: {text}")

    @contextmanager
    def described_jobs(self, text: str) -> Iterator[None]:
        with ExitStack() as undo:
            self._set_job_property(_DESCRIPTION, f"sparkboost: {text}", undo)
            with self.cancel_on_error():
                yield

    @contextmanager
    def cancel_on_error(self) -> Iterator[None]:
        context, tag = self.spark.sparkContext, f"sparkboost-{uuid.uuid4().hex}"
        context.addJobTag(tag)
        try:
            with _default_interrupt_handler():
                yield
        except BaseException:
            with suppress(Py4JError):  # must not hide the error that ended the fit
                context.cancelJobsWithTag(tag)
            raise
        finally:
            with suppress(Py4JError):
                context.removeJobTag(tag)

    def _label_jobs(self, label: str, undo: ExitStack) -> Callable[[str], object]:
        self._set_job_property(_JOB_GROUP, label, undo)
        return self.spark.sparkContext.cancelJobGroup

    def _set_job_property(self, name: str, value: str, undo: ExitStack) -> None:
        context: Any = self.spark.sparkContext  # its annotations reject None, which unsets
        undo.callback(context.setLocalProperty, name, context.getLocalProperty(name))
        context.setLocalProperty(name, value)


class ConnectSession(Session):
    """A server keeps what `persist` cached until it stops, even if the client is killed.

    So rows are cached as lazy local checkpoints, which the server frees with the session.
    """

    outlives_client = True
    path_type = ConnectPath

    def resources(self) -> Resources:
        from sparkboost.core.model.booster import thread_count  # only a fit needs numba

        # The client grows the trees, and never holds the rows, under any master.
        return replace(super().resources(), is_local=False, driver_cores=thread_count(None))

    def cache(self, df: DataFrame, cleanup: ExitStack) -> DataFrame:
        # Most actions drop a checkpoint's lineage, so it needs a replica.
        checkpoint = self._lazy_checkpoint(df, StorageLevel.MEMORY_AND_DISK_2)
        return super().cache(df, cleanup) if checkpoint is None else checkpoint

    def cache_for_fit(self, df: DataFrame) -> CachedFrame:
        # `records` only ever calls `collect`, which keeps a checkpoint's lineage.
        checkpoint = self._lazy_checkpoint(df, StorageLevel.MEMORY_AND_DISK_DESER)
        return self._cache_as_view(df if checkpoint is None else checkpoint, checkpoint is not None)

    def snapshot(self, df: DataFrame) -> CachedFrame:
        # Spark does not look for the source in a subquery. A client could not free a checkpoint.
        view = self._cache_as_view(self.spark.range(0, 1, 1, 1).select().lateralJoin(df))
        return CachedFrame(view.rows, view.rows.unpersist) if view.is_cached else CachedFrame(df)

    def for_udf(self, function: Callable[..., Any]) -> Callable[..., Any]:
        parts = closures.pickled_parts(function)
        if (size := sum(map(len, parts))) <= closures.SMALL_BYTES:
            return function
        if self.is_enabled(closures.ARTIFACTS_SETTING):
            return closures.as_artifacts(self.spark, parts)
        closures.check_size(size, smallest_heap(self.setting), self.resources().executor_cores)
        self._stop_plan_cache()
        return function

    def _label_jobs(self, label: str, undo: ExitStack) -> Callable[[str], object]:
        self.spark.addTag(label)
        undo.callback(self.spark.removeTag, label)
        return self.spark.interruptTag

    def _lazy_checkpoint(self, df: DataFrame, level: StorageLevel) -> DataFrame | None:
        """None where a service refuses."""
        self._stop_plan_cache()
        try:
            checkpoint = without_constraints(df).localCheckpoint(eager=False, storageLevel=level)
        except PySparkException as error:  # the stages before a shuffle run here, and may fail
            if not re.search("NOT_SUPPORTED|UNSUPPORTED", str(error)):
                raise
            return None
        return spark_internals.in_session(checkpoint, self.spark)

    def _stop_plan_cache(self) -> None:
        """A server keeps a session's latest plans, and with them their checkpoints and closures.

        The cache stays off, since other threads and lazy DataFrames may send such plans later.
        """
        with suppress(PySparkException):
            self.spark.conf.set("spark.connect.session.planCache.enabled", "false")


def without_constraints(df: DataFrame) -> DataFrame:
    """The same rows, of which Spark's optimiser knows nothing.

    A checkpoint, a filter or a join asks what holds for its input. After a condition on n columns,
    as from `dropna`, and our renaming of them, Spark would list 2ⁿ spellings of that condition.
    It does not look below an unpivot.
    """
    one, name, value = (f"_sparkboost_{part}" for part in ("one", "name", "value"))
    return df.unpivot("*", F.lit(1).alias(one), name, value).drop(name, value)


def _number_bytes(schema: T.StructType, width: int) -> int:
    """Of a row, at most. An array holds a vector's values, indices or margins."""
    return 8 * sum(1 + width * isinstance(field.dataType, T.ArrayType) for field in schema)


def _most_row_bytes(schema: T.StructType, width: int) -> int | None:
    """None if the types set no limit."""
    unlimited = (T.StringType, T.BinaryType, *([] if width else [T.ArrayType]))
    is_limited = not any(isinstance(field.dataType, unlimited) for field in schema)
    return _number_bytes(schema, width) if is_limited else None


def shared_worker_context(spark: SparkSession) -> SparkContext:
    """A view of the context whose RDD jobs reuse the Python workers that run our UDFs.

    Spark keeps a pool of workers for each environment, and a UDF's has one more variable.
    """
    variables = _worker_variables(spark.sparkContext)
    simplifies = spark.conf.get("spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled")
    if str(simplifies).lower() == "true":
        variables["SPARK_SIMPLIFIED_TRACEBACK"] = "1"
    return spark_internals.with_environment(spark.sparkContext, variables)


def _worker_variables(context: SparkContext) -> dict[str, str]:
    """Arrow's default allocator reserves 1 GiB, which fails YARN's virtual-memory check."""
    if not str(context.master).startswith("yarn"):
        return {}
    return {ARROW_POOL: context.getConf().get(f"spark.executorEnv.{ARROW_POOL}", "system")}


def _try_persist(df: DataFrame) -> bool:
    try:
        df.persist()
    except PySparkException:  # some services refuse, and each use then computes it
        return False
    return True


@contextmanager
def _default_interrupt_handler() -> Iterator[None]:
    """Have Ctrl-C raise KeyboardInterrupt.

    PySpark's handler calls the JVM over the connection on which the thread is already waiting.
    That fails, with a Py4JError, and cancels nothing.
    """
    handler = signal.getsignal(signal.SIGINT)
    is_pysparks = getattr(handler, "__module__", "").startswith("pyspark")
    with ExitStack() as undo:
        if is_pysparks and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGINT, handler)
        yield
