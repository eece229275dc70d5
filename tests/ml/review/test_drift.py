"""A model's profile, and what it finds in other rows."""

import json
import pickle
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.ml.feature import VectorAssembler

from sparkboost import Booster, InputError, SparkBoostClassifier, SparkBoostRegressor
from sparkboost.cluster.blocks import BlockTable
from sparkboost.core.model.formats import native
from sparkboost.ml.fitting import steps
from tests.support import kinds, suite
from tests.support.loans import BREAKS, FEATURES, broken, loans
from tests.support.pages import ParsedPage


def stage(**params):
    return SparkBoostClassifier(**{"featuresCols": FEATURES, "maxIter": 8, "maxDepth": 3} | params)


@cache
def booster(**params):
    return stage(**params).fitPandas(loans())


def by_feature(table):
    return table.set_index("feature")


def stability(before, now):
    before, now = (np.maximum(np.divide(own, sum(own)), 1e-4) for own in (before, now))
    return np.sum((now - before) * np.log(now / before))


@pytest.mark.parametrize("weight", [None, "weight"])
def test_psi_is_numpys_under_any_partitioning(spark, weight):
    train, new = loans(), loans(1500, seed=1)
    new = new.assign(income=new["income"] * 1.3, country=new["country"].replace("PL", "CZ"))
    model = stage(weightCol=weight).fit(spark.createDataFrame(train).repartition(3))
    assert native.dumps(model.booster.ensemble) == native.dumps(booster(weightCol=weight).ensemble)
    borders = [-np.inf, *model.booster.ensemble.profile.features[0].borders, np.inf]

    def counts(table):
        weights = table[weight] if weight else pd.Series(1.0, table.index)
        present = table["income"].notna()
        income = np.histogram(table["income"][present], borders, weights=weights[present])[0]
        countries = [
            weights[table["country"] == own].sum() for own in ["DE", "FR", "IT", "PL", "CZ"]
        ]
        return [*income, weights[~present].sum()], countries

    found = model.drift(spark.createDataFrame(new.drop(columns="label")).repartition(5))
    expected = list(map(stability, counts(train), counts(new)))
    assert by_feature(found)["psi"][["income", "country"]].tolist() == pytest.approx(expected, 1e-3)
    assert found["feature"].tolist() == [*FEATURES, "prediction"]
    pd.testing.assert_frame_equal(found, model.booster.drift(new))
    shares = [
        np.average(own, weights=new[weight] if weight else None)
        for own in (new["income"].isna(), new["country"] == "CZ")
    ]
    assert [found["missing"][0], found["unseen"][2]] == pytest.approx(shares)
    assert found["gain_share"][:4].tolist() == pytest.approx(model.featureImportances.toArray())


@pytest.mark.parametrize("encoding", ["auto", "sets", "target"])
@pytest.mark.parametrize("way", BREAKS)
def test_a_change_is_found_and_named(way, encoding):
    table, name = broken(loans(seed=1), way)
    model = booster(categoryEncoding=encoding)
    assert model.drift(loans(seed=1)).attrs["findings"] == []
    found = model.drift(table)
    named = [text.split()[0] for text in found.attrs["findings"] if not text.startswith("The pre")]
    assert named == [repr(name)]
    row = by_feature(found).loc[name]
    assert row["psi"] > 2
    assert (row["unseen"], row["missing"] == 1) == (way == "spelling", way == "emptied")


def test_rows_without_the_weights_are_compared_with_the_unweighted_profile():
    table = loans()
    table["weight"] = np.where(table["country"] == "PL", 50, 1)
    model = stage(weightCol="weight").fitPandas(table)
    for rows in (table, table.drop(columns="weight")):
        assert model.drift(rows)["psi"].max() < 1e-4


