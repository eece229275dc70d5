"""Every use of a private part of PySpark or of Spark's JVM. Check them when a new Spark comes out.

Each function says why no public call serves. Its decorator says what happens when the private part
is missing: a slower public way is taken, with one line in the log, or else an error names it. Those
without one are tried by `missing_for_rdd_jobs`, and a fit then does without RDDs.

The underscored methods of `pyspark.ml.param.Params`, such as `_set` and `_copyValues`, are not
here. They are how PySpark means an estimator to be written.
"""

import inspect
import logging
import math
import pickle
import re
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial, wraps
from typing import Any, NamedTuple, NoReturn, TypeVar

from py4j.java_collections import ListConverter, MapConverter
from py4j.protocol import Py4JError, Py4JJavaError, Py4JNetworkError
from pyspark import RDD, SparkConf, SparkContext, StorageLevel, cloudpickle, serializers
from pyspark.sql import DataFrame, SparkSession
from pyspark.util import VersionUtils

from sparkboost.core.errors import TrainingError

Function = TypeVar("Function", bound=Callable[..., Any])
Task = Callable[[Iterable[Any]], Iterable[bytes]]

_LARGEST_COMMAND = 2**20  # Py4J sends bytes as text; PySpark broadcasts a larger command
_NEWEST_SPARK = (4, 3)  # on which thin jobs are tested
_environment_lock = threading.RLock()


