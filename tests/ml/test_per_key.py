"""A model for each key is the model of that key's rows, and no row or key is lost."""

import shutil
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import functions as F
from scipy.special import softmax
from sklearn.metrics import log_loss

from sparkboost import (
    InputError,
    SparkBoostClassifier,
    SparkBoostEvaluator,
    SparkBoostPerKey,
    SparkBoostPerKeyModel,
    SparkBoostRanker,
    SparkBoostRegressor,
)
from sparkboost.core.model.formats import native
from tests.ml.own_loss import FailsAbove
from tests.support import faults
from tests.support.people import FEATURES, people

# A null, and texts that a careless joining of the parts would take for it or for each other.
KEYS = [("a", 1), ("a", None), (None, 1), ("-", 1), ("", 1), ("bad", 0)]
TABLE = people(1200)
TABLE[["shop", "lane"]] = pd.DataFrame([KEYS[at % 6] for at in TABLE["id"]], dtype=object)
TABLE["user"] = 2**62 + TABLE["id"] % 71
TABLE.loc[TABLE["shop"] == "-", "grade"] %= 2  # this key lacks a class
TABLE.loc[5, "grade"] = -1
CLASSIFIER = SparkBoostClassifier(
    featuresCols=[*FEATURES, "user"],
    categoricalCols=["user"],
    labelCol="grade",
    maxIter=3,
    subsamplingRate=0.8,
)


def rows_of(key):
    return TABLE[TABLE["id"] % 6 == KEYS.index(key)]


def per_key(estimator=CLASSIFIER, **params):
    return SparkBoostPerKey(**{"estimator": estimator, "keyCols": ["shop", "lane"]} | params)


@pytest.fixture(scope="module")
def df(spark):
    frame = spark.createDataFrame(TABLE.astype({"lane": "Int64"})).coalesce(2).cache()
    yield frame
    frame.unpersist()


@pytest.fixture(scope="module")
def fitted(df):
    with faults.logged() as log:
        model = per_key().fit(df)
    yield model, log
    model.unpersist()


@pytest.fixture(scope="module")
def expected():
    """Each row's probabilities of three classes, and NaN for the key that fails."""
    probabilities = np.full((len(TABLE), 3), np.nan)
    for key in KEYS[:-1]:
        own = CLASSIFIER.fitPandas(rows_of(key)).predict(rows_of(key))
        own = own if own.ndim == 2 else np.column_stack([1 - own, own, 0 * own])
        probabilities[rows_of(key)["id"]] = own
    return probabilities


def probabilities_of(scored):
    found = dict(scored.select("id", "probability").collect())
    return np.array([[np.nan] * 3 if found[at] is None else found[at] for at in sorted(found)])


@pytest.mark.parametrize("key", KEYS[1:4], ids=str)
def test_a_keys_model_is_that_of_fit_pandas_on_its_rows(fitted, key):
    found = fitted[0].booster(key).ensemble
    alone = replace(CLASSIFIER.fitPandas(rows_of(key)).ensemble, profile=None)  # a key keeps none
    assert native.dumps(found) == native.dumps(alone)


def test_a_key_that_fails_is_named_and_ends_no_other(fitted):
    model, log = fitted
    summary = {(row.shop, row.lane): row for row in model.summary.collect()}
    assert {key: (row.rows, row.trees) for key, row in summary.items()} == {
        key: (200, {"bad": None, "-": 3}.get(key[0], 9)) for key in KEYS
    }
    assert summary["a", 1].metrics.keys() == {"train-mlogloss"}
    assert "'grade' has 1 wrong labels, such as -1" in summary["bad", 0].error
    assert any("1 of 6 keys" in line and "{'shop': 'bad', 'lane': 0}" in line for line in log)
    with pytest.raises(InputError, match=r"has no model\. Column 'grade'"):
        model.booster(("bad", 0))
    with pytest.raises(InputError, match="Training had no key"):
        model.booster(("a", 2))


def test_every_row_is_kept_as_it_was_and_scored_by_its_own_key(df, fitted, expected):
    new = F.when(F.col("id") == 0, 9).otherwise(F.col("lane")).cast("int")
    rows = df.withColumn("lane", new).withMetadata("age", {"unit": "years"})
    rows = VectorAssembler(inputCols=["age"], outputCol="key").transform(rows)
    scored = fitted[0].transform(rows, {fitted[0].stage.leafCol: "leaves"}).cache()
    np.testing.assert_array_equal(probabilities_of(scored), [[np.nan] * 3, *expected[1:]])
    assert sorted(scored.select(*rows.columns).collect()) == sorted(rows.collect())
    assert scored.schema["age"].metadata == {"unit": "years"}
    assert scored.where("prediction IS NULL AND leaves IS NULL").count() == 201
    scored.unpersist()


