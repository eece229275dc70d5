"""A model of `preset="best"` takes raw columns everywhere, although its trees test crosses."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st

from sparkboost import Booster, InputError, SparkBoostRegressionModel, SparkBoostRegressor
from sparkboost.core.data.matrix import dense_features
from sparkboost.core.document import with_checksum
from sparkboost.core.features.crosses import DatePart
from sparkboost.core.features.times import Timestamp
from sparkboost.core.model.formats import native
from tests.support.frames import column_values

FEATURES = ["debt", "income", "user", "item", "moment"]


def table(rows, seed):
    rng, tastes = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(12, 12))
    (debt, income), (user, item) = rng.lognormal(size=(2, rows)), rng.integers(12, size=(2, rows))
    moment = pd.Timestamp("2023-01-01", tz="UTC") + pd.to_timedelta(
        rng.integers(17_000, size=rows) * 60 + 30, "min"
    )
    label = (
        2 * (debt / income > 1) + tastes[user, item] + 2 * (moment.weekday >= 5) + moment.hour / 12
    )
    names = {"user": np.char.add("u", user.astype(str)), "item": np.char.add("i", item.astype(str))}
    return pd.DataFrame(
        {
            "id": range(rows),
            "debt": debt,
            "income": income,
            **names,
            "moment": moment,
            "label": label,
        }
    )


TABLE, NEW = table(4000, 0), table(600, 1)
TABLE.loc[0, ["user", "item"]] = "the only user", "the only item"
ODD = NEW.copy()
for at, (name, value) in enumerate(
    [
        *((name, None) for name in FEATURES),
        ("income", 0),
        ("debt", np.inf),
        ("income", -np.inf),
        ("user", "new"),
    ]
):
    ODD.loc[at::17, name] = value


def best(**params):
    params = {"maxIter": 25, "maxDepth": 4} | params
    return SparkBoostRegressor(featuresCols=FEATURES, preset="best", **params)


@pytest.fixture(scope="module")
def booster():
    return Booster(native.loads(native.dumps(best().fitPandas(TABLE).ensemble)))


def test_crosses_find_what_a_plain_model_misses(booster):
    plain = best().setPreset("auto").fitPandas(TABLE)
    ours, theirs = (np.std(own.predict(NEW) - NEW["label"]) for own in (booster, plain))
    assert ours < 0.4 * theirs
    text = booster.to_debug_string()
    assert "effect(user & item)" in text or "effect(item & user)" in text
    assert "(weekday(moment) < " in text
    assert "(hour(moment) < " in text
    assert {group.kind for group in booster.ensemble.derived.groups} >= {"arithmetic", "projection"}
    assert "the only" not in native.dumps(booster.ensemble)


def test_contributions_sum_to_the_margin_by_the_user_s_columns(booster):
    shap = booster.contributions(ODD)
    assert shap.shape == (len(ODD), len(FEATURES) + 1)
    np.testing.assert_allclose(shap.sum(axis=1), booster.predict(ODD), atol=1e-9)
    sizes = np.abs(booster.contributions(NEW)).mean(axis=0)
    assert sizes[:4] == pytest.approx(sizes[[1, 0, 3, 2]], rel=0.3)
    gains = sum(tree.nodes["gain"][~tree.is_leaf].sum() for tree in booster.ensemble.trees)
    assert booster.importance("total_gain").sum() == pytest.approx(gains)


def test_onnx_computes_them(booster, tmp_path):
    booster.save_onnx(tmp_path / "model.onnx")
    inputs = {name: ODD[name].to_numpy("f4") for name in ("debt", "income")}
    inputs |= {name: ODD[name].fillna("").to_numpy(object) for name in ("user", "item")}
    inputs["moment"] = (ODD["moment"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy("f4")
    found = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)[0]
    np.testing.assert_allclose(found.ravel(), booster.predict(ODD), atol=1e-4)


def test_spark_and_sql_compute_them_and_the_report_shows_the_blend(spark, booster, tmp_path):
    df, expected = spark.createDataFrame(ODD), booster.predict(ODD)
    scored = (
        SparkBoostRegressionModel(booster)
        .transform(df)
        .selectExpr("*", f"{booster.to_sql()} AS sql")
    )
    np.testing.assert_array_equal(column_values(scored, "prediction"), expected)
    np.testing.assert_allclose(column_values(scored, "sql"), expected, atol=1e-5)
    model = best(maxIter=4, validationFraction=0.2).fit(rows := spark.createDataFrame(TABLE))
    assert sum(member["weight"] for member in model.summary.members) == pytest.approx(1)
    model.writeReport(rows, tmp_path / "report.html")
    assert "crosses to choose from" in (tmp_path / "report.html").read_text()


def test_encode_supplies_them_to_xgboost(booster, tmp_path):
    with pytest.warns(UserWarning, match=r"crosses, which the file takes as more columns"):
        booster.save_xgboost(tmp_path / "model.json")
    rows = booster.encode(ODD)
    found = xgboost.Booster(model_file=tmp_path / "model.json").inplace_predict(rows)
    np.testing.assert_allclose(found, booster.predict(ODD), atol=1e-4)
    np.testing.assert_array_equal(booster.predict(rows), booster.predict(ODD))


def test_constraints_still_hold():
    booster = best(monotoneConstraints={"debt": -1, "moment": 1}).fitPandas(TABLE)
    later = NEW.assign(moment=NEW["moment"] + pd.Timedelta(days=2))
    assert (booster.predict(NEW.assign(debt=2 * NEW["debt"])) <= booster.predict(NEW)).all()
    assert (booster.predict(later) >= booster.predict(NEW)).all()
    apart = best(interactionConstraints=[["debt", "user"]]).fitPandas(TABLE)
    change = apart.predict(NEW.assign(income=1)) - apart.predict(NEW.assign(income=2))
    assert np.ptp(change) < 1e-9


def test_a_fit_cannot_go_on_from_crosses_or_search_from_a_model(booster):
    with pytest.raises(InputError, match="has crosses from preset='best'"):
        SparkBoostRegressor(featuresCols=FEATURES).setInitialModel(booster).fitPandas(TABLE)
    with pytest.raises(InputError, match="preset='best' cannot go with an initial model"):
        best().setInitialModel(booster).fitPandas(TABLE)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("arithmetic", {"second": 5}),
        ("date_part", {"column": 0}),
        ("projection", {"columns": [1, 0]}),
        ("projection", {"weights": []}),
        ("pair_statistics", {"pairs": 1}),
    ],
)
def test_a_damaged_cross_is_refused(booster, kind, change):
    document = json.loads(native.dumps(booster.ensemble))
    del document["checksum"]
    next(group for group in document["derived"] if group["kind"] == kind).update(change)
    with pytest.raises(InputError, match="derived"):
        native.loads(json.dumps(with_checksum(document)))


@given(st.datetimes(pd.Timestamp("1902-01-01"), pd.Timestamp("2099-01-01")))
def test_the_parts_of_a_date_are_those_of_pandas(moment):
    moment = pd.Timestamp(moment).floor("s")
    origin = moment.timestamp() // 2**20 * 2**20
    rows = dense_features(np.array([[moment.timestamp() - origin]]))
    found = [part.compute(rows).item() for part in DatePart.all_of(0, Timestamp(origin=origin))]
    assert found == [moment.hour, moment.isoweekday(), moment.day, moment.dayofyear]
