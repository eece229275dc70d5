"""`auto` tries shallower trees where the labels have little noise."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error

from sparkboost import SparkBoostRegressor
from tests.support.fitting import assert_same_trees

PHASE = "trying shallower trees"
X = pd.DataFrame(np.random.default_rng(0).normal(size=(8000, 8))).add_prefix("x")
NOISE = np.random.default_rng(1).normal(size=len(X))
SUM = X.assign(label=X @ np.linspace(-1, 1, 8) + 0.1 * NOISE)
ROWS = 3000  # for which the depth starts at 7


def fitted(table, **params):
    """The model, its error on new rows, and the phase of each round."""
    seen = []
    estimator = SparkBoostRegressor(featuresCols=list(X), **params).setProgressListener(seen.append)
    booster, new = estimator.fitPandas(table[:ROWS]), table[ROWS:]
    error = root_mean_squared_error(new["label"], booster.predict(new))
    return booster, error, [progress.phase for progress in seen]


def test_a_sum_gets_shallow_trees_unless_the_depth_is_set():
    booster, error, _ = fitted(SUM)
    _, deep_error, phases = fitted(SUM, maxDepth=7)
    assert booster.summary.chosen["maxDepth"] <= 2
    assert error < 0.7 * deep_error
    assert PHASE not in phases
    assert_same_trees(fitted(SUM, **booster.summary.chosen)[0].ensemble, booster.ensemble)


def test_an_interaction_of_many_columns_keeps_the_depth():
    table = X.assign(label=(X[X.columns[:5]] > -0.5).all(axis=1) + 0.02 * NOISE)
    booster, _, phases = fitted(table)
    assert PHASE in phases
    assert booster.summary.chosen["maxDepth"] == 7


@pytest.mark.parametrize(
    ("noise", "params"),
    [(2, {}), (0, {"maxLeaves": 64}), (0, {"evalMetric": "gini", "earlyStoppingRounds": 20})],
    ids=str,
)
def test_no_time_goes_to_it_on_noisy_labels_or_where_nothing_can_tell(noise, params):
    assert PHASE not in fitted(SUM.assign(label=SUM["label"] + noise * NOISE), **params)[2]


@pytest.mark.parametrize(("limit", "is_begun"), [(240, False), (420, True)])
def test_the_trial_never_takes_the_time_of_the_refit(monkeypatch, limit, is_begun):
    seen, params = [], {"preset": "auto", "maxIter": 100}
    deep = fitted(SUM, maxDepth=7, **params)[0]
    # A round takes a second, and one of the trial five.
    monkeypatch.setattr(time, "monotonic", lambda: sum(1 + 4 * (at.phase == PHASE) for at in seen))
    estimator = SparkBoostRegressor(featuresCols=list(X), timeLimit=limit, **params)
    booster = estimator.setProgressListener(seen.append).fitPandas(SUM[:ROWS])
    assert any(progress.phase == PHASE for progress in seen) == is_begun
    assert_same_trees(booster.ensemble, deep.ensemble)


@pytest.mark.parametrize(("params", "spare"), [({}, 60), ({"validationFraction": 0.2}, 1)], ids=str)
def test_the_trials_have_all_the_time_that_the_refit_leaves(monkeypatch, params, spare):
    seen, params = [], {"preset": "auto", "maxIter": 100, **params}
    free, _, phases = fitted(SUM, **params)
    assert PHASE in phases
    monkeypatch.setattr(time, "monotonic", lambda: float(len(seen)))  # a round takes a second
    estimator = SparkBoostRegressor(featuresCols=list(X), timeLimit=len(phases) + spare, **params)
    booster = estimator.setProgressListener(seen.append).fitPandas(SUM[:ROWS])
    assert [progress.phase for progress in seen] == phases
    assert_same_trees(booster.ensemble, free.ensemble)


@pytest.mark.newest_spark_only
def test_the_trial_resumes_on_spark_to_the_same_model(spark, tmp_path):
    def stop(progress):
        if (progress.phase, progress.round) == (PHASE, 50):  # at its first checkpoint
            raise KeyboardInterrupt

    seen, params = [], {"preset": "auto", "maxIter": 150}
    estimator = SparkBoostRegressor(featuresCols=list(X), checkpointPath=str(tmp_path), **params)
    df = spark.createDataFrame(SUM[:ROWS])
    with pytest.raises(KeyboardInterrupt):
        estimator.setProgressListener(stop).fit(df)
    model = estimator.setProgressListener(seen.append).fit(df.repartition(3))
    assert seen[0].phase == PHASE
    assert seen[0].round > 50
    assert model.summary.chosen["maxDepth"] < 7
    assert_same_trees(model.booster.ensemble, fitted(SUM, **params)[0].ensemble)
