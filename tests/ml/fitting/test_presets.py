"""What a fit chooses when nothing is set, and that all which is set is obeyed."""

import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.tuning import ParamGridBuilder
from sklearn import metrics

from sparkboost import (
    InputError,
    SparkBoostClassifier,
    SparkBoostPerKey,
    SparkBoostRanker,
    SparkBoostRegressionModel,
    SparkBoostRegressor,
)
from sparkboost.core.model.formats import native
from sparkboost.ml.fitting import recipe
from tests.ml.own_loss import ScaledSquares
from tests.support import faults, kinds, suite, workload
from tests.support.fitting import assert_same_trees
from tests.support.frames import column_values

PRESETS = ["auto", "best"]
TABLE, NEW = kinds.table(2500), kinds.table(10_000, seed=1)
OF_PRICE = {"featuresCols": kinds.FEATURES, "labelCol": "price"}
# CatBoost 1.2.10's test loss with its defaults, on the last third of each table.
CATBOOST = {"phoneme": 0.25198, "bank_churn": 0.34288, "wine_quality": 0.63319}


def phases_of(estimator, table=TABLE):
    seen = []
    booster = estimator.setProgressListener(seen.append).fitPandas(table)
    return booster, list(dict.fromkeys(progress.phase for progress in seen)), seen


def rmse(booster, table=NEW, label="price"):
    return metrics.root_mean_squared_error(table[label], booster.predict(table))


@pytest.fixture(scope="module")
def df(spark):
    return spark.createDataFrame(TABLE.drop(columns="rare"))


@pytest.fixture(scope="module")
def model(df):
    return SparkBoostRegressor(**OF_PRICE).fit(df)


@pytest.mark.newest_spark_only
@pytest.mark.parametrize(("preset", "most"), [("auto", 1.005), ("best", 0.97)])
def test_a_part_of_the_suite_is_as_good_as_catboost(real_data, preset, most):
    ratios = [
        suite.of_sparkboost(*suite.split(real_data, name), preset=preset) / theirs
        for name, theirs in CATBOOST.items()
    ]
    assert max(ratios) < 1.05
    assert np.prod(ratios) ** (1 / len(ratios)) < most


@pytest.mark.parametrize(
    ("params", "phases"),
    [
        ({}, ["validating", "refitting"]),
        ({"maxDepth": 2}, ["validating", "refitting"]),
        ({"maxIter": 5}, [""]),
        ({"stepSize": 0.2}, [""]),
        ({"preset": "xgboost"}, [""]),
        ({"preset": "auto", "maxIter": 5}, ["validating", "refitting"]),
        ({"validationFraction": 0.2}, ["validating"]),
        ({"preset": "best", "maxIter": 20}, ["searching", "trying crosses", "refitting"]),
    ],
    ids=str,
)
def test_which_preset_applies_shows_in_the_phases(params, phases):
    assert phases_of(SparkBoostRegressor(**OF_PRICE, **params))[1] == phases


def test_a_peer_s_parameters_an_initial_model_and_an_earlier_release_keep_xgboost_s_defaults(spark):
    hundred = SparkBoostRegressor(**OF_PRICE, maxIter=100).fitPandas(TABLE)
    translated = SparkBoostRegressor.fromXGBoostParams({}).setParams(**OF_PRICE)
    assert_same_trees(translated.fitPandas(TABLE).ensemble, hundred.ensemble)
    assert SparkBoostRegressor.fromLightGBMParams({}).getPreset() == "xgboost"
    assert (
        SparkBoostRegressor(**OF_PRICE).setInitialModel(hundred).fitPandas(TABLE).num_trees == 200
    )
    for release, preset in (("0.2.0", "xgboost"), ("0.3.0", None)):
        saved = Path(__file__).parents[2] / "samples" / f"release-{release}" / "continuing"
        assert SparkBoostRegressor.load(str(saved)).getPreset() == preset


def test_the_chosen_parameters_give_the_same_model_and_are_saved_and_reported(df, model, tmp_path):
    chosen = model.summary.chosen
    assert (chosen["maxIter"], chosen["treeMethod"]) == (model.getNumTrees, "hist")
    again = SparkBoostRegressor(**OF_PRICE, **chosen).fitPandas(TABLE)
    plain = SparkBoostRegressor(**OF_PRICE).fitPandas(TABLE)
    assert {native.dumps(own.ensemble) for own in (again, plain)} == {
        native.dumps(model.booster.ensemble)
    }
    assert model.summary.final_scores["validation-rmse"] == pytest.approx(rmse(plain), rel=0.15)
    model.save(str(tmp_path / "model"))
    loaded = SparkBoostRegressionModel.load(str(tmp_path / "model"))
    assert loaded.summary.members == model.summary.members
    loaded.writeReport(df, tmp_path / "report.html")
    assert "Chosen by the preset, validation-rmse" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("preset", PRESETS)
