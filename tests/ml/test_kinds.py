"""Quantiles, targets, survival, calibration and words as labels, as stages on Spark."""

from unittest import mock

import numpy as np
import pytest
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.sql import functions as F
from sklearn import metrics

from sparkboost import InputError, SparkBoostEvaluator, SparkBoostPerKey
from sparkboost.cluster.blocks import BlockTable
from sparkboost.core.model.formats import native
from tests.support import faults
from tests.support.frames import column_values
from tests.support.kinds import FEATURES, KINDS, booster, estimator, table
from tests.support.prediction_quality import survival_loss

ROWS = table()


@pytest.fixture(scope="module")
def df(spark):
    frame = spark.createDataFrame(ROWS).coalesce(2).cache()
    yield frame
    frame.unpersist()


def model_of(kind, **changes):
    """What `fit` gives, without its jobs."""
    return estimator(kind, **changes)._model((booster(kind, **changes).ensemble, None))


def text_of(model):
    return native.dumps(model.booster.ensemble)


def outputs(model, df, *names):
    scored = model.transform(df).toPandas().sort_values("id")
    return [np.array([np.array(value) for value in scored[name]]) for name in names]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_outlasts_lost_shards_and_saving_and_is_the_model_of_one_process(
    df, scratch, kind, tmp_path
):
    stage = estimator(kind, featuresCols=["a", "b"], execution="distributed", numShards=3)
    with faults.before_step(faults.MID_TREE, lambda: faults.delete_scratch(scratch)):
        model = stage.fit(df)
    assert model.summary.rebuilds == 3
    model.save(str(tmp_path / "model"))
    loaded = type(model).load(str(tmp_path / "model"))
    assert text_of(loaded) == text_of(model_of(kind, featuresCols=("a", "b")))
    assert loaded.explainParams() == model.explainParams()


def test_over_any_session_strings_are_classes_and_are_calibrated(df):
    model = estimator("words", maxIter=1).fit(df.repartition(3))
    assert text_of(model) == text_of(model_of("words", maxIter=1))
    assert model.classes == ["=large", "Müdium", "small"]
    numbers, words, shares = outputs(model, df, "prediction", "predictedLabel", "probability")
    np.testing.assert_allclose(shares, model.booster.predict(ROWS))
    assert numbers.tolist() == shares.argmax(axis=1).tolist()
    assert words.tolist() == [model.classes[int(own)] for own in numbers]


def test_evaluate_and_the_evaluators_take_the_strings_and_the_calibrated_probabilities(df):
    model = model_of("words").setIndexedLabelCol("number")
    shares, scored = model.booster.predict(ROWS), model.transform(df)
    loss = metrics.log_loss(ROWS["size"], shares)
    wrong = np.mean(np.array(model.classes)[shares.argmax(axis=1)] != ROWS["size"])
    assert model.evaluate(df) == pytest.approx({"mlogloss": loss, "merror": wrong})
    ours = SparkBoostEvaluator(metricName="mlogloss", labelCol="size")
    assert ours.evaluate(scored) == pytest.approx(loss)
    theirs = MulticlassClassificationEvaluator(metricName="accuracy", labelCol="number")
    assert theirs.evaluate(scored) == pytest.approx(1 - wrong)
    assert "number" not in model.transform(df.drop("size")).columns
    with pytest.raises(InputError, match="has the label 'SMALL', and the model's classes are"):
        model.evaluate(df.where("size = 'small'").withColumn("size", F.upper("size")))


def test_spellings_that_a_collation_holds_equal_are_one_class(df):
    spelled = F.when(F.col("id") % 2 == 0, F.upper("size")).otherwise(F.col("size"))
    label = F.collate(spelled, "UTF8_LCASE") if hasattr(F, "collate") else F.upper("size")
    model = estimator("words", maxIter=1, labelCol="key").fit(df.withColumn("key", label))
    assert model.classes == ["=LARGE", "MÜDIUM", "SMALL"]


def test_threshold_decides_the_class_and_its_setter_unsets_thresholds(df):
    model = model_of("words", labelCol="dear").setThresholds([1, 9]).setThreshold(0.2)
    shares = model.booster.predict(ROWS)
    assert (shares > 0.2).mean() > (shares > 0.5).mean()
    assert column_values(model.transform(df), "prediction").tolist() == (shares > 0.2).tolist()
    assert model.evaluate(df, "error")["error"] == pytest.approx(
        ((shares > 0.2) != ROWS.dear).mean()
    )
    row = ROWS[FEATURES].iloc[np.argmax(shares > 0.2)].to_dict()
    assert [model.setThreshold(own).predict(row) for own in (0.2, 1)] == [1, 0]
    assert model.setThresholds([1, 9]).getThreshold() == 0.5


def test_quantiles_come_as_a_vector_with_the_middle_one_as_the_prediction(df):
    model, alphas = model_of("quantiles"), [0.5, 0.1, 0.9]
    expected = model.booster.predict(ROWS)
    quantiles, middle = outputs(model, df, "quantiles", "prediction")
    np.testing.assert_allclose(quantiles, expected)
    assert middle.tolist() == quantiles[:, 1].tolist()
    assert model.predict(ROWS[FEATURES].iloc[0].to_dict()) == middle[0]
    scores = model.evaluate(df)
    assert scores["coverage"] == pytest.approx(ROWS.price.between(*expected.T[::2]).mean())
    evaluator = SparkBoostEvaluator(metricName="quantile", labelCol="price", quantileAlpha=alphas)
    without_notes = model.transform(df).withMetadata("quantiles", {}).drop("prediction")
    assert evaluator.evaluate(without_notes) == pytest.approx(scores["quantile"])


