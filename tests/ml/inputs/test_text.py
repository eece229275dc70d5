"""Strings that Spark holds equal are one category, or one query."""

import pyarrow as pa
import pytest
from pyspark.sql import functions as F
from pyspark.sql.utils import is_remote

from sparkboost import (
    Booster,
    InputError,
    SparkBoostPerKey,
    SparkBoostRanker,
    SparkBoostRankingEvaluator,
    SparkBoostRegressionModel,
    SparkBoostRegressor,
)
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.worker.batches.scoring import Scorer
from tests.support.fitting import assert_same_trees
from tests.support.frames import column_values
from tests.support.handmade import regression, stump
from tests.support.schemas import schema_of

MEMORISE = {"maxIter": 1, "stepSize": 1, "regLambda": 0, "minCategoryRows": 1}
# Spark 3.5 has no collations to test, and there this list is empty.
COLLATED = [
    ("UTF8_LCASE", ["Zürich", "ZÜRICH", "zürich"], "zÜrich"),
    ("UTF8_BINARY_RTRIM", ["Zürich", "Zürich  ", "Zürich   "], "Zürich "),
    ("UNICODE_CI_AI", ["Zürich", "ZURICH", "zürich"], "zurich"),
] * hasattr(F, "collate")


def table(spark, words, labels=None, collation=None):
    rows = list(zip(range(len(words)), words, labels or [0] * len(words), strict=True))
    df = spark.createDataFrame(rows, "id int, word string, label int").coalesce(1)
    return df.withColumn("word", F.collate("word", collation)) if collation else df


OF_SPARK_4 = ["collate(word, 'UTF8_LCASE')", "array(collate(word, 'UNICODE_CI'))", "null"]
UNUSED = OF_SPARK_4 if COLLATED else ["array(word)"]


def predictions(model, df):
    scored = model.transform(df)
    assert scored.columns == [*df.columns, "prediction"]
    return column_values(scored, "prediction").tolist()


def knowing(*words, **fields):
    """Predicts 2 for the first word, and 1 for all else."""
    schema = schema_of(1, ("word",), vocabularies={0: words}, **fields)
    return SparkBoostRegressionModel(Booster(regression(schema, stump(0, codes=[0]))))


def test_equal_spellings_are_one_category_in_training_and_scoring(spark):
    for collation, spellings, unseen in COLLATED:
        # No spelling is as frequent as Bern, or more so than Chur; together they are the first.
        words = [spellings[0], *spellings, "Bern", "Bern", "Bern", "Chur", "Chur"]
        df = table(spark, words, [9] * 4 + [5] * 3 + [1] * 2, collation)
        model = SparkBoostRegressor(featuresCols=["word"], maxCategories=2, **MEMORISE).fit(df)
        assert model.booster.categories == {"word": ["Bern", "Zürich"]}
        probe = table(spark, [*spellings, unseen, "Bern", "Aarau", "Zzz", None])
        assert predictions(model, probe) == pytest.approx([9, 9, 9, 9, 5, 1, 1, 1])


def test_the_collation_of_the_column_to_score_counts_too(spark, caplog):
    for collation, spellings, _ in COLLATED:
        probe = table(spark, [*spellings, "Bern"], collation=collation)
        assert predictions(knowing("Zürich", "Bern"), probe) == [2, 2, 2, 1]
        assert not caplog.text
    for collation, spellings, _ in COLLATED[:1]:
        probe = table(spark, spellings[:2], collation=collation)
        assert predictions(knowing(*spellings[:2]), probe) == [2, 1]
        assert "the model tells apart categories that are equal" in caplog.text


def test_a_collation_that_cannot_be_matched_is_refused(spark):
    model = knowing("a", collations={0: "UNICODE_CI"})
    message = "UTF8_LCASE, and had UNICODE_CI" if COLLATED else "UNICODE_CI in training, which this"
    with pytest.raises(InputError, match=message):
        model.transform(table(spark, ["a"], collation="UTF8_LCASE" if COLLATED else None))


def test_the_padding_of_a_char_does_not_count_and_the_spaces_of_a_varchar_do(spark):
    spark.sql(
        "create table padded (id int, word char(5), free varchar(5), label int) using parquet"
    )
    try:
        spark.sql("insert into padded values (0, 'ab', 'x', 1), (1, 'abc', 'x ', 9)")
        df = spark.table("padded")
        assert predictions(knowing("ab"), df) == [2, 1]
        word, free = (
            SparkBoostRegressor(featuresCols=[name], **MEMORISE).fit(df).booster
            for name in ("word", "free")
        )
    finally:
        spark.sql("drop table padded")
    assert word.encode([["ab"], ["abc "]]).tolist() == free.encode([["x"], ["x "]]).tolist()
    assert free.encode([["x"], ["x "]]).tolist() == [[0], [1]]