def test_what_is_set_is_obeyed(preset):
    params = {"maxDepth": 2, "maxIter": 12, "stepSize": 0.25, "monotoneConstraints": {"a": -1}}
    booster = SparkBoostRegressor(**OF_PRICE, preset=preset, **params).fitPandas(TABLE)
    assert max(len(tree.nodes) for tree in booster.ensemble.trees) <= 7
    assert booster.num_trees in (12, 24)
    assert (booster.predict(NEW.assign(a=1)) <= booster.predict(NEW.assign(a=-1))).all()


@pytest.mark.parametrize("preset", PRESETS)
def test_rows_that_the_user_holds_out_are_never_trained_on(preset):
    table = TABLE.assign(
        price=TABLE["price"] + 50 * TABLE["held"], a=TABLE["a"] + 99 * TABLE["held"]
    )
    estimator = SparkBoostRegressor(**OF_PRICE, **kinds.HELD, preset=preset, maxIter=20)
    assert estimator.fitPandas(table).predict(table).max() < TABLE["price"].max()


def test_a_blend_is_not_chosen_on_the_rows_that_calibrate_it():
    def fitted(table):
        return kinds.estimator("quantiles", preset="best", maxIter=8).fitPandas(table)

    first, other = (
        fitted(TABLE),
        fitted(TABLE.assign(price=TABLE["price"] * (1 - 2 * TABLE["held"]))),
    )
    assert_same_trees(first.ensemble, other.ensemble)
    low, _, high = first.predict(NEW).T
    assert NEW["price"].between(low, high).mean() == pytest.approx(0.8, abs=0.05)


def test_a_calibration_gets_rows_of_its_own_where_none_are_named():
    estimator = SparkBoostClassifier(featuresCols=["a"], labelCol="dear", calibration="sigmoid")
    booster, phases, _ = phases_of(estimator)
    assert (booster.calibration, phases) == ("sigmoid", ["validating"])
    with pytest.raises(InputError, match="calibration='sigmoid' needs validationFraction"):
        estimator.setTimeCol("id").fitPandas(TABLE)


def test_after_our_own_split_by_time_the_newest_rows_are_learned():
    table = TABLE.assign(
        shop=TABLE["shop"].where(TABLE["id"] < 2300, "new"), b=1.0 * (TABLE["id"] >= 2300)
    )
    table["price"] += 20 * table["b"]
    booster = SparkBoostRegressor(**OF_PRICE, timeCol="id").fitPandas(table)
    assert rmse(booster, table[2300:]) < 3


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("rows", [500, 5000])
def test_pure_noise_gives_nearly_a_constant(preset, rows):
    table, new = (
        own.assign(price=np.random.default_rng(len(own)).normal(size=len(own)))
        for own in (kinds.table(rows), NEW)
    )
    booster = SparkBoostRegressor(**OF_PRICE, preset=preset).fitPandas(table)
    assert rmse(booster, new) < 1.01 * np.sqrt(np.mean((new["price"] - table["price"].mean()) ** 2))


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("rows", [100, 300])
def test_so_do_few_rows_of_many_columns_where_chance_finds_patterns(preset, rows):
    for seed in range(20 if preset == "auto" else 3):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(rows + 5000, 40))).add_prefix("x")
        labels, estimator = rng.integers(2, size=len(table)), SparkBoostClassifier(preset=preset)
        booster = estimator.setFeaturesCols(list(table)).fitPandas(
            table.assign(label=labels)[:rows]
        )
        constant = metrics.log_loss(labels[rows:], np.full(5000, labels[:rows].mean()))
        assert metrics.log_loss(labels[rows:], booster.predict(table[rows:])) < 1.01 * constant


def test_chance_counts_for_more_with_a_rare_class():
    ratios = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(5150, 6))).add_prefix("x")
        labels, estimator = (
            rng.random(len(table)) < 0.06,
            SparkBoostClassifier(featuresCols=[*table]),
        )
        booster = estimator.fitPandas(table.assign(label=1 * labels)[:150])
        found = (booster.predict(table[150:]), np.full(5000, labels[:150].mean()))
        ratios.append(np.divide(*(metrics.log_loss(labels[150:], own) for own in found)))
    assert np.mean(ratios) < 1.02