def test_a_later_filter_does_not_take_the_models_away(df, fitted, expected):
    found = probabilities_of(fitted[0].transform(df).where("id < 5"))
    np.testing.assert_array_equal(found, expected[:5])


def test_evaluate_is_over_all_keys_and_counts_what_it_omits(df, fitted, expected):
    known = TABLE["shop"] != "bad"
    loss = log_loss(TABLE["grade"][known], expected[known])
    found = fitted[0].evaluate(df, ["mlogloss"])
    assert found == {"mlogloss": pytest.approx(loss), "rows_without_model": 200}


def test_it_is_saved_in_a_pipeline_and_over_itself_and_a_lost_part_shows(
    df, fitted, expected, tmp_path
):
    PipelineModel([fitted[0]]).save(str(tmp_path / "pipeline"))
    (folder,) = (tmp_path / "pipeline" / "stages").iterdir()
    pipeline = PipelineModel.load(str(tmp_path / "pipeline"))
    pipeline.write().overwrite().save(str(tmp_path / "pipeline"))
    (loaded,) = pipeline.stages
    loaded.unpersist()
    np.testing.assert_array_equal(probabilities_of(loaded.transform(df)), expected)
    part = max((folder / "models").glob("part-*"), key=lambda file: file.stat().st_size)
    pq.write_table(pq.read_table(part).slice(1), part)
    part.with_name(f".{part.name}.crc").unlink(missing_ok=True)
    with pytest.raises(InputError, match=r"damaged: its table has \d of 6 keys"):
        SparkBoostPerKeyModel.load(str(folder))
    shutil.rmtree(folder / "models")
    with pytest.raises(InputError, match="its table of models is gone"):
        SparkBoostPerKeyModel.load(str(folder))


def test_the_estimator_is_saved_and_a_tuners_settings_reach_the_inner_one(spark, tmp_path):
    Pipeline(stages=[per_key(maxKeyMemoryInMB=7)]).save(str(tmp_path / "pipeline"))
    (loaded,) = Pipeline.load(str(tmp_path / "pipeline")).getStages()
    assert (loaded.getKeyCols(), loaded.getMaxKeyMemoryInMB()) == (["shop", "lane"], 7)
    inner = loaded.getEstimator()
    assert loaded.copy({inner.maxDepth: 2}).getEstimator().getMaxDepth() == 2
    assert (inner.getMaxDepth(), inner.getLabelCol()) == (6, "grade")


@pytest.mark.parametrize("label", ["id % 7", "string(if(k = 'b', id % 2, id % 3))"])
def test_a_key_too_large_for_a_task_gets_the_model_that_a_task_would_give(spark, label):
    rows = spark.range(120_100, numPartitions=2).selectExpr(
        "id", "if(id < 100, 'small', if(id < 60100, 'b', NULL)) AS k", "double(id % 21) AS x"
    )
    rows = rows.selectExpr("*", f"{label} AS label")
    kind = SparkBoostClassifier if "string" in label else SparkBoostRegressor
    inner = kind(featuresCols=["x", "id"], maxIter=2, maxDepth=3)
    with faults.logged() as log:
        tight, roomy = (
            per_key(inner, keyCols=["k"], maxKeyMemoryInMB=m).fit(rows) for m in (1, 99)
        )
    assert sum("Training on 60,000 rows" in line for line in log) == 2
    for key in ("small", "b", None):
        assert native.dumps(tight.booster(key).ensemble) == native.dumps(
            roomy.booster(key).ensemble
        )
    assert {tuple(row) for row in tight.summary.select("rows", "error").collect()} == {
        (100, None),
        (60_000, None),
    }
    assert tight.rows_without_model(rows) == 0
    tight.unpersist()
    roomy.unpersist()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raises", "ZeroDivisionError"), ("negative", "the hessian -1"), ("nan", "not finite")],
)
@pytest.mark.classic_only
def test_a_fault_in_the_users_objective_for_one_key_ends_the_fit(spark, fault, message):
    rows = spark.range(40, numPartitions=1).selectExpr("id % 2 k", "id x", "id % 2 * 50 + id label")
    inner = SparkBoostRegressor(featuresCols=["x"], maxIter=1, objective=FailsAbove(45, fault))
    before = faults.cached_rdds(spark.sparkContext)
    with pytest.raises(Exception, match=message):
        per_key(inner, keyCols=["k"]).fit(rows)
    assert faults.cached_rdds(spark.sparkContext) == before


