"""The estimators and models among MLlib's pipelines, tuners and evaluators."""

import json
import logging
import subprocess
import sys
import uuid

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.classification import OneVsRest
from pyspark.ml.evaluation import (
    BinaryClassificationEvaluator,
    MulticlassClassificationEvaluator,
    RegressionEvaluator,
)
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import (
    CrossValidator,
    ParamGridBuilder,
    TrainValidationSplit,
    TrainValidationSplitModel,
)
from pyspark.sql import functions as F
from scipy.special import expit
from sklearn import metrics

from sparkboost import (
    InputError,
    SparkBoostClassificationModel,
    SparkBoostClassifier,
    SparkBoostRanker,
    SparkBoostRankingEvaluator,
    SparkBoostRankingModel,
    SparkBoostRegressionModel,
    SparkBoostRegressor,
)
from sparkboost.cluster import plan as planning
from sparkboost.cluster.blocks import BlockTable
from tests.ml.own_loss import OwnLogistic, ScaledSquares, Within
from tests.support.fitting import assert_same_trees, fit, labels_for, make_table, margins_of
from tests.support.frames import column_values, names_of, plain_frame, vector_frame

X, SIGNAL = make_table(900)
BINARY, CLASSES = labels_for("binary", SIGNAL), labels_for("multiclass", SIGNAL)
HELD, WEIGHTS, QUERIES = np.arange(900) % 3 == 0, np.abs(X[:, 5]) + 0.1, np.arange(900) // 30


@pytest.fixture(scope="module")
def df(spark):
    columns = {
        "signal": SIGNAL,
        "classes": CLASSES,
        "held": HELD,
        "weight": WEIGHTS,
        "group": QUERIES,
    }
    table = vector_frame(spark, X, BINARY, **columns).cache()
    yield table
    table.unpersist()


def test_a_binary_models_outputs_are_those_that_mllib_expects(df):
    model = SparkBoostClassifier(maxIter=5).fit(df)
    scored, margins = model.transform(df), margins_of(model.booster.ensemble, X)[:, 0]
    assert scored.columns == [*df.columns, "rawPrediction", "probability", "prediction"]
    np.testing.assert_array_equal(column_values(scored, "rawPrediction").T, [-margins, margins])
    np.testing.assert_allclose(column_values(scored, "probability").T, expit([-margins, margins]))
    np.testing.assert_array_equal(column_values(scored, "prediction"), margins > 0)
    auc = metrics.roc_auc_score(BINARY, margins)
    assert BinaryClassificationEvaluator(numBins=0).evaluate(scored) == pytest.approx(auc)
    assert model.evaluate(df)["auc"] == pytest.approx(auc, abs=1e-4)
    row = scored.first()
    assert model.predict(row.features) == row.prediction
    assert model.predictProbability(row.features) == row.probability
    assert (model.numFeatures, model.numClasses, model.getNumTrees) == (6, 2, 5)
    assert df.is_cached


def test_thresholds_and_output_names_can_change_after_the_fit(df):
    model = SparkBoostClassifier(maxIter=3, labelCol="classes").fit(df)
    probabilities = column_values(model.transform(df), "probability")
    loss = MulticlassClassificationEvaluator(labelCol="classes", metricName="logLoss")
    assert loss.evaluate(model.transform(df)) == pytest.approx(model.evaluate(df)["mlogloss"])
    model.setThresholds([1, 4, 2]).setPredictionCol("a.b").setRawPredictionCol("")
    scored = model.setProbabilityCol("p").transform(df)
    assert scored.columns == [*df.columns, "p", "a.b"]
    expected = (probabilities / [1, 4, 2]).argmax(axis=1)
    np.testing.assert_array_equal(column_values(scored, "`a.b`"), expected)
    with pytest.raises(InputError, match="there are 3 classes"):
        model.setThresholds([1, 2]).transform(df)


def test_offsets_replace_the_base_score_in_scoring_too(df):
    table = df.withColumn("offsets", F.array("signal", F.lit(1.0), -F.col("signal")))
    model = SparkBoostClassifier(maxIter=2, labelCol="classes", baseMarginCol="offsets").fit(table)
    without = model.transform(table.withColumn("offsets", F.array_repeat(F.lit(0), 3)))
    shift = column_values(model.transform(table), "rawPrediction") - column_values(
        without, "rawPrediction"
    )
    np.testing.assert_allclose(shift.T, [SIGNAL, np.ones(900), -SIGNAL], atol=1e-12)
    with pytest.raises(InputError, match="has 1 offsets a row, but multi:softprob needs 3"):
        SparkBoostClassifier(labelCol="classes", baseMarginCol="signal").fit(df)


def test_one_vs_rest_can_use_the_classifier(df):
    combined = OneVsRest(classifier=SparkBoostClassifier(maxIter=10), labelCol="classes").fit(df)
    assert np.mean(column_values(combined.transform(df), "prediction") == CLASSES) > 0.85


