"""Weighted sums of several numbers, on which `preset="best"` may split."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from sparkboost import Booster, InputError, SparkBoostRegressor
from sparkboost.core.data.matrix import dense_features
from sparkboost.core.document import with_checksum
from sparkboost.core.model.formats import native
from sparkboost.core.training.projecting import Numbers
from tests.support.frames import column_values

SLOPES = np.array([2, -2, 1, 1, -1, 1, 1, -1, 1, 1, 0, 0])
UNITS = 10.0 ** (np.arange(12) - 5)
FEATURES = [f"x{at}" for at in range(12)]


def table(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 12))
    return pd.DataFrame(x * UNITS, columns=FEATURES).assign(
        id=range(rows), label=x @ SLOPES + rng.normal(size=rows) / 4
    )


TABLE, NEW = table(2000, 0), table(500, 1)
ODD = NEW.copy()
for at, value in enumerate([np.nan, np.inf, -np.inf, 1e30, 0]):
    ODD.loc[at::7, FEATURES[at::5]] = value


def fitted(preset, seed=0):
    estimator = SparkBoostRegressor(featuresCols=FEATURES, preset=preset, maxIter=40, seed=seed)
    return estimator.fitPandas(TABLE)


@pytest.fixture(scope="module")
def booster():
    return Booster(native.loads(native.dumps(fitted("best").ensemble)))


def test_a_slope_across_many_columns_is_learned(booster):
    ours, plain = (np.std(own.predict(NEW) - NEW["label"]) for own in (booster, fitted("auto")))
    assert ours < 0.7 * plain
    assert "(projection(" in booster.to_debug_string()


def test_each_column_is_credited_with_its_own_term(booster):
    shap, terms = booster.contributions(NEW), NEW[FEATURES].to_numpy() / UNITS * SLOPES
    for at in range(10):
        assert np.corrcoef(shap[:, at], terms[:, at])[0, 1] > 0.85
    assert np.abs(shap[:, 10:12]).mean() < 0.15 * np.abs(shap[:, 2:4]).mean()
    np.testing.assert_allclose(booster.contributions(ODD).sum(1), booster.predict(ODD), atol=1e-9)
    boosters = (
        booster,
        fitted("best", seed=1),
        fitted("best", seed=2),
    )  # one seed moves it by 0.02
    gains = sum(own.importance("total_gain").reindex(FEATURES) for own in boosters)
    np.testing.assert_allclose(gains / gains.sum(), SLOPES**2 / (SLOPES**2).sum(), atol=0.05)


def test_rows_without_weight_shape_no_cross():
    idle = table(1000, 2).assign(x0=lambda own: 100 * own["x0"], w=0.0)
    estimator = SparkBoostRegressor(featuresCols=FEATURES, preset="best", maxIter=10, weightCol="w")
    groups = estimator.fitPandas(pd.concat([TABLE.assign(w=1.0), idle])).ensemble.derived.groups
    highs = [own.scales.highs[0] for own in groups if own.kind == "projection" and 0 in own.numbers]
    assert highs[0] == pytest.approx(TABLE["x0"].quantile(0.99), rel=0.01)


def test_a_row_alone_and_the_exports_give_the_same_sums(spark, booster, tmp_path):
    expected = booster.predict(ODD)
    assert [booster.predict(ODD[at : at + 1])[0] for at in range(20)] == list(expected[:20])
    booster.save_onnx(tmp_path / "model.onnx")
    inputs = {name: ODD[name].to_numpy("f4") for name in FEATURES}
    found = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)[0]
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-4)
    scored = spark.createDataFrame(ODD).selectExpr("id", f"{booster.to_sql()} AS sql")
    np.testing.assert_allclose(column_values(scored, "sql"), expected, atol=1e-5)


@pytest.mark.parametrize(("name", "value"), [("spreads", 0), ("lows", 1e300), ("weights", 0)])
def test_a_damaged_scale_is_refused(booster, name, value):
    document = json.loads(native.dumps(booster.ensemble))
    next(own for own in document["derived"] if own["kind"] == "projection")[name][0] = value
    with pytest.raises(InputError, match="a projection with finite weights and scales"):
        native.loads(json.dumps(with_checksum(document)))


def test_axes_and_slopes_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 4)) @ (np.eye(4) + rng.random((4, 4)) / 2)
    numbers = Numbers.of(dict(enumerate(x.T)))
    y = numbers.standardised.T @ [1, -2, 3, 0.5]
    theirs = [
        *PCA().fit(numbers.standardised.T).components_,
        LinearRegression().fit(numbers.standardised.T, y).coef_,
    ]
    for own, direction in zip([*numbers.axes(), *numbers.slopes(y[:, None])], theirs, strict=True):
        assert abs(own.weights @ direction) == pytest.approx(np.linalg.norm(direction), rel=1e-4)


_FLOATS = st.floats(width=32, allow_infinity=False) | st.sampled_from([0.0, 1.0, np.nan])


@given(st.lists(st.tuples(_FLOATS, _FLOATS, _FLOATS), min_size=1, max_size=30))
def test_any_numbers_give_finite_sums(rows):
    features = dense_features(np.array(rows, np.float32))
    if (numbers := Numbers.of(dict(enumerate(features.values.T)))) is None:
        varying = [len(set(own[own == own])) > 1 for own in features.values.T]
        assert sum(varying) < 2
        return
    for own in (*numbers.axes(), *numbers.random_directions({0: 1, 1: 2, 2: 3}, seed=0)):
        assert np.isfinite(own.compute(features)).all()
