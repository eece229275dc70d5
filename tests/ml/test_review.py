"""`explain`, dependence, the report and the fit's warnings, on Spark."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier
from unittest import mock

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from sklearn import metrics

from sparkboost import (
    Booster,
    InputError,
    SparkBoostClassificationModel,
    SparkBoostClassifier,
    SparkBoostRegressionModel,
    SparkBoostRegressor,
)
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.storage.paths import DiskPath
from sparkboost.ml import summary
from sparkboost.ml.review.explaining import field_names
from sparkboost.ml.review.reporting import score_sides
from tests.support.handmade import random_ensemble, random_rows, regression, stump
from tests.support.pages import ParsedPage
from tests.support.people import FEATURES, people

TABLE = people().assign(
    held_out=lambda rows: rows.id % 4 == 0, weight=lambda rows: rows.id % 3 * 1.5
)
RELEASE = Path(__file__).parents[1] / "samples" / "release-0.1.0"


@pytest.fixture(scope="module")
def frame(spark):
    return spark.createDataFrame(TABLE).coalesce(2)


@pytest.fixture(scope="module")
def model(frame):
    """It has a warning, since a job is left out."""
    columns = {"weightCol": "weight", "validationIndicatorCol": "held_out"}
    estimator = SparkBoostClassifier(featuresCols=FEATURES, maxIter=3, maxCategories=4, **columns)
    return estimator.fit(frame)


def handmade(schema, *trees, **fields):
    return SparkBoostRegressionModel(Booster(regression(schema, *trees, **fields)))


def test_contributions_have_the_features_names_however_odd(spark):
    names = ("bias", "a.b `c`", "${x}", "it's")
    model = handmade(FeatureSchema(4, names), stump(0), stump(1, values=(0, 8)), stump(2))
    explained = model.explain(spark.createDataFrame([(0.0, 1.0, 1.0, 0.0)], names))
    assert explained.columns == [*names, "contributions"]
    # A quarter of each stump's cover goes right.
    expected = {"bias_": -0.25, "a.b `c`": 6, "${x}": 0.75, "it's": 0, "bias": 1.25 + 2 + 1.25}
    assert explained.first().contributions.asDict() == pytest.approx(expected)
    with pytest.raises(InputError, match="outputCol is 'Contributions', and there already is"):
        model.explain(explained, "Contributions")


def test_a_clashing_name_never_takes_that_of_another_feature():
    assert field_names(["Bias", "bias_", "a", "A"]) == ["Bias__", "bias_", "a", "A_", "bias"]


def test_contributions_of_many_classes_are_arrays_by_class(spark):
    booster, rows = Booster(random_ensemble(outputs=3)), random_rows(4)
    vectors = spark.createDataFrame([(Vectors.dense(row),) for row in rows], ["features"])
    found = SparkBoostClassificationModel(booster).explain(vectors).select("contributions.*")
    found = found.where("f0[2] < 100")  # Spark moves the UDF into a filter
    assert found.columns == ["f0", "f1", "f2", "f3", "f4", "bias"]
    np.testing.assert_array_equal(found.collect(), booster.contributions(rows).transpose(0, 2, 1))


def test_explain_refuses_a_very_wide_model(frame):
    with pytest.raises(InputError, match=r"has 1,025 features\. Set top, or use setContribCol"):
        handmade(FeatureSchema(1025)).explain(frame)


def test_dependence_is_the_weighted_mean_of_predictions(model, frame):
    table = model.partialDependence(frame.drop("label"), "job")
    assert set(table.value) == {*model.booster.categories["job"], None}
    for job, prediction in zip(table.value, table.prediction, strict=True):
        expected = np.average(model.booster.predict(TABLE.assign(job=job)), weights=TABLE.weight)
        assert prediction == pytest.approx(expected, rel=1e-12)
    with pytest.raises(InputError, match=r"'weight' has the weight -1\.5"):
        model.partialDependence(frame.withColumn("weight", -frame.weight).where("id = 1"), "age")


def test_dependence_states_its_sample_which_is_from_all_rows(spark):
    rows = spark.range(0, 20_000, 1, 2).selectExpr("id AS x", "id / 1000 AS offset")
    model = handmade(FeatureSchema(1, ("x",)), stump(0, 10_000), needs_offsets=True)
    table = model.setBaseMarginCol("offset").partialDependence(rows, "x", points=2, maxRows=1000)
    assert (table.attrs["sample_rows"], table.attrs["total_rows"]) == (1000, 20_000)
    # Four standard errors.
    np.testing.assert_allclose(table.value, [5000, 15_000], atol=1100)
    np.testing.assert_allclose(table.prediction, [11, 12], atol=0.75)


def test_the_report_has_the_baseline_the_warnings_and_the_record(model, frame, spark, tmp_path):
    model.write().save(str(tmp_path / "model"))
    loaded = SparkBoostClassificationModel.load(str(tmp_path / "model"))
    assert loaded.summary == model.summary
    loaded.writeReport(frame, tmp_path / "new" / "report.html")
    page = ParsedPage((tmp_path / "new" / "report.html").read_text(encoding="utf-8"))

    train, held = TABLE[~TABLE.held_out], TABLE[TABLE.held_out]
    constant = np.full(len(held), np.average(train.label, weights=train.weight))
    ours, theirs = (
        metrics.log_loss(held.label, predicted, sample_weight=held.weight)
        for predicted in (model.booster.predict(held), constant)
    )
    assert page.after("validation logloss", 2) == [f"{ours:.4g}", f"baseline {theirs:.4g}"]
    assert page.after("Warnings", 1)[0].startswith("Column 'job' has more than the 4 categories")
    assert "300 training rows and 100 validation rows" in page.after("Data", 1)[0]
    assert page.after("Spark", 2) == [spark.version] * 2
    assert page.after("maxIter", 1) == ["3"]
    assert {f"Dependence on {name}" for name in FEATURES} <= set(page.figures)
    shown = ParsedPage(loaded._repr_html_())
    assert shown.after("validation-logloss", 1) == [f"{ours:.4g}"]


def test_the_baseline_of_counts_is_one_rate_for_all_exposures(frame):
    ensemble = random_ensemble(width=1, rounds=1, objective="count:poisson", link="log")
    model = SparkBoostRegressionModel(Booster(ensemble)).setFeaturesCols(["hours"])
    model.setLabelCol("grade").setBaseMarginCol("offset")._set(evalMetric="poisson-deviance")
    scores = score_sides(model._bound(), frame.selectExpr("*", "ln(age) AS offset"))
    predictions = {
        "baseline": TABLE.age * TABLE.grade.sum() / TABLE.age.sum(),
        "model": TABLE.age * np.exp(ensemble.trees[0].nodes["value"][0]),
    }
    for name, found in (("baseline", scores.baseline.metrics), ("model", scores.metrics)):
        expected = metrics.mean_poisson_deviance(TABLE.grade, predictions[name])
        assert found["given"]["poisson-deviance"] == pytest.approx(expected)


def test_the_baseline_of_classes_is_their_shares(frame):
    model = SparkBoostClassificationModel(Booster(random_ensemble(width=2, outputs=3)))
    model.setFeaturesCols(["hours", "age"]).setLabelCol("grade")
    shares = np.bincount(TABLE.grade) / len(TABLE)
    expected = {"mlogloss": -shares @ np.log(shares), "merror": 1 - shares.max()}
    assert score_sides(model._bound(), frame).baseline.metrics["given"] == pytest.approx(expected)


def test_the_baseline_of_a_quantile_is_that_of_the_labels(frame):
    fields = {"objective": "reg:quantileerror", "objective_parameters": {"quantile_alpha": 0.9}}
    model = SparkBoostRegressionModel(Booster(random_ensemble(width=1, **fields)))
    scores = score_sides(model.setFeaturesCols(["age"]).setLabelCol("amount")._bound(), frame)
    least = min(metrics.mean_pinball_loss(TABLE.amount, [c] * 400, alpha=0.9) for c in TABLE.amount)
    assert scores.baseline.metrics["given"]["quantile"] == pytest.approx(least)


@pytest.mark.parametrize(
    ("scheme", "failing"),
    [("", (os, "fsync")), ("file:", (DiskPath, "exchange"))],
    ids=["local", "fs"],
)
@pytest.mark.classic_only
def test_a_failed_write_leaves_the_old_report(model, frame, tmp_path, scheme, failing):
    path = tmp_path / "report.html"
    path.write_text("old")
    pages = {"report_page": lambda *_: "new", "score_sides": mock.Mock()}
    real = getattr(*failing)

    def fail_once(*arguments):
        setattr(*failing, real)
        raise OSError("The disk is full")

    with mock.patch.multiple("sparkboost.ml.review.reporting", **pages):
        with mock.patch.object(*failing, fail_once), pytest.raises(OSError, match="disk is full"):
            model.writeReport(frame, f"{scheme}{path}")
        assert (os.listdir(tmp_path), path.read_text()) == (["report.html"], "old")
        with pytest.raises(InputError, match="is a folder"):
            model.writeReport(frame, f"{scheme}{tmp_path}")
        model.writeReport(frame, f"{scheme}{path}")
    assert path.read_text() == "new"


def test_settings_share_the_warnings_of_the_reading_and_keep_their_own(frame):
    estimator = SparkBoostRegressor(featuresCols=FEATURES, maxIter=1, maxCategories=4)
    logger = logging.getLogger("sparkboost")

    def on_the_way(_):
        logger.warning("Rebuilding %d shards.", 2)

    settings = [{}, {estimator.gamma: 1e9}]
    models = dict(estimator.setProgressListener(on_the_way).fitMultiple(frame, [{}]))
    assert [text[:12] for text in models[0].summary.warnings] == ["Column 'job'", "Rebuilding 2"]
    with mock.patch.object(logger, "disabled", True):
        models = dict(estimator.fitMultiple(frame, settings))
    assert [text[:12] for text in models[0].summary.warnings] == ["Column 'job'"]
    assert [text[:12] for text in models[1].summary.warnings] == ["Column 'job'", "No tree of t"]


def test_threads_keep_their_own_warnings():
    both = Barrier(2, timeout=30)

    def work(name):
        with summary.recording() as kept:
            both.wait()
            summary.warn(name)
            summary.logger.warning("%s again", name)
            summary.logger.info("no warning")
            both.wait()
        return kept

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, "ab")) == [["a", "a again"], ["b", "b again"]]


def test_the_warnings_of_an_older_model_are_unknown(spark):
    old = SparkBoostRegressionModel.load(str(RELEASE / "regression"))
    assert (old.summary.warnings, old.summary.rows, old.summary.versions) == (None, {}, {})
    assert ParsedPage(old._repr_html_()).after("Warnings", 1)[0].startswith("Unknown")