@pytest.mark.parametrize(("preset", "limit"), [("auto", None), ("best", None), ("auto", 60)])
def test_latest_rows_without_the_rare_class_do_not_have_noise_learned(monkeypatch, preset, limit):
    rng = np.random.default_rng(15)
    table = pd.DataFrame(rng.normal(size=(21_000, 6))).add_prefix("x")
    labels = np.random.default_rng(115).random(len(table)) < 0.008
    assert not labels[800:1000].any()
    seen, params = [], {"timeCol": "at", "preset": preset, "timeLimit": limit}
    estimator = SparkBoostClassifier(featuresCols=[*table], **params)
    estimator.setProgressListener(seen.append)
    monkeypatch.setattr(time, "monotonic", lambda: 20.0 * bool(seen))  # all in the first round
    with faults.logged() as log:
        booster = estimator.fitPandas(table.assign(label=1 * labels, at=table.index)[:1000])
    found = (booster.predict(table[1000:]), np.full(20_000, labels[:1000].mean()))
    assert np.divide(*(metrics.log_loss(labels[1000:], own) for own in found)) < 1.01
    assert "hold the trees back" not in " ".join(log)


def test_penalties_of_the_user_that_hold_back_a_rare_class_are_warned_of():
    table = TABLE[:1000].assign(label=1 * (TABLE["price"].rank() <= 25))
    with faults.logged() as log:
        SparkBoostClassifier(featuresCols=["a", "b"], regLambda=50).fitPandas(table)
    assert "regLambda=50 hold the trees back" in " ".join(log)


@pytest.mark.parametrize("objective", ["reg:gamma", "reg:tweedie", "count:poisson"])
def test_a_small_clear_signal_is_learned_whatever_constant_the_loss_holds(objective):
    x, noise = np.random.default_rng(0).normal(size=(2, 1200))
    table = pd.DataFrame({"x": x, "label": 100 + 5 * x + noise})
    booster = SparkBoostRegressor(featuresCols=["x"], objective=objective).fitPandas(table[:200])
    assert rmse(booster, table[200:], "label") < 1.5


@pytest.mark.parametrize("rows", [20, 50, 200])
def test_few_rows_never_give_one_tree_where_there_is_a_signal(rows):
    for seed in range(8):
        x, noise = np.random.default_rng(seed).normal(size=(2, rows + 500))
        table = pd.DataFrame({"x": x, "label": x + noise / 2})
        booster = SparkBoostRegressor(featuresCols=["x"]).fitPandas(table[:rows])
        assert (
            rmse(booster, table[rows:], "label") < 0.9 * table["label"].std()
        )  # one tree gives 0.98


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("labels", [[1], [0, 1], [0] * 19 + [1], [1] * 5], ids=str)
def test_rows_that_cannot_be_validated_still_give_a_model(preset, labels):
    table = pd.DataFrame({"x": labels, "label": labels})
    booster = SparkBoostClassifier(
        featuresCols=["x"], evalMetric="auc", earlyStoppingRounds=5, preset=preset
    ).fitPandas(table)
    assert np.isfinite(booster.predict(table)).all()


@pytest.mark.newest_spark_only
def test_a_concentrated_rare_class_is_learned_by_sampled_without_a_refit(monkeypatch):
    monkeypatch.setattr(recipe, "_MOST_HELD", 20)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(200, size=(400_000, 2)), columns=["a", "b"])
    table["label"] = 1 * ((table["a"] == 7) & (rng.random(len(table)) < 0.3))
    booster, phases, _ = phases_of(SparkBoostClassifier(featuresCols=["a", "b"]), table[:250_000])
    assert phases == ["validating"]
    truth = np.where(table["a"][250_000:] == 7, 0.3, 1e-9)
    ours, least = (
        metrics.log_loss(table["label"][250_000:], p)
        for p in (booster.predict(table[250_000:]), truth)
    )
    assert ours < 1.05 * least