@pytest.mark.parametrize("name", [*suite.TUNED, *suite.UNSEEN])
def test_half_of_a_public_table_has_no_drift_from_the_other_and_no_leak(real_data, name):
    *parts, has_classes = suite.split(real_data, name)
    table = pd.concat(parts).sample(frac=1, random_state=0)
    kind = SparkBoostClassifier if has_classes else SparkBoostRegressor
    estimator = kind(featuresCols=list(table.columns.drop("label")), maxIter=10)
    model = estimator.fitPandas(table[::2])
    assert model.drift(table[1::2]).attrs["findings"] == []
    assert not [text for text in model.summary.warnings if "leave it out" in text]


def test_one_very_common_row_does_not_distort_the_profile():
    table = loans(30_000)
    for copied in range(4):
        rows = pd.concat([table, table.loc[[copied] * 20_000]])
        assert stage(maxIter=1).fitPandas(rows).drift(rows)["psi"].max() < 1e-4


@settings(max_examples=25)
@given(st.lists(st.floats(width=32), min_size=1, max_size=12), st.integers(1, 300))
def test_any_numbers_have_no_drift_from_themselves_and_no_small_bin(values, rows):
    x = np.random.default_rng(rows).choice(values, rows)
    table = pd.DataFrame({"x": x, "label": np.arange(rows) % 3})
    model = SparkBoostRegressor(featuresCols=["x"], maxIter=2).fitPandas(table)
    model = Booster(native.loads(native.dumps(model.ensemble)))
    assert model.drift(table)["psi"].max() < 1e-6
    bins = model.ensemble.profile.features[0]
    assert len(bins.borders) == 0 or bins.shares[0, :-2].min() * rows > 9.99


def test_the_profile_holds_no_rare_value():
    table = loans(300)
    table.loc[:3, "country"] = "XX"
    model = stage().fitPandas(table)
    income, _, country, _ = model.ensemble.profile.features.values()
    assert len(income.borders) == 9
    assert not np.isin(income.borders, table["income"].astype(np.float32)).any()
    assert "XX" not in np.array(model.categories["country"])[country.borders.astype(int)]


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_every_kind_of_prediction_is_watched_and_keeps_its_profile(kind):
    model, table = pickle.loads(pickle.dumps(kinds.booster(kind))), kinds.table()
    assert model.drift(table).attrs["findings"] == []
    assert by_feature(model.drift(table.assign(a=table["a"] + 3, b=2.0)))["psi"]["prediction"] > 0.1


def test_the_entries_of_a_vector_are_watched(spark):
    assembler = VectorAssembler(inputCols=["age", "weight"], outputCol="features")
    df = spark.createDataFrame(loans())
    model = SparkBoostClassifier(maxIter=2).fit(assembler.transform(df))
    found = model.drift(assembler.transform(df.withColumn("age", df["age"] * 12)))
    assert (found["psi"][:2] > 1).tolist() == [True, False]


def test_a_continued_fit_has_the_profile_of_its_own_rows():
    later, _ = broken(loans(seed=1), "unit")
    model = stage().setInitialModel(booster()).fitPandas(later)
    assert model.drift(later).attrs["findings"] == []
    assert "'income'" in model.drift(loans()).attrs["findings"][0]


def test_a_model_without_a_profile_and_a_table_without_rows_say_so(spark, tmp_path):
    booster().save_xgboost(tmp_path / "model.json")
    with pytest.raises(InputError, match="has no profile"):
        Booster.load_xgboost(tmp_path / "model.json").drift(loans())
    df = spark.createDataFrame(loans(50))
    with pytest.raises(InputError, match="has no rows"):
        stage().fit(df).drift(df.limit(0))