@pytest.mark.parametrize("change", [None, "other labels", "no rows"])
@pytest.mark.classic_only
def test_models_that_are_trained_again_are_those_of_the_fit_or_an_error(spark, tmp_path, change):
    (source := tmp_path / "offset").write_text("0")

    def read(batches):
        text = source.read_text()
        for batch in batches if text != "no rows" else ():
            yield pa.record_batch(
                [*batch.columns[:2], batch["k" if text == "0" else "x"]], batch.schema.names
            )

    rows = spark.range(40, numPartitions=1).selectExpr("id % 4 AS k", "id AS x", "id AS label")
    inner = SparkBoostRegressor(featuresCols=["x"], maxIter=1)
    models = per_key(inner, keyCols=["k"]).fit(rows.mapInArrow(read, rows.schema))
    models.unpersist()
    faults.drop_shuffles(spark.sparkContext)
    source.write_text(change or "0")
    with pytest.raises(Exception, match="input has changed") if change else nullcontext():
        assert models.booster(3).predict({"x": 1}) == [3]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: per_key(keyCols="shop"), "keyCols is 'shop', but must be a list"),
        (lambda: per_key(Pipeline()), "estimator is a Pipeline, but must be a SparkBoost"),
        (lambda: per_key(keyCols=["store"]), "keyCols names the column 'store'"),
        (lambda: per_key(keyCols=["list"]), r"\(keyCols\) has the type array"),
        (lambda: per_key(CLASSIFIER.copy().setCheckpointPath("x")), "cannot work in SparkBoostPer"),
        (lambda: per_key(CLASSIFIER.copy().setProgressListener(print)), "listener cannot work"),
        (lambda: per_key(CLASSIFIER.copy().setLabelCol("amount")), "None of the 6 keys"),
    ],
)
@pytest.mark.classic_only
def test_what_cannot_work_is_refused_and_leaves_nothing(spark, df, make, message):
    df.count()
    before = faults.cached_rdds(spark.sparkContext)
    with pytest.raises(InputError, match=message):
        make().fit(df.withColumn("list", F.array("age")))
    assert faults.cached_rdds(spark.sparkContext) <= before


def test_a_key_of_another_type_is_refused(df, fitted):
    with pytest.raises(InputError, match="must hold whole numbers, as in training"):
        fitted[0].transform(df.withColumn("lane", F.col("lane").cast("string")))


def test_a_key_that_lacks_a_class_has_contributions_for_all_that_give_its_probabilities(df, fitted):
    scored = fitted[0].transform(df.where("shop = '-'"), {fitted[0].stage.contribCol: "shap"})
    shap, probabilities = map(
        np.array, zip(*scored.select("shap", "probability").collect(), strict=True)
    )
    margins = shap.reshape(200, 3, -1).sum(axis=2)
    np.testing.assert_allclose(softmax(margins[:, :2], axis=1), probabilities[:, :2], rtol=1e-5)


@pytest.mark.classic_only
def test_models_stay_when_their_source_grows_and_return_when_their_executor_is_lost(
    spark, tmp_path
):
    def write(label):
        rows = spark.range(10).selectExpr("double('nan') AS k", "id AS x", f"{label} AS label")
        rows.coalesce(1).write.mode("append").parquet(str(tmp_path / "rows"))

    write(5)
    before = faults.cached_rdds(spark.sparkContext)
    inner = SparkBoostRegressor(featuresCols=["x"], maxIter=1)
    models = per_key(inner, keyCols=["k"]).fit(spark.read.parquet(str(tmp_path / "rows")))
    write(1000)
    (held,) = faults.cached_rdds(spark.sparkContext) - before
    for partition in range(8):
        faults.drop_partition(spark.sparkContext, held, partition)
    assert models.booster(np.nan).predict({"x": 1}) == [5]
    models.unpersist()


def test_equal_query_ids_of_two_keys_are_two_queries(spark):
    table = pd.DataFrame({"k": [0] * 4 + [1] * 4, "q": 0, "x": [0, 1] * 4})
    rows = spark.createDataFrame(table.assign(label=table.x + 2 * table.k))
    inner = SparkBoostRanker(featuresCols=["x"], groupCol="q", maxIter=1, minChildWeight=0)
    models = per_key(inner, keyCols=["k"]).fit(rows)
    assert models.evaluate(rows, ["ndcg"])["ndcg"] == 1
    models.unpersist()


def test_an_evaluator_skips_the_rows_without_a_model_only_if_told_to(df, fitted, expected):
    evaluator = SparkBoostEvaluator(metricName="mlogloss", labelCol="grade")
    scored, known = fitted[0].transform(df.where("id != 5")).cache(), TABLE["shop"] != "bad"
    with pytest.raises(InputError, match=r"199 null or NaN predictions.*handleInvalid='skip'"):
        evaluator.evaluate(scored)
    loss = log_loss(TABLE["grade"][known], expected[known])
    assert evaluator.setHandleInvalid("skip").evaluate(scored) == pytest.approx(loss)
    scored.unpersist()