LOAD_ELSEWHERE = """
import json, sys
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.tuning import CrossValidatorModel
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
df, tuned = spark.read.parquet("rows"), CrossValidatorModel.load("tuned")
models = [Pipeline.load("unfitted").fit(df), PipelineModel.load("fitted"), tuned]
scored = [dict(model.transform(df).select("id", "prediction").collect()) for model in models]
params = [models[1].stages[-1].explainParams(), tuned.bestModel.stages[-1].getMaxDepth()]
print(json.dumps([[[rows[key] for key in sorted(rows)] for rows in scored], params]))
"""


@pytest.mark.newest_spark_only
@pytest.mark.classic_only
def test_pipelines_and_a_parallel_cross_validation_load_in_a_new_process(spark, tmp_path):
    table = plain_frame(spark, X, SIGNAL)
    booster = SparkBoostRegressor(maxIter=4, maxDepth=2, monotoneConstraints={"x4": -1}, missing=7)
    pipeline = Pipeline(
        stages=[VectorAssembler(inputCols=names_of(X), outputCol="features"), booster]
    )
    fitted = pipeline.fit(table)
    grid = (
        ParamGridBuilder()
        .addGrid(booster.maxDepth, [1, 4])
        .baseOn((booster.execution, "distributed"))
    )
    tuning = {"estimatorParamMaps": grid.build(), "evaluator": RegressionEvaluator(), "numFolds": 2}
    tuned = CrossValidator(estimator=pipeline, parallelism=2, seed=0, **tuning).fit(table)
    for name, stage in {"unfitted": pipeline, "fitted": fitted, "tuned": tuned}.items():
        stage.save(str(tmp_path / name))
    table.write.parquet(str(tmp_path / "rows"))

    command = [sys.executable, "-c", LOAD_ELSEWHERE]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    scored, params = json.loads(output.splitlines()[-1])
    expected = [
        column_values(model.transform(table), "prediction") for model in (fitted, fitted, tuned)
    ]
    np.testing.assert_array_equal(scored, expected)
    assert params == [fitted.stages[-1].explainParams(), 4]


def test_a_ranker_is_tuned_by_its_evaluator_and_saved(df, tmp_path):
    ranker = SparkBoostRanker(labelCol="classes", maxDepth=3)
    evaluator = SparkBoostRankingEvaluator(labelCol="classes", metricName="ndcg@5")
    grid = ParamGridBuilder().addGrid(ranker.maxIter, [1, 20]).build()
    split = TrainValidationSplit(
        estimator=ranker, estimatorParamMaps=grid, evaluator=evaluator, seed=0
    )
    split.fit(df).save(str(tmp_path / "tuned"))
    loaded = TrainValidationSplitModel.load(str(tmp_path / "tuned"))
    assert isinstance(loaded.bestModel, SparkBoostRankingModel)
    assert loaded.bestModel.getNumTrees == 20
    scored = loaded.transform(df)
    scores = column_values(scored, "prediction").reshape(30, 30)
    expected = metrics.ndcg_score(2 ** CLASSES.reshape(30, 30) - 1, scores, k=5)
    assert loaded.getEvaluator().evaluate(scored) == pytest.approx(expected)
    assert loaded.bestModel.evaluate(df, "ndcg@5") == pytest.approx({"ndcg@5": expected})


def test_early_stopping_keeps_the_best_round_through_saving(df, tmp_path, monkeypatch):
    monkeypatch.delattr(BlockTable, "collect")  # no row, validation or other, may reach the driver
    model = SparkBoostClassifier(
        validationIndicatorCol="held",
        weightCol="weight",
        evalMetric=["auc", "logloss"],
        earlyStoppingRounds=2,
        maxDepth=3,
        stepSize=1,
        execution="distributed",
    ).fit(df)
    history, best = model.summary.history, model.bestIteration
    assert best == history["validation-logloss"].idxmin() == len(history) - 3
    assert model.getNumTrees == best + 1
    probabilities = column_values(model.transform(df), "probability")[:, 1]
    for prefix, rows in (("validation", HELD), ("train", ~HELD)):
        for name, oracle in (("logloss", metrics.log_loss), ("auc", metrics.roc_auc_score)):
            expected = oracle(BINARY[rows], probabilities[rows], sample_weight=WEIGHTS[rows])
            assert history[f"{prefix}-{name}"][best] == pytest.approx(expected, abs=1e-6)

    model.save(str(tmp_path / "model"))
    loaded = SparkBoostClassificationModel.load(str(tmp_path / "model"))
    assert (loaded.bestIteration, loaded.uid) == (best, model.uid)
    assert loaded.summary.history.equals(history)
    assert loaded.summary.seconds.keys() == {"read", "sketch", "bin", "grow", "profile"}
    np.testing.assert_array_equal(
        column_values(loaded.transform(df), "probability")[:, 1], probabilities
    )