def test_several_labels_come_as_vectors_with_scores_for_each(df):
    model, labels = model_of("labels"), ROWS[["dear", "rare"]].to_numpy(float)
    shares, chosen, raw = outputs(model, df, "probability", "prediction", "rawPrediction")
    np.testing.assert_allclose(shares, model.booster.predict(ROWS))
    np.testing.assert_allclose(raw, model.booster.predict(ROWS, margin=True))
    assert chosen.tolist() == (shares > 0.3).tolist()
    assert model.predict(ROWS[FEATURES].iloc[0].to_dict()).tolist() == chosen[0].tolist()
    scores = model.setLabelCols(["rare", "dear"]).evaluate(df)
    assert scores["error"] == pytest.approx(metrics.hamming_loss(labels, chosen))
    assert scores["logloss[rare]"] == pytest.approx(metrics.log_loss(ROWS.rare, shares[:, 1]))
    scored, evaluator = model.transform(df), SparkBoostEvaluator(metricName="logloss")
    for name, choice in {
        "": {"labelCols": ["rare", "dear"]},
        "[dear]": {"labelCol": "dear"},
    }.items():
        found = evaluator.copy().setParams(**choice).evaluate(scored)
        assert found == pytest.approx(scores[f"logloss{name}"])
    with pytest.raises(InputError, match="labelCol is 'failed', but these are predictions of"):
        evaluator.setLabelCol("failed").evaluate(scored)
    plain = df.withColumn("prediction", F.array("a", "a"))
    with pytest.raises(InputError, match="has 2 values a row, and this metric needs 1"):
        SparkBoostEvaluator(labelCol="dear").evaluate(plain)


def test_a_list_of_one_target_still_gives_a_vector(df):
    model = model_of("targets", labelCols=("price",))
    np.testing.assert_allclose(
        *outputs(model, df, "prediction"), model.booster.predict(ROWS)[:, None]
    )


def test_survival_is_measured_by_its_likelihood(df):
    model = model_of("survival")
    signed = ROWS.days * (2 * ROWS.failed - 1)
    loss = survival_loss(signed, model.booster.predict(ROWS), "extreme", 0.8).mean()
    assert model.evaluate(df)["aft-nloglik"] == pytest.approx(loss)
    evaluator = SparkBoostEvaluator(metricName="aft-nloglik", labelCol="days", censorCol="failed")
    assert evaluator.evaluate(model.transform(df)) == pytest.approx(loss)
    with pytest.raises(InputError, match=r"aftScale is 2.0, but the model .* has 0.8"):
        evaluator.setParams(aftScale=2).evaluate(model.transform(df))
    with pytest.raises(InputError, match="rmse would disregard censorCol"):
        SparkBoostEvaluator(labelCol="days").evaluate(model.transform(df))
    assert type(model)(model.booster).getAftDistribution() == "extreme"


def test_settings_that_share_their_jobs_are_each_calibrated_on_their_own_trees(df):
    stage, changes = estimator("quantiles"), [{"maxIter": 1}, {}, {"maxDepth": 2}]
    settings = [{stage.getParam(name): own for name, own in each.items()} for each in changes]
    expected = [text_of(model_of("quantiles", **each)) for each in changes]
    assert [text_of(model) for model in stage.fit(df, settings)] == expected


def test_a_finished_checkpoint_is_calibrated_when_it_resumes(df, tmp_path):
    estimator("labels", calibration=None, checkpointPath=tmp_path).fit(df)
    resumed = estimator("labels", checkpointPath=tmp_path).setProgressListener(pytest.fail).fit(df)
    assert text_of(resumed) == text_of(model_of("labels"))


@pytest.mark.classic_only
def test_validation_rows_that_come_back_otherwise_are_never_calibrated_on(spark, df, tmp_path):
    flag, real = tmp_path / "flag", BlockTable.fold_held_out
    shift = F.udf(lambda: float(flag.exists()), "double").asNondeterministic()
    df.count()
    before = faults.cached_rdds(spark.sparkContext)

    def lose_a_partition(*arguments):
        flag.touch()
        (blocks,) = faults.cached_rdds(spark.sparkContext) - before
        faults.drop_partition(spark.sparkContext, blocks, 0)
        return real(*arguments)

    with (
        mock.patch.object(BlockTable, "fold_held_out", lose_a_partition),
        pytest.raises(InputError, match="not deterministic"),
    ):
        estimator("quantiles", featuresCols=["a"]).fit(df.withColumn("a", F.col("a") + shift()))


def test_each_key_is_calibrated_on_its_own_rows_and_all_share_the_classes(df):
    stage = estimator("words", categoryEncoding="sets", minCategoryRows=1)
    rows = df.where("dear = 1 OR size = 'small' OR id % 2 = 0")
    models = SparkBoostPerKey(estimator=stage, keyCols=["dear"]).fit(rows)
    scored = models.transform(rows).toPandas()
    own = scored[scored.dear == 1]  # none of them is small
    expected = stage.fitPandas(own[ROWS.columns]).predict(own)
    assert set(own.predictedLabel) == {"=large", "Müdium"}
    assert np.corrcoef([shares[1] for shares in own.probability], expected)[0, 1] > 0.9
    assert models.booster(1).calibration == "isotonic"
    loss = metrics.log_loss(scored["size"], [shares.toArray() for shares in scored.probability])
    assert models.evaluate(rows)["mlogloss"] == pytest.approx(loss)
    models.unpersist()