def _if_missing(fallback: Callable[..., Any]) -> Callable[[Function], Function]:
    def decorate(function: Any) -> Any:
        @wraps(function)
        def guarded(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except Exception as error:
                if not _means_missing(error):
                    raise
                _warn_once(function.__name__)
                return fallback(*arguments)

        return guarded

    return decorate


def _means_missing(error: Exception) -> bool:
    """False for a call that exists and failed, and for a JVM that is gone."""
    has_failed = isinstance(error, Py4JJavaError | Py4JNetworkError) or error.__cause__
    return (
        isinstance(error, AttributeError | ImportError | TypeError | Py4JError) and not has_failed
    )


def missing_for_rdd_jobs(session: SparkSession) -> str | None:
    """What this Spark says when it lacks a part that jobs on RDDs need. No job runs."""
    try:
        context = session.sparkContext
        inspect.unwrap(live_executors)(context)
        placed = inspect.unwrap(parallelize_at)(context, [("", None)])
        cache_locations(cartesian_values(placed, shuffled(placed, 1)), [0])
        unpickled(session.range(0).selectExpr("binary(null)"), context)
    except Exception as error:
        if not _means_missing(error):
            raise
        return str(error).strip().partition("\n")[0]
    return None


@cache
def _warn_once(name: str) -> None:
    logging.getLogger("sparkboost").warning("This Spark lacks a private part that %s uses.", name)


def _refuse(*arguments: object) -> NoReturn:
    raise TrainingError("This Spark gives no access to its JVM. Use a stock Spark 3.5 or 4.")


@_if_missing(_refuse)
def launch_jvm(conf: SparkConf | None = None) -> None:
    """The public way also starts a context, before its settings can be read and amended."""
    SparkContext._ensure_initialized(conf=conf)


@_if_missing(_refuse)
def java_class(spark: SparkSession, name: str) -> Any:
    """A public class of Hadoop, Parquet or Java. PySpark has no API for files on HDFS or S3."""
    return getattr(spark.sparkContext._jvm, name)


@_if_missing(_refuse)
def hadoop_settings(spark: SparkSession) -> Any:
    """What those classes need to reach a file system. PySpark does not expose it."""
    return spark._jsparkSession.sessionState().newHadoopConf()


@_if_missing(lambda context: {})
def live_executors(context: SparkContext) -> dict[str, int]:
    """The cores of each, by the scheduler's name for its location. The status tracker has neither.

    Under a local master the driver is the one executor.
    """
    summaries = context._jsc.sc().statusStore().executorList(True)
    return {
        "executor_{}_{}".format(re.sub(r":\d+$", "", summary.hostPort()), summary.id()): cores
        for summary in map(summaries.apply, range(summaries.size()))
        if (cores := summary.totalCores())
    }


@_if_missing(lambda context, items: context.parallelize([text for text, _ in items], len(items)))
def parallelize_at(context: SparkContext, items: Sequence[tuple[str, str | None]]) -> RDD:
    """A partition for each (text, preferred location). Only Scala can give such a preference."""
    jvm: Any = context._jvm
    as_seq = jvm.PythonUtils.toSeq
    pairs = [jvm.scala.Tuple2(text, as_seq([at] if at else [])) for text, at in items]
    placed = context._jsc.sc().makeRDD(as_seq(pairs), context._jsc.emptyRDD().classTag())
    return RDD(placed.toJavaRDD(), context, serializers.UTF8Deserializer())


def cache_locations(rdd: RDD, partitions: list[int]) -> list[str | None]:
    """The executor that caches each of these partitions. A Python task cannot learn its own."""
    context: Any = rdd.context
    storage = context._jvm.org.apache.spark.storage
    blocks = context._gateway.new_array(storage.BlockId, len(partitions))
    for position, partition in enumerate(partitions):
        blocks[position] = storage.RDDBlockId(rdd.id(), partition)
    # On some versions of Spark, Py4J cannot call the methods of SparkEnv itself.
    found = storage.BlockManager.blockIdsToLocations(blocks, context._jsc.sc().env(), None)
    return [None if holders.isEmpty() else holders.head() for holders in map(found.apply, blocks)]


def cartesian_values(placed: RDD, rdd: RDD) -> RDD:
    """Each partition of `rdd` again for each of `placed`, with that one's preferred location.

    PySpark's `cartesian` would pass every value through a second Python worker.
    """
    return RDD(placed._jrdd.cartesian(rdd._jrdd).values(), rdd.context, rdd._jrdd_deserializer)


def shuffled(pairs: RDD, count: int) -> RDD:
    """The values of (partition, value) pairs, each in its partition and a record of its own.

    `partitionBy` pickles up to 1,000 values as one record, however large they are.
    """
    jvm: Any = pairs.context._jvm
    keyed: Any = pairs.flatMap(_as_record)
    keyed._bypass_serializer = True
    records = jvm.PairwiseRDD(keyed._jrdd.rdd()).asJavaPairRDD()
    values = jvm.PythonRDD.valueOfPair(records.partitionBy(jvm.PythonPartitioner(count, 0)))
    return RDD(values, pairs.context, serializers.CPickleSerializer())


def _as_record(pair: tuple[int, Any]) -> tuple[bytes, bytes]:
    return serializers.pack_long(pair[0]), pickle.dumps(pair[1], protocol=5)


def unpickled(pickles: DataFrame, context: SparkContext) -> RDD:
    """The objects in a column of pickles. `DataFrame.rdd` would wrap each in another pickle."""
    jvm: Any = context._jvm
    as_bytes = getattr(pickles._jdf, "as")(jvm.org.apache.spark.sql.Encoders.BINARY())
    return RDD(as_bytes.toJavaRDD(), context, serializers.CPickleSerializer())


@_if_missing(lambda df: None)
def persisted_rows(df: DataFrame) -> tuple[DataFrame, Callable[[], object]] | None:
    """The rows as a persisted RDD, and how to free them. `df.rdd` would go through Python."""
    session, rows = df.sparkSession, df._jdf.javaRDD()
    rows.persist(session.sparkContext._getJavaStorageLevel(StorageLevel.MEMORY_AND_DISK))
    frame = session._jsparkSession.createDataFrame(rows, df._jdf.schema())
    return DataFrame(frame, session), partial(rows.unpersist, False)


@_if_missing(lambda df, name, value: df)
def with_setting(df: DataFrame, name: str, value: str) -> DataFrame:
    """The rows in a copy of their session. A public setting would reach other threads' queries."""
    session, jvm = df.sparkSession._jsparkSession.cloneSession(), df.sparkSession._jvm
    session.conf().set(name, value)
    frames = getattr(jvm, df._jdf.getClass().getName())  # Spark 4 moved it
    return DataFrame(frames.ofRows(session, df._jdf.logicalPlan()), df.sparkSession)


class PlanFacts(NamedTuple):
    calls_python: bool
    source_row_bytes: float  # the mean in its widest source; infinite unless Spark has counted


@_if_missing(lambda df: PlanFacts(True, math.inf))
def plan_facts(df: DataFrame) -> PlanFacts:
    """Of the optimised plan, which the public `explain` only prints."""
    pending, widest = [df._jdf.queryExecution().optimizedPlan()], 0.0
    while pending:
        node = pending.pop()
        if re.search("Python|Pandas|Arrow", node.nodeName()):
            return PlanFacts(True, math.inf)
        children = node.children()
        pending += map(children.apply, range(count := children.size()))
        if not count:
            rows, nbytes = node.stats().rowCount(), node.stats().sizeInBytes()
            widest = max(widest, nbytes / max(rows.get(), 1) if rows.isDefined() else math.inf)
    return PlanFacts(False, widest)


@_if_missing(lambda context, variables: context)  # a second pool of workers starts
def with_environment(context: SparkContext, variables: dict[str, str]) -> SparkContext:
    """A view of the context whose workers have more variables. Publicly, all jobs share one set."""
    view = object.__new__(type(context))
    vars(view).update(vars(context), environment=context.environment | variables)
    return view


@contextmanager
def adding_environment(context: SparkContext, variables: dict[str, str]) -> Iterator[None]:
    """A UDF takes the variables of the active context when it is first called, and of no view.

    If it stops doing so, its workers go without them.
    """
    with _environment_lock:
        before = context.environment
        context.environment = before | variables
        try:
            yield
        finally:
            context.environment = before


class ThinJobs:
    """`mapPartitions(...).collect()`, for less than PySpark's cost per job.

    `collect` has the JVM parse the bytecode of `RDD` and `SparkContext` to clean two closures,
    which `collectAsync` does not. PySpark also looks up its JVM classes and converts its
    environment for every RDD, in dozens of round trips; here that happens once. A Spark that lacks
    these classes, or is newer than those tested, runs the ordinary job.
    """

    def __init__(self, context: SparkContext) -> None:
        is_tested = VersionUtils.majorMinorVersion(context.version) <= _NEWEST_SPARK
        self._parts = _thin_job_parts(context) if is_tested else None

    def collect(self, inputs: RDD, task: Task) -> Iterable[bytes]:
        """The results, as they are read from the JVM. `task` may not refer to a broadcast."""
        results = None if self._parts is None else _run_thin_job(inputs, task, *self._parts)
        return inputs.mapPartitions(task).collect() if results is None else results


@_if_missing(lambda context: None)
def _thin_job_parts(context: Any) -> tuple[Any, ...] | None:
    python, client = context._jvm.org.apache.spark.api.python, context._jvm._gateway_client
    settings = (
        MapConverter().convert(context.environment, client),
        ListConverter().convert(context._python_includes, client),
        context.pythonExec,
        context.pythonVer,
        ListConverter().convert([], client),  # of broadcasts
        context._javaAccumulator,
    )
    classes = (python.SimplePythonFunction, python.PythonRDD)
    return settings, *classes, python.PythonUtils.toSeq, python.PythonRDD.serveIterator


@_if_missing(lambda *arguments: None)
def _run_thin_job(inputs: RDD, task: Task, *parts: Any) -> Iterator[bytes] | None:
    from pyspark.java_gateway import local_connect_and_auth

    settings, python_function, python_rdd, as_seq, serve = parts
    as_bytes, keeps_partitioning, is_barrier = serializers.NoOpSerializer(), False, False
    command = cloudpickle.dumps((partial(_run, task), None, inputs._jrdd_deserializer, as_bytes))
    if len(command) > _LARGEST_COMMAND:
        return None
    function = python_function(bytearray(command), *settings)
    mapped = python_rdd(inputs._jrdd.rdd(), function, keeps_partitioning, is_barrier)
    server = serve(as_seq(mapped.asJavaRDD().collectAsync().get()).iterator(), "serve sparkboost")
    return _read_results(*local_connect_and_auth(server[0], server[1]))


def _run(task: Task, partition: int, items: Iterable[Any]) -> Iterable[bytes]:
    return task(items)


def _read_results(stream: Any, connection: socket.socket) -> Iterator[bytes]:
    with connection, stream:
        connection.settimeout(None)
        yield from serializers.NoOpSerializer().load_stream(stream)


def connection_to_jvm() -> socket.socket | None:
    """In a task, its worker's socket, which only `pyspark.daemon.worker` holds, as an argument.

    None if that function is not among the callers. Tasks then keep TCP's stalls.
    """
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        if code.co_name == "worker" and code.co_filename.endswith("pyspark/daemon.py"):
            found = frame.f_locals.get("sock")
            return found if isinstance(found, socket.socket) else None
        frame = frame.f_back
    return None


def is_between_tasks() -> bool:
    """Whether this is a worker that `pyspark.daemon.manager` has not yet given its next task.

    PySpark has no hook for that moment. If it is never seen, workers freeze nothing.
    """
    frame = inspect.currentframe()
    while frame is not None and not frame.f_code.co_filename.endswith("pyspark/daemon.py"):
        frame = frame.f_back
    return frame is not None and frame.f_code.co_name == "manager"


def declared_text_type(metadata: dict[str, Any]) -> str:
    """Such as "char(5) collate UTF8_LCASE", or "". A DataFrame's schema calls a char a string.

    Without this key, the spaces that pad a char would count as part of its category.
    """
    return metadata.get("__CHAR_VARCHAR_TYPE_STRING", "")


def is_one_vs_rest_label(name: str) -> bool:
    """Only this column's name shows that `OneVsRest` is the caller. It serves a clearer error."""
    return name.startswith("mc2b$")


@_if_missing(lambda checkpoint, session: checkpoint)
def in_session(checkpoint: DataFrame, session: SparkSession) -> DataFrame:
    """A Connect client gives a checkpoint to the active session, whichever one holds its rows."""
    if checkpoint.sparkSession is not session:
        remote: Any = checkpoint
        remote._session = remote._plan._spark_session = session
    return checkpoint
