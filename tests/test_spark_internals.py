"""Spark's private parts: used in one module, and done without when they are missing."""

import ast
import logging
import re
from pathlib import Path
from unittest import mock

import pytest
from py4j.java_gateway import JavaMember
from py4j.protocol import Py4JError
from pyspark import RDD, TaskContext

from sparkboost import spark_internals
from sparkboost.cluster import sessions
from sparkboost.cluster.records import FrameRecords, shuffled
from sparkboost.core.errors import TrainingError
from tests.support.workload import estimator, fingerprint, rows

pytestmark = [pytest.mark.spark35, pytest.mark.classic_only]

PRIVATE = re.compile(
    r"_j(vm|sc|df|c|rdd\w*|conf|sparkSession|ava\w+)|_gateway\w*|_python_includes|_ensure_initialized|_sc"
)


def test_no_other_module_touches_a_private_part_of_spark():
    package = Path(spark_internals.__file__).parent
    users = {
        path.name
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and PRIVATE.fullmatch(node.attr)
    }
    assert users == {"spark_internals.py"}


def without(*methods):
    """Py4J answers so when the JVM lacks a method."""
    real = JavaMember.__call__

    def call(member, *arguments):
        if member.name in methods:
            raise Py4JError(f"Method {member.name} does not exist")
        return real(member, *arguments)

    return mock.patch.object(JavaMember, "__call__", call)


@pytest.fixture
def asked_anew():
    sessions.session_of.cache_clear()
    yield
    sessions.session_of.cache_clear()


@pytest.mark.usefixtures("asked_anew")
def test_without_a_private_call_a_fit_uses_dataframes_and_says_so_once(spark, undisturbed, caplog):
    expected = undisturbed()
    sessions.session_of.cache_clear()
    with without("makeRDD", "executorList"), caplog.at_level(logging.WARNING, "sparkboost"):
        assert fingerprint(estimator().fit(rows(spark))) == expected
    (message,) = caplog.messages
    assert "executorList" in message


@pytest.mark.parametrize(
    "method", ["executorList", "makeRDD", "blockIdsToLocations", "BINARY", "valueOfPair"]
)
def test_each_private_call_of_a_job_on_rdds_is_tried_beforehand(spark, method):
    assert spark_internals.missing_for_rdd_jobs(spark) is None
    with without(method):
        assert method in spark_internals.missing_for_rdd_jobs(spark)


def test_only_one_module_tests_for_spark_connect():
    package = Path(spark_internals.__file__).parent
    test = re.compile(r"is_connect|is_remote|pyspark\.sql\.connect|(Classic|Connect)Session")
    users = {path.name for path in package.rglob("*.py") if test.search(path.read_text("utf-8"))}
    assert users == {"sessions.py"}


def test_a_product_has_each_partition_for_each_location(spark):
    placed = spark_internals.parallelize_at(spark.sparkContext, [("", None)] * 2)
    product = spark_internals.cartesian_values(
        placed, spark.sparkContext.parallelize(["a", "b"], 2)
    )
    assert product.glom().collect() == [["a"], ["b"], ["a"], ["b"]]


def test_a_shuffle_sends_each_value_as_a_record_of_its_own(spark):
    pairs = spark.sparkContext.parallelize([(number % 3, number) for number in range(12)], 2)
    values = spark_internals.shuffled(pairs, 3)
    assert values.glom().map(sorted).collect() == [list(range(n, 12, 3)) for n in range(3)]
    assert values._jrdd.count() == 12


def test_a_dataframes_shuffle_gives_each_part_a_task_even_if_it_is_empty(spark):
    one_part = FrameRecords(spark.range(1, numPartitions=1).selectExpr("0", "binary(null)"), 1)
    parts = shuffled(one_part.mapPartitions(lambda _: [(3, "a"), (0, "b"), (3, "c")]), 5)
    found = parts.mapPartitions(lambda got: [(sorted(got), TaskContext.get().partitionId())])
    assert found.collect() == [(["b"], 0), ([], 1), ([], 2), (["a", "c"], 3), ([], 4)]


def test_what_has_no_public_way_is_refused(spark, tmp_path):
    with without("newHadoopConf"), pytest.raises(TrainingError, match="no access to its JVM"):
        estimator().save(str(tmp_path / "stage"))


@pytest.mark.parametrize(
    ("name", "value", "is_thin"),
    [
        ("_NEWEST_SPARK", (3, 0), False),
        ("_LARGEST_COMMAND", 10, False),
        ("_NEWEST_SPARK", (9, 0), True),
    ],
)
def test_a_thin_job_gives_what_an_ordinary_one_does(spark, monkeypatch, name, value, is_thin):
    monkeypatch.setattr(spark_internals, name, value)
    words = spark.sparkContext.parallelize(["a", "b", "é"], 2)
    with mock.patch.object(RDD, "collect", autospec=True, side_effect=RDD.collect) as ordinary:
        results = spark_internals.ThinJobs(spark.sparkContext).collect(
            words, lambda texts: map(str.encode, texts)
        )
        assert [bytes(result).decode() for result in results] == ["a", "b", "é"]
    assert ordinary.called != is_thin


def test_without_its_private_call_a_thin_job_is_an_ordinary_one(spark):
    context = spark.sparkContext
    with without("collectAsync"):
        results = spark_internals.ThinJobs(context).collect(
            context.parallelize(["a"], 1), lambda texts: map(str.encode, texts)
        )
    assert list(results) == [b"a"]


def test_a_thin_job_that_fails_raises_the_workers_error(spark):
    def fail(items):
        raise OSError("the disk is gone")

    jobs = spark_internals.ThinJobs(spark.sparkContext)
    with pytest.raises(Exception, match="the disk is gone"):
        list(jobs.collect(spark.sparkContext.parallelize([1], 1), fail))