def test_equal_query_ids_are_one_query(spark):
    evaluator = SparkBoostRankingEvaluator(groupCol="word", predictionCol="id", metricName="map")
    for collation, spellings, _ in COLLATED:
        df = table(spark, [*spellings, "Bern"], [1, 0, 0, 1], collation)
        assert evaluator.evaluate(df) == pytest.approx((1 / 3 + 1) / 2)
    ranker = SparkBoostRanker(featuresCols=["id"], groupCol="word", maxIter=1, minChildWeight=0)
    for collation, spellings, _ in COLLATED[:1]:
        mixed = ranker.fit(table(spark, spellings, [2, 0, 1], collation)).booster.ensemble
        plain = ranker.fit(table(spark, [min(spellings)] * 3, [2, 0, 1])).booster.ensemble
        assert len(plain.trees[0].nodes) > 1
        assert_same_trees(mixed, plain)


def test_bytes_that_are_not_utf8_are_refused_in_training_and_scoring(spark):
    rows = [("Zürich".encode(), 1.0), ("Zürich".encode("latin-1"), 2.0), (None, 3.0)]
    df = spark.createDataFrame(rows, "word binary, label double").coalesce(1)
    df = df.withColumn("word", F.col("word").cast("string"))
    message = r"Column 'word' has bytes that are not UTF-8, such as b'Z\\xfcrich'"
    with pytest.raises(InputError, match=f"^{message}"):
        SparkBoostRegressor(featuresCols=["word"]).fit(df)
    for collation, _, _ in COLLATED[2:]:
        with pytest.raises(InputError, match=message):
            SparkBoostRegressor(featuresCols=["word"]).fit(
                df.withColumn("word", F.collate("word", collation))
            )
    model = knowing("Zürich").booster.ensemble
    scorer = Scorer(model, model.encoder, ("margin",))
    with pytest.raises(InputError, match=message):  # as a job, it would be tried four times
        list(scorer.on_arrow([(pa.array([{"f0": word} for word, _ in rows]),)]))
    mended = df.withColumn("word", F.decode(F.col("word").cast("binary"), "ISO-8859-1"))
    assert [row.prediction for row in knowing("Zürich").transform(mended).collect()] == [1, 2, 1]


@pytest.fixture
def session(spark):
    """With Spark's default for columnar input. Over Connect, it is not the active one."""
    yield (own := spark.newSession())
    if is_remote():  # or at exit it would wait for a server that is gone
        own.stop()


@pytest.mark.parametrize("unused", UNUSED)
def test_parquet_is_scored_whatever_type_an_unused_column_has(spark, session, tmp_path, unused):
    table(spark, ["a", "B"]).withColumn("unused", F.expr(unused)).write.parquet(f"{tmp_path}/t")
    model = SparkBoostRegressionModel(Booster(regression(FeatureSchema(1, ("id",)), stump(0))))
    df = session.read.parquet(f"{tmp_path}/t")
    for rows in (df, df.fillna(0)):  # the optimiser knows that the second has no null
        assert [row.prediction for row in model.transform(rows).collect()] == [1, 2]
    shares = [sum(row.contributions) for row in model.explain(df).collect()]
    assert shares == pytest.approx([1, 2])
    model.registerFunction("scored", session)
    assert [row[-1] for row in df.selectExpr("*", "scored(id)").collect()] == [1, 2]


@pytest.mark.parametrize("collation", ["UTF8_LCASE" if COLLATED else None])
def test_parquet_with_a_collated_feature_is_scored_and_evaluated(
    spark, session, tmp_path, collation
):
    table(spark, ["a", "A", "b", "B"], [1, 1, 3, 3], collation).write.parquet(f"{tmp_path}/t")
    df = session.read.parquet(f"{tmp_path}/t").withColumn("shop", F.lit(7))
    stage = SparkBoostRegressor(featuresCols=["word"], **MEMORISE)
    for model in (stage.fit(df), SparkBoostPerKey(estimator=stage, keyCols=["shop"]).fit(df)):
        assert [row.prediction for row in sorted(model.transform(df).collect())] == [1, 1, 3, 3]
        assert model.evaluate(df, ["rmse"])["rmse"] == 0