def _ranked(table):
    return table.assign(group=table["id"] // 20, grade=np.digitize(table["price"], [0, 1, 2, 3]))


def _with_counts(table):
    rng = np.random.default_rng(len(table))
    counts = rng.poisson(np.exp(table["a"] / 2 + np.sin(2 * table["b"].fillna(0)) - 1))
    return _ranked(table).assign(count=counts, cost=counts * rng.gamma(2, size=len(table)))


@pytest.mark.newest_spark_only
@pytest.mark.parametrize(
    ("stage", "params", "metric"),
    [
        (
            SparkBoostRegressor,
            {"labelCol": "count", "objective": "count:poisson"},
            "poisson-deviance",
        ),
        (SparkBoostRegressor, {"labelCol": "cost", "objective": "reg:tweedie"}, "tweedie-deviance"),
        (SparkBoostRegressor, {"labelCol": "price", "quantileAlpha": [0.1, 0.9]}, "quantile"),
        (SparkBoostRegressor, kinds.KINDS["survival"][1], "aft-nloglik"),
        (SparkBoostRegressor, kinds.KINDS["targets"][1], "rmse"),
        (SparkBoostClassifier, {"labelCol": "size"}, "mlogloss"),
        (SparkBoostRanker, {"labelCol": "grade"}, "ndcg@32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.classic_only
def test_auto_beats_xgboost_s_defaults_for_every_kind(spark, stage, params, metric):
    new, sign = (
        spark.createDataFrame(_with_counts(NEW).drop(columns="rare")),
        1 - 2 * ("ndcg" in metric),
    )
    estimators = (
        stage(featuresCols=kinds.FEATURES, preset=preset, **params)
        for preset in ("auto", "xgboost")
    )
    ours, theirs = (
        estimator._model((estimator.fitPandas(_with_counts(TABLE)).ensemble, None)).evaluate(
            new, [metric]
        )[metric]
        for estimator in estimators
    )
    assert sign * ours < sign * theirs


def test_a_metric_of_order_decides_only_if_you_ask_for_early_stopping():
    table = TABLE.assign(label=1 * (TABLE["a"] > 0.8))
    estimator = SparkBoostClassifier(featuresCols=["a", "b"], evalMetric="auc")
    assert metrics.log_loss(table["label"], estimator.fitPandas(table).predict(table)) < 0.03
    assert estimator.setEarlyStoppingRounds(5).fitPandas(table).num_trees < 30


@pytest.mark.parametrize("row", range(3))
def test_one_wild_label_does_not_ruin_the_absolute_error(row):
    table = TABLE.assign(price=TABLE["price"].where(TABLE["id"] != row, 1e5))
    estimator = SparkBoostRegressor(**OF_PRICE, objective="reg:absoluteerror")
    assert rmse(estimator.fitPandas(table)) < 0.8 * NEW["price"].std()


def test_a_limit_on_leaves_takes_the_place_of_the_chosen_depth():
    booster = SparkBoostRegressor(**OF_PRICE, maxLeaves=31).fitPandas(TABLE[:300])
    assert max(tree.is_leaf.sum() for tree in booster.ensemble.trees) == 31


def test_an_objective_of_your_own_is_not_stopped_by_a_metric_that_it_does_not_follow():
    estimator = SparkBoostRegressor(**OF_PRICE, objective=ScaledSquares(3.0))
    booster, phases, _ = phases_of(estimator)
    assert phases == ["refitting"]
    assert rmse(booster) < 0.85 * NEW["price"].std()
    assert phases_of(estimator.setEvalMetric("rmse"))[1] == ["validating", "refitting"]


def test_candidates_side_by_side_give_the_same_model_and_end_together_on_an_error():
    estimator, threads = SparkBoostRegressor(**OF_PRICE, preset="best", maxIter=30), set()
    alone = estimator.fitPandas(TABLE, 1)
    estimator.setProgressListener(lambda _: threads.add(threading.current_thread()))
    assert native.dumps(estimator.fitPandas(TABLE, 2).ensemble) == native.dumps(alone.ensemble)
    assert threading.current_thread() not in threads
    seen = []

    def stop(progress):
        seen.append(progress)
        if len(seen) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        estimator.setMaxIter(9999).setStepSize(1e-3).setProgressListener(stop).fitPandas(TABLE, 2)
    assert len(seen) < 999
    assert not [own for own in threading.enumerate() if own.name.startswith("sparkboost-fit")]


def test_the_estimate_of_the_time_left_counts_the_later_phases(monkeypatch):
    seen = []
    monkeypatch.setattr("time.perf_counter", lambda: float(len(seen)))  # a round takes a second
    SparkBoostRegressor(**OF_PRICE).setProgressListener(seen.append).fitPandas(TABLE)
    for at in range(len(seen) // 5, len(seen) - 5):
        if seen[at].round > 1:  # this clock moves only after a round's report
            assert 0.5 < seen[at].seconds_left / (len(seen) - 1 - at) < 2
    assert seen[-1].seconds_left == 0
    assert str(seen[0]).startswith("validating, round 1 of ")


def test_tuners_and_keys_get_the_model_of_a_single_fit(df, model):
    estimator = SparkBoostRegressor(**OF_PRICE)
    grid = [*ParamGridBuilder().addGrid(estimator.seed, [0, 1]).build(), {estimator.maxIter: 2}]
    with estimator.prepare(df) as data:
        first, other, short = estimator.fit(data, grid)
    assert_same_trees(first.booster.ensemble, model.booster.ensemble)
    assert other.summary.members != first.summary.members
    assert (short.getNumTrees, short.summary.chosen) == (2, {})
    keyed = SparkBoostPerKey(estimator=estimator, keyCols=["failed"]).fit(df)
    own = TABLE["failed"] == 1
    expected = estimator.fitPandas(TABLE[own]).predict(TABLE[own])
    np.testing.assert_array_equal(column_values(keyed.transform(df), "prediction")[own], expected)


@pytest.mark.newest_spark_only
@pytest.mark.parametrize("preset", PRESETS)
def test_any_partitioning_gives_the_same_model(spark, undisturbed, preset):
    model = workload.estimator(preset, numShards=3).fit(workload.rows(spark, partitions=5))
    assert workload.fingerprint(model) == undisturbed(preset)


@pytest.mark.newest_spark_only
@pytest.mark.parametrize("phase", ["searching", "trying crosses", "refitting"])
def test_a_preset_resumes_in_any_phase(spark, undisturbed, tmp_path, phase):
    def stop(progress):
        if (progress.phase, progress.round) == (phase, 2):
            raise KeyboardInterrupt

    params = {"checkpointPath": str(tmp_path), "checkpointInterval": 1, "execution": "single"}
    with pytest.raises(KeyboardInterrupt):
        workload.estimator("best", **params).setProgressListener(stop).fit(workload.rows(spark))
    seen = []
    resumed = workload.estimator("best", **params).setProgressListener(seen.append)
    assert workload.fingerprint(resumed.fit(workload.rows(spark))) == undisturbed("best")
    assert (seen[0].phase, seen[0].round) == (phase, 3)


@pytest.mark.parametrize("preset", ["xgboost", *PRESETS])
def test_a_time_limit_gives_the_best_model_so_far(monkeypatch, preset):
    seen = []
    estimator = SparkBoostRegressor(**OF_PRICE, preset=preset, timeLimit=60)
    with monkeypatch.context() as patch, faults.logged() as log:
        patch.setattr(time, "monotonic", lambda: float(len(seen)))  # a round takes a second
        booster = estimator.setProgressListener(seen.append).fitPandas(TABLE)
    assert 55 <= len(seen) <= 66
    assert "timeLimit=60 ended the fit after" in log[-1]
    assert rmse(booster) < 0.95 * NEW["price"].std()


def test_where_time_is_short_best_finishes_the_model_of_auto_first(monkeypatch):
    def error(preset):
        seen = []
        monkeypatch.setattr(time, "monotonic", lambda: float(len(seen)))
        estimator = SparkBoostRegressor(**OF_PRICE, preset=preset, timeLimit=80)
        return rmse(estimator.setProgressListener(seen.append).fitPandas(TABLE))

    assert error("best") == error("auto")


def test_a_time_limit_that_is_not_reached_changes_nothing():
    estimator = SparkBoostRegressor(**OF_PRICE, preset="best", maxIter=10)
    free, limited = estimator.fitPandas(TABLE), estimator.setTimeLimit(9999).fitPandas(TABLE)
    assert native.dumps(limited.ensemble) == native.dumps(free.ensemble)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_seconds_of_a_preset_are_those_of_all_its_fits(monkeypatch, threads):
    seen = []
    monkeypatch.setattr("time.perf_counter", lambda: float(len(seen)))  # a round takes a second
    estimator = SparkBoostRegressor(**OF_PRICE, preset="best", maxIter=20)
    booster = estimator.setProgressListener(seen.append).fitPandas(TABLE, threads)
    assert sum(booster.summary.seconds.values()) == pytest.approx(len(seen))


def test_a_time_limit_that_ends_only_the_validation_is_warned_of(monkeypatch):
    seen = []
    estimator = SparkBoostRegressor(**OF_PRICE, timeLimit=20).setProgressListener(seen.append)
    with monkeypatch.context() as patch, faults.logged() as log:
        patch.setattr(time, "monotonic", lambda: sum(own.phase == "validating" for own in seen))
        estimator.fitPandas(TABLE)
    assert (seen[-1].phase, seen[-1].round) == ("refitting", seen[-1].rounds)
    assert "timeLimit=20 ended the fit" in log[-1]


@pytest.mark.parametrize("execution", ["single", "distributed"])
def test_a_time_limit_that_the_read_uses_up_leaves_one_round(df, execution):
    estimator = SparkBoostRegressor(**OF_PRICE, maxIter=50, timeLimit=0.001, execution=execution)
    assert estimator.fit(df).getNumTrees == 1
