"""Metrics, thresholds, segments, reasons and permutation importance, beside scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from sparkboost import (
    Booster,
    InputError,
    SparkBoostClassifier,
    SparkBoostEvaluator,
    SparkBoostPerKey,
    SparkBoostRanker,
    SparkBoostRegressor,
)
from sparkboost.core.losses.gains import MOST_CELLS, OrderedSums
from tests.support import kinds
from tests.support.frames import vector_frame
from tests.support.loans import FEATURES, loans

TABLE = loans(1500, seed=1).assign(id=np.arange(1500))


@pytest.fixture(scope="module")
def df(spark):
    return spark.createDataFrame(TABLE).repartition(3)


@pytest.fixture(scope="module")
def model(spark):
    stage = SparkBoostClassifier(featuresCols=FEATURES, maxIter=8, maxDepth=3)
    return stage.fit(spark.createDataFrame(loans()))


def expected_metrics(labels, found, weights, threshold):
    fpr, tpr, _ = metrics.roc_curve(labels, found, sample_weight=weights)
    called, given = found > threshold, {"sample_weight": weights}
    return {
        "precision": metrics.precision_score(labels, called, **given),
        "recall": metrics.recall_score(labels, called, **given),
        "f1": metrics.f1_score(labels, called, **given),
        "brier": metrics.brier_score_loss(labels, found, **given),
        "ks": np.abs(tpr - fpr).max(),
        "gini": 2 * metrics.roc_auc_score(labels, found, **given) - 1,
        "error@0.3": 1 - metrics.accuracy_score(labels, found > 0.3, **given),
        "f1@0.2": metrics.f1_score(labels, found > 0.2, **given),
    }


@pytest.mark.parametrize("weight", [None, "weight"])
def test_the_metrics_are_scikit_learns_in_every_place(model, df, weight):
    found, weights = model.booster.predict(TABLE), TABLE[weight] if weight else None
    expected = expected_metrics(TABLE["label"], found, weights, 0.4)
    own = model.copy({model.threshold: 0.4} | ({model.weightCol: weight} if weight else {}))
    assert own.evaluate(df, list(expected)) == pytest.approx(expected)
    if not weight:
        assert own.booster.evaluate(TABLE, list(expected)) == pytest.approx(expected)
    scored = own.transform(df).coalesce(1).localCheckpoint()
    for name in ("f1", "brier", "ks", "gini", "error@0.3") if weight else ():
        evaluator = SparkBoostEvaluator(metricName=name, weightCol=weight)
        assert evaluator.evaluate(scored) == pytest.approx(expected[name])
        assert evaluator.isLargerBetter() == (name in ("f1", "ks", "gini"))
    stage = SparkBoostClassifier(featuresCols=FEATURES, weightCol=weight, evalMetric=list(expected))
    fitted = stage.setParams(maxIter=3, execution="distributed", maxDepth=2).fit(df)
    expected = expected_metrics(TABLE["label"], fitted.booster.predict(TABLE), weights, 0.5)
    assert list(fitted.summary.final_scores.values()) == pytest.approx(list(expected.values()))
    assert fitted.booster.evaluate(TABLE, list(expected)) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["hist", "sampled"])
def test_gini_of_a_regression_is_the_covariance_with_the_ranks_normalised(method):
    table = kinds.table().assign(price=lambda own: own["price"] + 1e6)
    stage = SparkBoostRegressor(featuresCols=["a", "b"], labelCols=["price", "days"], maxIter=4)
    booster = stage.setParams(treeMethod=method, evalMetric="gini").fitPandas(table)
    price, found = table["price"], booster.predict(table)[:, 0]
    gini = np.cov(price, stats.rankdata(found))[0, 1] / np.cov(price, stats.rankdata(price))[0, 1]
    assert booster.summary.final_scores["train-gini[price]"] == pytest.approx(gini, 1e-5)


@given(st.integers(0, 2**32), st.integers(1, 5), st.sampled_from([10, 3 * MOST_CELLS]))
def test_ordered_sums_have_the_same_cells_in_any_order(seed, parts, rows):
    random = np.random.default_rng(seed)
    values = random.normal(random.normal() * 1000, size=rows)
    pieces = [OrderedSums.of(own, np.ones(len(own))) for own in np.array_split(values, parts)]
    total, whole = sum(pieces[1:], pieces[0]), OrderedSums.of(values, np.ones(rows))
    assert min(rows, MOST_CELLS / 2) <= len(total.keys) <= MOST_CELLS
    np.testing.assert_array_equal(total.keys, whole.keys)
    np.testing.assert_array_equal(total.sums, whole.sums)


def test_ks_of_many_rows_is_scipys():
    table = loans(100_000, seed=2)
    booster = SparkBoostClassifier(featuresCols=FEATURES, maxIter=40).fitPandas(table[:20_000])
    found = booster.predict(table)
    expected = stats.ks_2samp(found[table["label"] == 0], found[table["label"] == 1]).statistic
    assert booster.evaluate(table, "ks")["ks"] == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("weight", [None, "weight"])
def test_the_threshold_table_holds_scikit_learns_counts(model, df, weight):
    own = model.copy({model.weightCol: weight} if weight else {})
    table = own.thresholdTable(df, costs={"fp": 1, "fn": 5})
    pd.testing.assert_frame_equal(table, own.thresholdTable(df.coalesce(1), {"fp": 1, "fn": 5}))
    found, given = (
        model.booster.predict(TABLE),
        {"sample_weight": TABLE[weight] if weight else None},
    )
    for row in table[::7].itertuples():
        pair = TABLE["label"], found > row.threshold
        tn, fp, fn, tp = metrics.confusion_matrix(*pair, **given).ravel()
        precision = metrics.precision_score(*pair, zero_division=0, **given)
        f1, base = metrics.f1_score(*pair, **given), (tp + fn) / (tp + fp + fn + tn)
        expected = (tp, fp, fn, tn, precision, tp / (tp + fn), f1, precision / base, fp + 5 * fn)
        assert row[2:] == pytest.approx(expected)
    assert 0.1 < table["threshold"][table["cost"].idxmin()] < 0.3  # 1 / (1 + 5)


def test_each_segment_has_the_metrics_of_its_rows(model, spark):
    table = TABLE.assign(region=TABLE["country"].replace("PL", None), old=TABLE["age"] > 50)
    found = model.evaluate(spark.createDataFrame(table).repartition(3), by=["region", "old"])
    assert found["region"].fillna("").tolist() == np.repeat(["DE", "FR", "IT", ""], 2).tolist()
    for row in found.itertuples():
        is_there = table["region"].isna() if pd.isna(row.region) else table["region"] == row.region
        rows = table[is_there & (table["old"] == row.old)]
        loss = metrics.log_loss(rows["label"], model.booster.predict(rows))
        assert (row.rows, row.logloss) == (len(rows), pytest.approx(loss))


def test_segments_have_the_coverage_of_intervals_and_whole_queries(spark):
    table = kinds.table().assign(query=lambda own: own["id"] % 50 * 2)
    df = spark.createDataFrame(table.assign(half=table["query"] < 50)).repartition(3)
    model = kinds.estimator("quantiles").fit(df)
    low, _, high = model.booster.predict(table).T
    covered = table["price"].between(low, high).groupby(table["size"]).mean()
    assert model.evaluate(df, by="size")["coverage"].tolist() == pytest.approx(covered.tolist())
    ranker = SparkBoostRanker(featuresCols=["a"], labelCol="dear", groupCol="query", maxIter=2).fit(
        df
    )
    halves = [
        ranker.booster.evaluate(own)["ndcg@10"] for _, own in table.groupby(table["query"] < 50)
    ]
    assert ranker.evaluate(df, by="half")["ndcg@10"].tolist() == pytest.approx(halves)
    assert ranker.permutationImportance(df)["a"] > 0.1


def reasons_of(explained):
    return [row["reasons"] for row in sorted(explained.collect(), key=lambda row: row["id"])]


def test_reasons_are_the_largest_contributions_with_the_users_values(model, spark):
    table = TABLE[:200].assign(country=TABLE["country"].replace("PL", "new"))
    found = reasons_of(model.explain(spark.createDataFrame(table).replace(np.nan, None), top=3))
    shap = model.booster.contributions(table)[:, :-1]
    for reasons, values, (_, row) in zip(found, shap, table.iterrows(), strict=True):
        names = [FEATURES[at] for at in np.argsort(-np.abs(values))[:3]]
        cells = [None if pd.isna(row[name]) else str(row[name]) for name in names]
        assert [(own.feature, own.value) for own in reasons] == list(zip(names, cells, strict=True))
        assert [own.contribution for own in reasons] == [values[FEATURES.index(n)] for n in names]


def test_reasons_of_many_classes_are_the_predicted_ones_and_name_a_vectors_entries(spark):
    x = np.random.default_rng(0).normal(size=(300, 3)).round(2)
    df = vector_frame(spark, x * [1, 1, 0], np.digitize(x[:, 0] + x[:, 1] / 2, [-0.5, 0.5]))
    model = SparkBoostClassifier(maxIter=3, maxDepth=3).fit(df)
    shap = model.booster.contributions(x)[np.arange(300), model.booster.predict(x).argmax(axis=1)]
    for reasons, values, row in zip(reasons_of(model.explain(df, top=9)), shap, x, strict=True):
        expected = {f"f{at}": (str(row[at] + 0), values[at]) for at in (0, 1)}
        assert {own.feature: (own.value, own.contribution) for own in reasons} == expected


def test_each_keys_rows_are_explained_by_its_model(df):
    stage = SparkBoostClassifier(featuresCols=["income", "age"], maxIter=3, maxDepth=2)
    models = SparkBoostPerKey(estimator=stage, keyCols=["product"]).fit(
        df.where("product != 'car'")
    )
    explained = models.explain(models.explain(df), top=1).toPandas().sort_values("id")
    assert (
        explained[explained["product"] == "car"][["reasons", "contributions"]].isna().all(axis=None)
    )
    rows = explained[explained["product"] == "home"]
    shap = models.booster("home").contributions(rows)
    np.testing.assert_allclose([list(own.values()) for own in rows["contributions"]], shap)
    largest = [abs(own[0]["contribution"]) for own in rows["reasons"]]
    np.testing.assert_allclose(largest, np.abs(shap[:, :-1]).max(axis=1))
    by_key = models.evaluate(df, ["logloss"], by="product").set_index("product")
    loss = metrics.log_loss(rows["label"], models.booster("home").predict(rows))
    assert (by_key.index.tolist(), by_key["logloss"]["home"]) == (
        ["card", "home"],
        pytest.approx(loss),
    )
    assert models.thresholdTable(df).loc[0, ["tp", "fp"]].sum() == by_key["rows"].sum()


def test_permutation_importance_is_the_loss_that_a_shuffle_adds(model, df):
    found, random = model.permutationImportance(df), np.random.default_rng(1)
    pd.testing.assert_series_equal(found, model.permutationImportance(df.coalesce(1)))

    def loss(table):
        return metrics.log_loss(table["label"], model.booster.predict(table))

    for name in FEATURES:
        shuffled = (TABLE.assign(**{name: random.permutation(TABLE[name])}) for _ in range(10))
        assert found[name] == pytest.approx(
            np.mean(list(map(loss, shuffled))) - loss(TABLE), abs=0.01
        )
    assert found.attrs == {"sample_rows": 1500, "total_rows": 1500}
    few = model.permutationImportance(df, "auc", maxRows=500)
    assert 400 < few.attrs["sample_rows"] < 600
    assert few.iloc[0] > 0.05


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, df: model.thresholdTable(df, {"miss": 1}), "costs is {'miss': 1}. Give"),
        (lambda model, df: model.thresholdTable(df, {"fp": "1"}), "costs is"),
        (lambda model, df: model.explain(df, top=0), "top is 0, but must"),
        (lambda model, df: model.evaluate(df, by="contry"), "Did you mean 'country'"),
        (lambda model, df: model.evaluate(df, "error@1.5"), "'error@1.5' is unknown"),
        (
            lambda _, df: (
                kinds.estimator("words")
                .fit(df.sparkSession.createDataFrame(kinds.table()))
                .thresholdTable(df)
            ),
            "two classes and one label",
        ),
        (lambda model, _: model.booster.evaluate(TABLE.assign(label=2)), "has the label 2"),
        (lambda model, _: model.booster.evaluate(TABLE[FEATURES]), "no column 'label'"),
    ],
)
def test_bad_requests_are_refused_by_name(model, df, call, message):
    with pytest.raises(InputError, match=message):
        call(model, df)


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_a_booster_has_the_summary_and_the_metrics_of_the_spark_model(spark, kind, tmp_path):
    booster, df = kinds.booster(kind, weightCol="weight"), spark.createDataFrame(kinds.table())
    model = kinds.estimator(kind, weightCol="weight").fit(df)
    pd.testing.assert_frame_equal(booster.summary.history, model.summary.history)
    assert (booster.summary.rows, booster.summary.warnings) == (
        model.summary.rows,
        model.summary.warnings,
    )
    booster.save(tmp_path / "model.json")
    found = Booster.load(tmp_path / "model.json").evaluate(kinds.table())
    expected = model.copy({model.threshold: 0.5} if kind == "labels" else {}).evaluate(df)
    assert found == pytest.approx(expected)


def test_a_booster_from_pandas_keeps_the_thresholds():
    booster = SparkBoostClassifier(featuresCols=FEATURES, maxIter=5, threshold=0.3).fitPandas(TABLE)
    recall = metrics.recall_score(TABLE["label"], booster.predict(TABLE) > 0.3)
    assert booster.evaluate(TABLE, "recall") == pytest.approx({"recall": recall})
    table, thresholds = TABLE.assign(label=TABLE["label"] + (TABLE["age"] > 50)), [0.6, 0.1, 0.3]
    stage = SparkBoostClassifier(featuresCols=FEATURES, maxIter=5, thresholds=thresholds)
    booster = stage.fitPandas(table)
    wrong = (booster.predict(table) / thresholds).argmax(axis=1) != table["label"]
    assert booster.evaluate(table, "merror") == pytest.approx({"merror": wrong.mean()})
