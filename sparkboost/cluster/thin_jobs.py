"""`mapPartitions(...).collect()` for less than PySpark's cost per job.

`collect` has the JVM read and parse the bytecode of `RDD` and `SparkContext` to clean two closures,
which `collectAsync` does not. PySpark also looks up its JVM classes and converts its environment
for every RDD, in dozens of round trips; here that happens once. That takes private classes, so a
Spark newer than those tested runs the ordinary job.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from py4j.java_collections import ListConverter, MapConverter
from pyspark import RDD, SparkContext, cloudpickle
from pyspark.java_gateway import local_connect_and_auth
from pyspark.serializers import NoOpSerializer
from pyspark.util import VersionUtils

Task = Callable[[Iterable[Any]], Iterable[bytes]]

_LARGEST_COMMAND = 2**20  # Py4J sends bytes as text; PySpark broadcasts a larger command
_NEWEST_SPARK = (4, 3)


class ThinJobs:
    def __init__(self, context: SparkContext) -> None:
        self._is_known = VersionUtils.majorMinorVersion(context.version) <= _NEWEST_SPARK
        if not self._is_known:
            return
        jvm: Any = context._jvm
        python, client = jvm.org.apache.spark.api.python, jvm._gateway_client
        self._function, self._rdd = python.SimplePythonFunction, python.PythonRDD
        self._as_seq, self._serve = python.PythonUtils.toSeq, python.PythonRDD.serveIterator
        self._surroundings = (
            MapConverter().convert(context.environment, client),
            ListConverter().convert(context._python_includes, client),
            context.pythonExec,
            context.pythonVer,
            ListConverter().convert([], client),  # of broadcasts
            context._javaAccumulator,
        )

    def collect(self, inputs: RDD, task: Task) -> Iterator[bytes]:
        """The results, as they are read from the JVM. `task` may not refer to a broadcast."""
        parts = (partial(_run, task), None, inputs._jrdd_deserializer, NoOpSerializer())
        command = cloudpickle.dumps(parts)
        if not self._is_known or len(command) > _LARGEST_COMMAND:
            yield from inputs.mapPartitions(task).collect()
            return
        function = self._function(bytearray(command), *self._surroundings)
        keeps_partitioning = is_barrier = False
        mapped = self._rdd(inputs._jrdd.rdd(), function, keeps_partitioning, is_barrier)
        results = self._as_seq(mapped.asJavaRDD().collectAsync().get())
        server = self._serve(results.iterator(), "serve sparkboost")
        stream, connection = local_connect_and_auth(server[0], server[1])
        with connection, stream:
            connection.settimeout(None)
            yield from NoOpSerializer().load_stream(stream)


def _run(task: Task, partition: int, items: Iterable[Any]) -> Iterable[bytes]:
    return task(items)