def test_the_report_shows_what_has_moved_and_what_a_threshold_does(spark, tmp_path):
    model = stage().fit(spark.createDataFrame(loans()))
    table, _ = broken(loans(seed=1), "spelling")
    model.writeReport(spark.createDataFrame(table), tmp_path / "report.html")
    page = ParsedPage((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.after("Drift", 2)[1].startswith("Broken feed: 'country' is unseen in 100%")
    assert {"DE", "(unseen)", "training", "now"} <= set(page.figures["Drift of country"])
    assert {"precision", "recall", "f1"} <= set(page.figures["Choosing a threshold"])
    assert "lift" in page.figures["Lift"]


def test_the_profile_is_small():
    document = native.to_document(booster().ensemble)
    assert len(json.dumps(document["profile"])) < 300 * len(FEATURES)


def claims(seed, share, rows=5000):
    random = np.random.default_rng(seed)
    amount = np.where(random.random(rows) < share, random.lognormal(3, 1, rows), 0)
    table = pd.DataFrame({"amount": amount, "flag": 1 * (random.random(rows) < 0.004)})
    label = np.log1p(amount) + 8 * table["flag"] + random.normal(size=rows)
    return table.assign(label=label, weight=random.lognormal(0, 2, rows))


@pytest.mark.parametrize("share", [0.05, 0.15, 0.5])
def test_a_change_is_found_in_columns_that_are_mostly_zero(share):
    model = SparkBoostRegressor(featuresCols=["amount", "flag"], maxIter=3)
    model, new = model.fitPandas(claims(0, share)), claims(1, share)
    assert model.drift(new).attrs["findings"] == []
    for name, values in {"amount": new["amount"] * 100, "flag": 1}.items():
        assert repr(name) in " ".join(model.drift(new.assign(**{name: values})).attrs["findings"])


def test_very_uneven_weights_raise_no_alarm(spark):
    model = SparkBoostRegressor(featuresCols=["amount", "flag"], weightCol="weight", maxIter=3)
    model = model.fit(spark.createDataFrame(claims(0, 1)))
    tables = [claims(seed, 1, 3000) for seed in range(1, 20)]
    assert [model.booster.drift(table).attrs["findings"] for table in tables] == [[]] * 19
    assert model.drift(spark.createDataFrame(tables[0])).attrs["findings"] == []
    assert model.booster.drift(tables[0].eval("amount = 100 * amount")).attrs["findings"]


def visits(seed, start, days, customers, rows=3000):
    random = np.random.default_rng(seed)
    day = pd.Timestamp(start) + pd.to_timedelta(np.sort(random.integers(0, days, rows)), "D")
    who, order = random.integers(0, customers, rows), seed * rows + np.arange(rows) // 4
    label = np.sin(who) + np.sin(order) + day.month + random.normal(0, 0.3, rows)
    names = {"customer": [f"c{own}" for own in who], "order": [f"o{own}" for own in order]}
    return pd.DataFrame({"day": day, "month": day.strftime("%b"), "label": label, **names})


@pytest.mark.parametrize("days", [60, 91, 180])
@pytest.mark.parametrize("customers", [280, 320, 600, 1500])
def test_time_tells_ids_that_return_from_orders_and_months(customers, days):
    stage = SparkBoostRegressor(featuresCols=["customer", "order", "month"], timeCol="day")
    model = stage.setMaxIter(20).fitPandas(visits(0, "2024-01-01", days, customers))
    new = visits(1, "2024-07-01", 30, customers)

    def unseen(table):
        return [
            text.split("'")[1] for text in model.drift(table).attrs["findings"] if "unseen" in text
        ]

    assert unseen(new) == []
    assert unseen(new.assign(customer=new["customer"].str.upper())) == ["customer"]


def test_a_large_table_is_profiled_from_excerpts_as_from_all_its_rows(spark):
    table = loans(50_000).assign(held=lambda own: own.index % 7 == 0)
    table.loc[::5, "weight"] = 0
    own = stage(weightCol="weight", validationIndicatorCol="held", maxIter=2)
    with mock.patch.object(steps, "SAMPLE_ROWS", 300):
        with mock.patch.object(BlockTable, "fold", side_effect=AssertionError):
            model = own.fit(spark.createDataFrame(table).repartition(3))
        assert native.dumps(model.booster.ensemble) == native.dumps(own.fitPandas(table).ensemble)
    assert 200 < model.booster.ensemble.profile.rows < 400
