"""Spark's check of an Arrow batch's size is left out of a read only where that is safe."""

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from sparkboost.cluster.sessions import session_of

pytestmark = pytest.mark.classic_only

BYTES, ROWS = (f"spark.sql.execution.arrow.max{unit}PerBatch" for unit in ("Bytes", "Records"))


def is_checked(source, width=0):
    spark = source.sparkSession
    before = spark.conf.get(BYTES)
    query = session_of(spark).for_first_read(source, source, width)
    assert spark.conf.get(BYTES) == before
    return query._jdf.sparkSession().conf().get(BYTES) == before


def test_only_rows_that_are_known_to_be_narrow_go_unchecked(spark):
    numbers = spark.createDataFrame([(1.0, 2)], ["a", "b"])
    arrays = numbers.select(F.array("a", "a"))
    assert not is_checked(numbers)
    assert not is_checked(arrays, width=28)
    assert is_checked(arrays, width=5000)
    assert is_checked(arrays)
    assert is_checked(numbers.select(F.col("a").cast("string")))
    assert is_checked(numbers.select(F.udf(abs, "double")("a")))


@pytest.mark.parametrize(("width", "expected"), [(28, False), (5000, True)])
def test_a_cache_tells_the_width(spark, width, expected):
    arrays = spark.range(50).select(F.array_repeat(F.rand(0), width)).cache()
    try:
        arrays.count()
        assert is_checked(arrays.select("*")) == expected
    finally:
        arrays.unpersist()


@pytest.mark.parametrize(("name", "value"), [(BYTES, "1m"), (ROWS, "0"), (ROWS, "100000000")])
def test_the_users_own_limits_are_obeyed(spark, name, value):
    spark.conf.set(name, value)
    try:
        assert is_checked(spark.range(1))
    finally:
        spark.conf.unset(name)


@pytest.mark.spark35
@pytest.mark.parametrize("width", [3, 2600])
def test_a_batch_of_wide_rows_stays_small_on_every_spark(spark, width):
    rows = spark.range(0, 6000, 1, 1).select(F.array_repeat(F.rand(0), width).alias("x"))
    sizes = rows.mapInArrow(
        lambda batches: (pa.record_batch([pa.array([b.nbytes])], ["size"]) for b in batches),
        "size long",
    )
    session = session_of(spark)
    cached = session.cache_for_fit(session.in_small_batches(sizes, rows, width))
    found = [row.size for row in cached.rows.select("size").collect()]
    cached.release()
    assert max(found) < 65 * 2**20
    assert len(found) == (1 if width == 3 else 2)
    assert spark.conf.get(ROWS) == "10000"
