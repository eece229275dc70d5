"""Ids under the default settings: no cliff, no leak, and no one's record in the model."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from sparkboost import InputError, SparkBoostClassifier, SparkBoostRanker, SparkBoostRegressor
from sparkboost.cluster.storing.locating import locate
from sparkboost.core.model.formats import native
from tests.support import category_sweep as sweep
from tests.support import faults
from tests.support.category_sweep import Case

STOPPING = {"validationFraction": 0.2, "earlyStoppingRounds": 10, "maxIter": 300}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(stage, table, features, **params):
    ids = [name for name in features if name in ("id", "brand", "device")]
    return stage(featuresCols=features, categoricalCols=ids or None, **params).fitPandas(table)


def rmse(booster, table):
    return np.sqrt(np.mean((booster.predict(table) - table["label"]) ** 2))


@pytest.mark.parametrize(
    "case",
    [
        *(Case(categories=n, signal="slope") for n in (4, 64, 65, 1000)),
        *(Case(rows=n, is_alone=True) for n in (1, 3, 100)),
        *(Case(classes=n, signal=signal) for n, signal in ((2, "slope"), (10, "none"))),
        *(Case(duplicates=n, signal=signal) for n, signal in ((2, "none"), (8, "mean"))),
    ],
    ids=lambda case: "-".join(map(str, case)),
)
def test_no_table_of_the_sweep_is_much_worse_than_lightgbm(case):
    assert sweep.of_sparkboost(case) <= sweep.allowed(
        sweep.of_lightgbm(case), sweep.of_constant(case)
    )


def skus(rng):
    ids = rng.integers(500, size=50_000)
    return pd.DataFrame({"id": ids, "brand": ids % 20, "label": rng.integers(2, size=500)[ids]})


def test_an_id_that_decides_the_label_is_learned(rng):
    table = skus(rng)
    booster = fitted(SparkBoostClassifier, table, ["id", "brand"], maxIter=10)
    assert roc_auc_score(table["label"], booster.predict(table)) == 1


def test_the_order_of_the_targets_has_no_effect(rng):
    table = skus(rng).assign(noise=rng.normal(size=50_000))
    first, second = (
        fitted(SparkBoostRegressor, table, ["id", "brand"], labelCols=names, maxIter=20).predict(
            table
        )
        for names in (["label", "noise"], ["noise", "label"])
    )
    for label, noise in (first.T, second.T[::-1]):
        assert np.std(label - table["label"]) < 0.01
        assert np.std(noise - table["noise"]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("params", "most"), [(STOPPING, 0.70), ({}, 1.98)])
def test_upsampled_rows_do_not_see_their_own_label(rng, params, most):
    def table(share):
        columns = {"id": rng.integers(20_000, size=50_000), "device": rng.integers(4, size=50_000)}
        return pd.DataFrame(columns).assign(label=1 * (rng.random(50_000) < share))

    train, test = table(0.1), table(0.5)
    train = train.loc[train.index.repeat(1 + 8 * train["label"])]
    booster = fitted(SparkBoostClassifier, train, ["id", "device"], **params)
    assert log_loss(test["label"], booster.predict(test)) < most


@pytest.mark.parametrize("copies", [7, 8, 50])
def test_a_copied_table_with_few_rows_an_id_leaks_no_label(rng, copies):
    def table():
        x, label = rng.normal(size=(2, 4000))
        return pd.DataFrame({"id": rng.integers(1500, size=4000), "x": x, "label": label})

    once = table()
    booster = fitted(SparkBoostRegressor, pd.concat([once] * copies), ["id", "x"], **STOPPING)
    assert rmse(booster, table()) < 1.05
    singles = once["id"].value_counts().loc[lambda counts: counts == 1].index
    assert not set(map(str, singles)) & set(booster.categories["id"])


@pytest.mark.parametrize("shops", [64, 65])
def test_shops_that_differ_in_slope_or_spread_are_learned(rng, shops):
    ids, x, noise = rng.integers(shops, size=600 * shops), *rng.normal(size=(2, 600 * shops))
    table = pd.DataFrame({"id": ids, "x": x, "label": 3 * rng.normal(size=shops)[ids] * x + noise})
    assert rmse(fitted(SparkBoostRegressor, table[::2], ["id", "x"]), table[1::2]) < 1.2
    table["label"] = noise * np.geomspace(0.1, 10, shops)[ids]
    booster = fitted(SparkBoostRegressor, table[::2], ["id"], quantileAlpha=[0.1, 0.9])
    low, high = booster.predict(table[1::2]).T
    covered = table[1::2]["label"].between(low, high).groupby(ids[1::2]).mean()
    assert 0.65 < covered.min() < covered.max() < 0.93


@pytest.mark.parametrize("classes", [100, 300])
def test_merchants_that_give_one_of_many_classes_are_learned(rng, classes):
    ids = rng.integers(1000, size=45_000)
    label = np.where(rng.random(len(ids)) < 0.95, ids, rng.permutation(len(ids))) % classes
    table = pd.DataFrame({"id": ids, "label": label})
    booster = fitted(SparkBoostClassifier, table[:40_000], ["id"], maxIter=10)
    assert (booster.predict(table[40_000:]).argmax(axis=1) == label[40_000:]).mean() > 0.94


def months(rng, customers=8000, frailty=0.0):
    """A row for each customer and month. Each has about a 10% chance to be the last."""
    lives = rng.geometric(0.1 * np.exp(frailty * rng.uniform(-1, 1, customers)))
    ids = np.repeat(np.arange(customers), lives)
    table = pd.DataFrame({"id": ids, "tenure": pd.Series(ids).groupby(ids).cumcount() + 1})
    table["month"] = rng.integers(30, size=customers)[ids] + table["tenure"]
    table["label"] = 1 * (table["tenure"] == lives[ids])
    return table[table["month"] <= 24], table[table["month"].between(25, 30)]


@pytest.mark.parametrize("frailty", [0, 0.7])
@pytest.mark.parametrize("time", [None, "month"])
def test_a_customer_s_number_of_rows_does_not_give_the_future_away(rng, time, frailty):
    train, test = months(rng, frailty=frailty)
    booster = fitted(SparkBoostClassifier, train, ["id", "tenure"], timeCol=time, **STOPPING)
    constant = log_loss(test["label"], np.full(len(test), train["label"].mean()))
    assert log_loss(test["label"], booster.predict(test)) < (1.03 * constant if time else 0.47)


def test_with_times_the_statistics_of_earlier_rows_are_learned_from(rng):
    ids = rng.integers(2000, size=20_000)
    label = rng.normal(size=2000)[ids] + rng.normal(size=len(ids)) / 2
    table = pd.DataFrame({"id": ids, "day": np.arange(len(ids)) // 50, "label": label})
    booster = fitted(SparkBoostRegressor, table[:16_000], ["id"], timeCol="day", **STOPPING)
    assert rmse(booster, table[16_000:]) < 0.6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"day": [None, *range(99)]}, "Column 'day' has 1 null or NaN times"),
        ({"day": pd.Timestamp("2024-05-01")}, r"'day' \(timeCol\) is 2024-05-01T00:00:00 in every"),
        ({"label": [*"ab" * 45, *"c" * 10]}, "'c' first occurs at 90 .* rows start at 80"),
        ({"day": "Monday"}, "must hold dates, timestamps or numbers"),
    ],
)
def test_times_that_cannot_split_the_rows_are_refused(change, message):
    table = pd.DataFrame({"x": range(100), "day": range(100), "label": [0, 1] * 50}).assign(
        **change
    )
    with pytest.raises(InputError, match=message):
        fitted(SparkBoostClassifier, table, ["x"], timeCol="day", validationFraction=0.2)


def test_ids_beside_a_date_column_are_told_of_time_col(rng):
    train = months(rng, frailty=1.5)[0]
    train = train.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(30 * train["month"], "D"))
    with faults.logged() as log:
        fitted(SparkBoostClassifier, train, ["id"], maxIter=3, timeCol="day")
        assert not log
        fitted(SparkBoostClassifier, train, ["id"], maxIter=3)
    assert "If 'day' orders the rows, set it as timeCol" in log[0]


def test_a_query_lies_on_one_side_of_the_split_by_time(spark):
    rows = spark.range(400).selectExpr(
        "id % 7 AS x", "id % 3 AS label", "id DIV 10 AS group", "id DIV 10 + id % 10 AS hour"
    )
    ranker = SparkBoostRanker(
        featuresCols=["x"], timeCol="hour", validationFraction=0.25, maxIter=1
    )
    summary = ranker.fit(rows.repartition(3)).summary
    assert summary.rows["validation"] % 10 == 0
    assert 0 < summary.rows["validation"] < 200


def people(rng):
    age, jobs = rng.integers(20, 60, 2000), rng.integers(5, size=2000)
    table = pd.DataFrame({"age": age, "label": 1000 * (age + 9 * jobs + rng.normal(size=2000))})
    table["job"] = np.where(np.arange(2000) == 7, "astronaut", np.char.add("job", jobs.astype(str)))
    return table.assign(email=[f"person{at}@example.org" for at in range(2000)], country="Utopia")


PERSON = ["email", "age", "job", "country"]
SECRETS = ["example.org", "astronaut", "Utopia"]


@pytest.mark.parametrize("encoding", ["auto", "target", "sets"])
@pytest.mark.parametrize("copies", [1, 3])
def test_a_model_holds_nothing_of_one_row_or_of_an_unused_column(rng, encoding, copies, tmp_path):
    table = pd.concat([people(rng)] * copies)
    booster = fitted(SparkBoostRegressor, table, PERSON, categoryEncoding=encoding, maxIter=20)
    assert booster.categories == {
        "email": [],
        "job": [f"job{at}" for at in range(5)],
        "country": [],
    }
    booster.save_xgboost(tmp_path / "xgboost.json")
    texts = [
        native.dumps(booster.ensemble),
        (tmp_path / "xgboost.json").read_text(),
        booster.to_sql(),
    ]
    assert not [secret for secret in SECRETS for text in texts if secret in text]
    strangers = table.assign(email="new", job=table["job"].replace("astronaut", "new"))
    np.testing.assert_array_equal(booster.predict(strangers), booster.predict(table))
    assert rmse(booster, table) < 2000


@pytest.mark.parametrize("least", [1, 2, 4])
def test_min_category_rows_is_the_least_that_a_stored_category_has(least):
    ids = np.repeat(np.arange(200), 1 + np.arange(200) % 5)
    table = pd.DataFrame({"id": ids, "x": range(len(ids)), "label": ids % 2})
    booster = fitted(SparkBoostRegressor, table, ["id", "x"], minCategoryRows=least, maxIter=2)
    assert booster.categories["id"] == [str(at) for at in range(200) if 1 + at % 5 >= least]


def test_a_table_of_nothing_but_rare_categories_is_told_of_min_category_rows():
    table = pd.DataFrame({"word": [*"aabbcc"], "label": [1, 1, 5, 5, 9, 9]})
    with faults.logged() as log:
        fitted(SparkBoostRegressor, table, ["word"], maxIter=30)
    assert "No category of 'word' has minCategoryRows=2 rows" in log[0]
    advised = fitted(SparkBoostRegressor, table, ["word"], maxIter=30, minCategoryRows=1)
    assert advised.predict(table) == pytest.approx(table["label"], rel=0.05)


def test_checkpoints_and_the_report_hold_no_record_either(spark, rng, tmp_path):
    df = spark.createDataFrame(people(rng))
    params = {"checkpointPath": str(tmp_path / "rounds"), "maxIter": 3, "validationFraction": 0.2}
    model = SparkBoostRegressor(featuresCols=PERSON, **params).fit(df)
    model.writeReport(df, tmp_path / "report.html")
    model.save(str(tmp_path / "model"))
    files = [path.read_text(errors="replace") for path in tmp_path.rglob("*") if path.is_file()]
    assert not [secret for secret in SECRETS for text in files if secret in text]
    assert "table" not in json.loads(locate(spark, next(tmp_path.glob("rounds/round-*"))).read())
    assert (
        f"{model.summary.final_scores['validation-rmse']:,.0f}"
        in (tmp_path / "report.html").read_text()
    )


@pytest.mark.parametrize("encoding", ["auto", "target", "sets"])
def test_a_continued_fit_learns_new_categories_and_keeps_its_old_trees(rng, encoding):
    def table(worth):
        names = rng.choice(list(worth), 2000)
        return pd.DataFrame(
            {"word": names, "label": [worth[name] for name in names] + rng.normal(size=2000)}
        )

    old = {"b": 10, "d": -10, "f": 0}
    estimator = SparkBoostRegressor(featuresCols=["word"], categoryEncoding=encoding, maxIter=30)
    first = estimator.fitPandas(table(old))
    new = old | {"a": 100, "c": -100}
    second = estimator.setInitialModel(first).fitPandas(table(new))
    probe = pd.DataFrame({"word": [*new, "unseen", None]})
    np.testing.assert_allclose(second.predict(probe)[:5], list(new.values()), atol=0.6)
    np.testing.assert_array_equal(second.leaves(probe)[:, :30], first.leaves(probe))


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_fit_that_goes_on_with_the_same_customers_does_not_see_their_labels(rng, rows):
    ids, worth = np.repeat(np.arange(3000), rows), rng.normal(size=3000) / 2

    def table():
        x = rng.normal(size=len(ids))
        return pd.DataFrame(
            {"id": ids, "x": x, "label": x + worth[ids] + rng.normal(size=len(ids))}
        )

    earlier, test, params = table(), table(), {"maxIter": 30, "maxDepth": 3, "stepSize": 0.2}
    first = fitted(SparkBoostRegressor, earlier, ["id", "x"], **params)
    estimator = SparkBoostRegressor(featuresCols=["id", "x"], **params).setInitialModel(first)
    second = estimator.fitPandas(earlier.assign(x=earlier["x"] + 0.01))
    for new in (test, test.assign(id=ids + 5000)):
        assert rmse(second, new) < 1.02 * rmse(first, new)