@pytest.mark.parametrize(
    "params",
    [{}, {"validationIndicatorCol": "held"}, {"labelCol": "classes"}, {"treeMethod": "exact"}],
    ids=str,
)
@pytest.mark.classic_only
def test_a_round_costs_a_job_for_each_level_with_validation_and_for_all_classes(spark, df, params):
    context, group, jobs, descriptions = spark.sparkContext, uuid.uuid4().hex, [], []

    def count(progress):
        context._jsc.sc().listenerBus().waitUntilEmpty()
        jobs.append(len(context.statusTracker().getJobIdsForGroup(group)))
        descriptions.append(context.getLocalProperty("spark.job.description"))

    estimator = SparkBoostClassifier(
        maxIter=4, maxDepth=3, stepSize=0.01, execution="distributed", **params
    )
    context.setJobGroup(group, "the caller's")
    try:
        estimator.setProgressListener(count).fit(df)
        assert context.getLocalProperty("spark.job.description") == "the caller's"
    finally:
        context._jsc.clearJobGroup()
    assert np.diff(jobs).tolist() == [3, 3, 3]
    assert descriptions[1].startswith("sparkboost: round 2 of 4, train-")


@pytest.mark.parametrize(
    ("cap", "plan"), [(10**6, "single, in the driver"), (10**4, "distributed over 2")]
)
@pytest.mark.classic_only
def test_auto_trains_small_data_in_one_place_and_says_so(df, cap, plan, monkeypatch, caplog):
    monkeypatch.setattr(planning, "SINGLE_PLACE_BYTES", cap)
    with caplog.at_level(logging.INFO, "sparkboost"):
        SparkBoostClassifier(maxIter=1).fit(df)
    assert plan in caplog.text


def test_ten_rounds_and_ten_more_equal_twenty_also_through_a_saved_estimator(df, tmp_path):
    table = df.withColumn("word", (F.col("id") % 5).cast("string"))
    shared = {"featuresCols": ["weight", "signal", "word"], "subsamplingRate": 0.7, "maxDepth": 2}
    objective = {"objective": "reg:tweedie", "tweedieVariancePower": 1.2}
    first = SparkBoostRegressor(maxIter=10, **shared, **objective).fit(table)
    second = SparkBoostRegressor(maxIter=10, execution="distributed", **shared).setInitialModel(
        first
    )
    second.save(str(tmp_path / "estimator"))
    continued = SparkBoostRegressor.load(str(tmp_path / "estimator")).fit(table)
    whole = SparkBoostRegressor(maxIter=20, **shared, **objective).fit(table)
    assert_same_trees(continued.booster.ensemble, whole.booster.ensemble)
    assert continued.summary.history.index.tolist() == list(range(10, 20))
    changed = second.copy().setMaxIter(1).setTweedieVariancePower(1.5).fit(table)
    assert changed.booster.ensemble.objective_parameters == {"tweedie_variance_power": 1.5}
    with pytest.raises(InputError, match="trees were fitted without offsets"):
        second.copy().setBaseMarginCol("weight").fit(table)
    with pytest.raises(InputError, match="but the initial model has 'reg:tweedie'"):
        second.setObjective("reg:squarederror").fit(table)
    with pytest.raises(InputError, match="is not a SparkBoostClassificationModel"):
        SparkBoostClassifier().setInitialModel(first)


def test_a_users_objective_and_metric_train_and_the_model_loads_without_them(df, tmp_path):
    estimator = SparkBoostRegressor(
        labelCol="signal",
        objective=ScaledSquares(4.0),
        evalMetric=Within(0.5),
        maxIter=2,
        execution="distributed",
    )
    estimator.save(str(tmp_path / "estimator"))
    model = SparkBoostRegressor.load(str(tmp_path / "estimator")).fit(df)
    expected = fit(X, SIGNAL, weights=np.full(900, 4.0), max_iter=2)
    assert_same_trees(model.booster.ensemble, expected)
    margins = margins_of(expected, X)[:, 0]
    assert model.summary.history["train-within"][1] == np.mean(np.abs(margins - SIGNAL) <= 0.5)

    model.setEvalMetric({"class": "gone:Metric"})._set(objective={"class": "gone:Loss"})
    model.save(str(tmp_path / "model"))
    loaded = SparkBoostRegressionModel.load(str(tmp_path / "model"))
    np.testing.assert_array_equal(column_values(loaded.transform(df), "prediction"), margins)


def test_a_users_objective_with_a_logit_link_classifies(df):
    own, built_in = (
        SparkBoostClassifier(maxIter=2, objective=o).fit(df) for o in (OwnLogistic(), None)
    )
    np.testing.assert_allclose(own.booster.predict(X), built_in.booster.predict(X), atol=1e-9)
    with pytest.raises(InputError, match="a classifier needs probabilities"):
        SparkBoostClassifier(objective=ScaledSquares()).fit(df)
    with pytest.raises(InputError, match=r"not a subclass of sparkboost\.Objective"):
        SparkBoostClassifier(objective={"class": "builtins:dict"}).fit(df)
