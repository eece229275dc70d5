"""`validationFraction` deals out observations: its scores are those of rows that come later."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from sparkboost import (
    InputError,
    SparkBoostClassifier,
    SparkBoostPerKey,
    SparkBoostRanker,
    SparkBoostRegressor,
)
from sparkboost.cluster import passes
from sparkboost.core.model.formats import native

COARSE = ["plan", "region", "age"]


def customers(rows=10_000, seed=0, ages=10):
    rng = np.random.default_rng(seed)
    plan, region, age = (rng.integers(size, size=rows) for size in (4, 4, ages))
    chance = 1 / (1 + np.exp(1.7 - 0.7 * plan + 0.3 * region - 1.5 * age / ages))
    label = (rng.random(rows) < chance).astype(int)
    return pd.DataFrame({"plan": plan, "region": region, "age": age, "label": label})


def noise(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=COARSE)
    return table.assign(label=(rng.random(rows) < 0.3).astype(int))


def upsampled(table, times):
    return pd.concat([table, *[table[table["label"] == 1]] * (times - 1)], ignore_index=True)


def mislabelled(table):
    return table.assign(label=table["label"] ^ (np.random.default_rng(0).random(len(table)) < 0.1))


def totals(table):
    return table.value_counts().rename("weight").reset_index()


def classifier(**settings):
    usual = {"featuresCols": COARSE, "validationFraction": 0.2, "maxIter": 20, "maxDepth": 4}
    return SparkBoostClassifier(**usual | settings)


LAYOUTS = {
    "coarse": customers,
    "few repeats": lambda seed: customers(seed=seed, ages=200),  # about three rows in a group
    "16 groups": lambda seed: customers(seed=seed, ages=1),
    "doubled": lambda seed: upsampled(noise(seed=seed), 2),
    "upsampled": lambda seed: upsampled(noise(seed=seed), 20),
    "joined": lambda seed: pd.concat([noise(seed=seed)] * 3),
    "bootstrapped": lambda seed: noise(2000, seed).sample(20_000, replace=True, random_state=seed),
    "upsampled and joined": lambda seed: pd.concat([upsampled(noise(2000, seed), 3)] * 2),
    "mislabelled": lambda seed: mislabelled(pd.concat([noise(seed=seed)] * 3)),
    "totals": lambda seed: totals(customers(100_000, seed, ages=50)),
}


@pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)
def test_the_validation_loss_is_that_of_new_rows(spark, make):
    stage = classifier(maxDepth=8, weightCol="weight" if "weight" in make(seed=0) else None)
    model = stage.fit(spark.createDataFrame(make(seed=0)))
    later = pd.concat([make(seed=seed) for seed in (1, 2, 3)])
    expected = log_loss(
        later["label"], model.booster.predict(later), sample_weight=later.get("weight")
    )
    assert model.summary.final_scores["validation-logloss"] == pytest.approx(expected, rel=0.15)
    rows = model.summary.rows
    assert rows["validation"] / sum(rows.values()) == pytest.approx(0.2, abs=0.04)


def test_coarse_features_give_the_model_of_a_random_split(spark):
    table, later = customers(), customers(50_000, seed=1)
    table["held"] = np.random.default_rng(2).random(len(table)) < 0.2
    df = spark.createDataFrame(table)
    ours = classifier(evalMetric="auc").fit(df)
    by_chance = classifier(evalMetric="auc", validationFraction=None, validationIndicatorCol="held")
    models = ours, by_chance.fit(df)
    losses = [log_loss(later["label"], own.booster.predict(later)) for own in models]
    areas = [own.summary.final_scores["validation-auc"] for own in models]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)
    assert areas[0] == pytest.approx(areas[1], abs=0.04)
    assert areas[0] > 0.7


TABLES = {
    "coarse": customers(3000),
    "distinct": noise(),
    "upsampled": upsampled(noise(1000), 5),
    "rare class": noise(500).assign(label=[2] + [3] * 2 + [0, 1] * 248 + [0]),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_split_is_the_same_under_any_partitioning_and_in_pandas(spark, name):
    table, stage = TABLES[name], classifier(maxIter=2)
    expected = native.dumps(stage.fitPandas(table).ensemble)
    df = spark.createDataFrame(table.sample(frac=1, random_state=0))
    distributed = stage.copy().setParams(execution="distributed", numShards=2)
    for model in (stage.fit(df.coalesce(1)), distributed.fit(df.repartition(5))):
        assert native.dumps(model.booster.ensemble) == expected


def test_the_split_is_the_same_when_the_repeats_do_not_fit_the_driver(spark, monkeypatch):
    table, stage = customers(3000, ages=20), classifier(maxIter=2, numShards=2)
    monkeypatch.setattr(passes, "_DRIVER_BYTES", 0)
    model = stage.fit(spark.createDataFrame(table).repartition(3))
    assert native.dumps(model.booster.ensemble) == native.dumps(stage.fitPandas(table).ensemble)


def test_a_table_that_the_driver_holds_is_split_for_approx_and_for_the_report(spark, tmp_path):
    df = spark.createDataFrame(customers(600))
    classifier(maxIter=1, treeMethod="approx").fit(df).writeReport(df, tmp_path / "report.html")
    assert "validation rows" in (tmp_path / "report.html").read_text()


def test_ids_that_fix_the_label_are_learned():
    ids = np.arange(20_000) % 200
    table = pd.DataFrame({"sku": ids.astype(str), "label": ids % 2})
    stage = classifier(featuresCols=["sku"], categoryEncoding="sets", earlyStoppingRounds=5)
    assert ((stage.fitPandas(table).predict(table) > 0.5) == table["label"]).all()


def test_the_seed_chooses_the_rows():
    fits = [classifier(maxIter=1, seed=seed).fitPandas(noise()) for seed in (0, 1)]
    assert fits[0].ensemble.base_margins != fits[1].ensemble.base_margins


@pytest.mark.parametrize("seed", range(8))
def test_every_class_is_trained_on(seed):
    table = pd.DataFrame({"x": np.arange(60.0), "label": [0] * 50 + list(range(1, 11))})
    stage = classifier(featuresCols=["x"], validationFraction=0.5, seed=seed, minChildWeight=0)
    booster = stage.setParams(regLambda=0.01).fitPandas(table)
    assert booster.predict(table)[50:].argmax(axis=1).tolist() == list(range(1, 11))


@pytest.mark.parametrize("seed", range(4))
def test_the_only_event_and_each_labels_only_positive_are_trained_on(seed):
    rare = np.arange(40) == 7
    table = pd.DataFrame({"x": np.arange(40.0), "time": 1.0, "a": rare, "b": rare[::-1]})
    common = {"featuresCols": ["x"], "validationFraction": 0.9, "seed": seed, "minChildWeight": 0}
    common["preset"] = "xgboost"
    labels = SparkBoostClassifier(labelCols=["a", "b"], regLambda=0.01, **common).fitPandas(table)
    assert (labels.predict(table)[[7, 32], [0, 1]] > 0.5).all()
    survival = SparkBoostRegressor(labelCol="time", censorCol="a", **common).fitPandas(table)
    assert survival.predict(table)[7] < 1.5


def test_a_query_stays_whole(spark):
    df = spark.range(3500).selectExpr("hash(id) AS x", "id % 3 AS label", "id DIV 7 AS query")
    stage = SparkBoostRanker(featuresCols=["x"], groupCol="query", maxIter=1)
    for seed in range(3):
        rows = stage.setParams(validationFraction=0.3, seed=seed).fit(df).summary.rows
        assert rows["validation"] % 7 == 0
        assert 800 < rows["validation"] < 1300


def test_a_table_with_nothing_to_hold_out_is_refused():
    with pytest.raises(InputError, match=r"validationFraction=0.2 leaves none of the 2 rows"):
        classifier().fitPandas(noise(2).assign(label=[0, 1]))


def test_early_stopping_and_calibration_use_the_held_out_rows(spark):
    stage = classifier(maxIter=200, earlyStoppingRounds=5, calibration="sigmoid")
    model, booster = stage.fit(spark.createDataFrame(customers())), stage.fitPandas(customers())
    best = int(model.summary.history["validation-logloss"].idxmin())
    assert booster.best_iteration == model.booster.best_iteration == best < 100
    assert native.dumps(model.booster.ensemble) == native.dumps(booster.ensemble)


def test_several_fits_at_once_and_a_resumed_fit_hold_out_the_same_rows(spark, tmp_path):
    df, stage = spark.createDataFrame(customers(2000)), classifier(maxIter=4)
    settings = [{stage.seed: 1}, {stage.seed: 2}, {stage.validationFraction: 0.5}]
    for own, model in zip(settings, stage.fit(df, settings), strict=True):
        expected = stage.copy(own).fitPandas(customers(2000))
        assert native.dumps(model.booster.ensemble) == native.dumps(expected.ensemble)
    saving = stage.copy().setParams(checkpointPath=str(tmp_path), checkpointInterval=1)
    saving.copy().setMaxIter(2).fit(df)
    resumed = saving.fit(df.repartition(3)).booster
    assert native.dumps(resumed.ensemble) == native.dumps(stage.fitPandas(customers(2000)).ensemble)


def test_each_key_is_split_as_a_table_of_its_own(spark):
    stage = classifier(maxIter=2)
    both = pd.concat([TABLES[key].assign(key=key) for key in ("coarse", "upsampled")])
    models = SparkBoostPerKey(estimator=stage, keyCols=["key"]).fit(spark.createDataFrame(both))
    for key, table in both.groupby("key"):
        expected = stage.fitPandas(table).predict(table)
        np.testing.assert_array_equal(models.booster(key).predict(table), expected)
    models.unpersist()
