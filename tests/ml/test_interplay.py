"""Stages in the hands of other code: pickle, broadcasts, `OneVsRest`, and very wide tables."""

import copy
import pickle
from unittest import mock

import numpy as np
import pytest
from py4j.java_gateway import JavaMember
from pyspark.ml.classification import OneVsRest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from sparkboost import (
    Booster,
    InputError,
    SparkBoostClassificationModel,
    SparkBoostClassifier,
    SparkBoostPerKey,
    SparkBoostRanker,
    SparkBoostRankingEvaluator,
    SparkBoostRegressionModel,
    SparkBoostRegressor,
)
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.losses.objectives import PseudoHuber
from tests.support.frames import column_values, vector_frame
from tests.support.handmade import random_ensemble, random_rows, regression, stump


def classifier(outputs=1):
    binary = {"objective": "binary:logistic", "link": "logit"}
    ensemble = random_ensemble(**binary) if outputs == 1 else random_ensemble(outputs=outputs)
    return SparkBoostClassificationModel(Booster(ensemble))


@pytest.mark.parametrize(
    "make",
    [
        lambda: SparkBoostClassifier(featuresCols=(name for name in "ab"), maxDepth=2),
        lambda: SparkBoostRegressor(objective=PseudoHuber(2.0)).setProgressListener(lambda _: None),
        lambda: SparkBoostRanker(groupCol="query"),
        lambda: SparkBoostRankingEvaluator(groupCol="query"),
        lambda: classifier().setThresholds([0.9, 0.1]),
    ],
)
def test_a_pickled_stage_keeps_its_parameters_and_their_checks(make):
    stage = make()
    restored = pickle.loads(pickle.dumps(stage))
    assert (restored.uid, restored.explainParams()) == (stage.uid, stage.explainParams())
    name = "groupCol" if restored.hasParam("groupCol") else "labelCol"
    with pytest.raises(ValueError, match=f"{name} is 3, but must be a column name"):
        restored.set(restored.getParam(name), 3)


def test_copies_keep_the_listener_and_pickles_keep_the_initial_model():
    heard = []
    estimator = SparkBoostClassifier().setInitialModel(classifier())
    estimator.setProgressListener(lambda progress: heard.append(progress))
    for number, twin in enumerate([estimator.copy(), copy.deepcopy(estimator)]):
        twin._listener(number)
    assert heard == [0, 1]
    restored = pickle.loads(pickle.dumps(estimator))
    assert restored._listener is None
    assert restored.getInitialModel().toDebugString == classifier().toDebugString


@pytest.mark.classic_only
def test_a_broadcast_model_predicts_on_the_executors(spark):
    model = SparkBoostRegressionModel(Booster(regression(FeatureSchema(1), stump(0))))
    shared = spark.sparkContext.broadcast(model)
    rows = spark.sparkContext.parallelize([Vectors.dense(0), Vectors.dense(1)], 1)
    assert rows.map(lambda row: shared.value.predict(row)).collect() == [1, 2]
    shared.destroy()


@pytest.mark.parametrize(
    ("thresholds", "metric"), [([0.95, 0.05], "error"), ([1, 0], "error"), ([9, 1, 0.1], "merror")]
)
def test_evaluate_counts_the_errors_of_transform(spark, thresholds, metric):
    x, classes = random_rows(60), len(thresholds)
    model = classifier(1 if classes == 2 else classes).setWeightCol("weight")
    labels, weights = np.array([model.predict(row) for row in x]), np.arange(60.0)
    df = vector_frame(spark, x, labels, 1, weight=weights)
    model.setThresholds(thresholds)
    wrong = np.average(column_values(model.transform(df), "prediction") != labels, weights=weights)
    assert wrong > 0
    assert model.evaluate(df, metric)[metric] == pytest.approx(wrong)
    with pytest.raises(InputError, match="Give one for each"):
        model.setThresholds([1] * 4).evaluate(df)


@pytest.mark.parametrize(
    "setting", [{"featuresCols": ["id"]}, {"weightCol": "id"}, {"baseMarginCol": "id"}]
)
def test_one_vs_rest_is_named_when_it_drops_a_column(spark, setting):
    df = spark.range(1, numPartitions=1).withColumns({"label": F.lit(0), "features": F.array("id")})
    with pytest.raises(InputError, match=f"{next(iter(setting))} cannot work inside OneVsRest"):
        OneVsRest(classifier=SparkBoostClassifier(**setting)).fit(df)


@pytest.mark.classic_only
def test_planning_to_score_takes_no_call_to_the_jvm_for_each_column(spark):
    calls = []
    for width in (2, 200):
        names = (*(f"x{index}" for index in range(1, width)), "${odd}")
        df = spark.range(1).selectExpr(*(f"id AS x{index}" for index in range(width)))
        df = df.withColumn("${odd}", F.lit(1))
        booster = Booster(regression(FeatureSchema(width, names), stump(width - 1)))
        with mock.patch.object(
            JavaMember, "__call__", autospec=True, side_effect=JavaMember.__call__
        ) as call:
            scored = SparkBoostRegressionModel(booster).transform(df)
        calls.append(call.call_count)
    assert calls[1] < calls[0] + 100
    assert scored.select("prediction").first()[0] == 2


def test_a_condition_on_many_columns_does_not_swamp_the_optimiser(spark, tmp_path):
    """Spark would list the condition under every mix of their names and ours."""
    names = [f"x{at}" for at in range(40)]
    columns = [f"IF(id = {at}, NULL, id) AS x{at}" for at in range(40)]
    table = spark.range(0, 100, 1, 1).selectExpr(*columns, "id % 2 AS k", "5 AS label")
    table.write.parquet(f"{tmp_path}/rows")
    df = spark.read.parquet(f"{tmp_path}/rows").dropna()
    stage = SparkBoostRegressor(featuresCols=names, maxIter=1)
    for model in (stage.fit(df), SparkBoostPerKey(estimator=stage, keyCols=["k"]).fit(df)):
        assert model.transform(df).where("prediction = 5").count() == 60
        assert model.evaluate(df, ["rmse"])["rmse"] == 0
