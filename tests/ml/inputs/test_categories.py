"""Ids and words from a DataFrame: which encoding each column gets, and that none is lost."""

import json
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.sql import functions as F

from sparkboost import Booster, InputError, SparkBoostRegressionModel, SparkBoostRegressor
from sparkboost.core.document import with_checksum
from sparkboost.core.features.encoder import Encoder
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.model.formats import native
from sparkboost.report.summaries import describe
from tests.support import faults
from tests.support.fitting import assert_close_at_scale, assert_same_trees, fit
from tests.support.frames import column_values
from tests.support.handmade import regression, stump
from tests.support.schemas import schema_of

ROWS, FIRST = 3000, 2**62  # no double tells two neighbours apart up there
_RANDOM = np.random.default_rng(0)
USERS, SHOPS = _RANDOM.integers(100, size=ROWS), _RANDOM.integers(6, size=ROWS)
TABLE = pd.DataFrame(
    {
        "id": np.arange(ROWS),
        "user": FIRST + USERS,
        "shop": 5 * SHOPS - 10,
        "word": [f"w{user:02}" for user in USERS],
        "label": USERS % 2 + SHOPS % 3 + _RANDOM.normal(size=ROWS) / 9,
    }
)
IDS = ["user", "shop"]


def regressor(**params):
    return SparkBoostRegressor(
        **{"featuresCols": IDS, "categoricalCols": IDS, "maxIter": 3} | params
    )


def by_word(**params):
    return regressor(**{"featuresCols": ["word"], "categoricalCols": None} | params)


@pytest.fixture(scope="module")
def df(spark):
    frame = spark.createDataFrame(TABLE).coalesce(2).cache()
    yield frame
    frame.unpersist()


@pytest.fixture(scope="module")
def model(df):
    return regressor(maxIter=20).fit(df)


def test_neighbouring_ids_of_64_bits_are_told_apart(df, model):
    predictions = column_values(model.transform(df), "prediction")
    assert np.std(predictions - TABLE["label"]) < 0.15
    np.testing.assert_array_equal(model.booster.predict(TABLE), predictions)
    np.testing.assert_array_equal(model.booster.predict(TABLE[IDS].to_numpy()), predictions)
    np.testing.assert_array_equal(model.booster.predict(model.booster.encode(TABLE)), predictions)
    assert model.booster.predict([int(TABLE["user"][0]), float(TABLE["shop"][0])]) == predictions[0]
    records = TABLE[IDS][:5].to_dict("records")
    np.testing.assert_array_equal(model.booster.predict(records), predictions[:5])


def test_the_summary_and_the_report_say_what_auto_chose_also_after_loading(model, tmp_path):
    model.save(str(tmp_path / "model"))
    loaded = SparkBoostRegressionModel.load(str(tmp_path / "model"))
    assert loaded.summary.encodings == {"user": "both", "shop": "both"}
    assert re.search(r"By both +user, shop\n", describe(loaded.booster))
    assert native.dumps(loaded.booster.ensemble) == native.dumps(model.booster.ensemble)


def test_spark_and_booster_agree_on_unseen_and_missing_ids(spark, model):
    rows = [(0, 7, 0), (1, -(2**63), 0), (2, None, 0), (3, FIRST, 99), (4, FIRST + 1, None)]
    frame = spark.createDataFrame(rows, "id int, user long, shop int")
    scored = model.copy().setContribCol("shap").setLeafCol("leaves").transform(frame)
    table = pd.DataFrame(rows, columns=["id", *IDS], dtype=object).astype("Int64")
    expected = model.booster.predict(table)
    assert column_values(scored, "prediction").tolist() == expected.tolist()
    np.testing.assert_array_equal(column_values(scored, "leaves"), model.booster.leaves(table))
    np.testing.assert_allclose(column_values(scored, "shap").sum(axis=1), expected)
    records = [{"user": user, "shop": shop} for _, user, shop in rows]
    assert model.booster.predict(records).tolist() == expected.tolist()
    assert model.booster.contributions(table).shape == (5, 3)
    assert model.booster.encode(table)[:2, 0].tolist() == [100, 100]


@pytest.mark.parametrize("kind", ["double", "decimal(9,2)", "string"])
def test_an_id_is_the_same_in_any_type(df, model, kind):
    cast = df.withColumn("shop", F.col("shop").cast(kind))
    expected = model.booster.predict(TABLE)
    np.testing.assert_array_equal(column_values(model.transform(cast), "prediction"), expected)
    convert = {"double": float, "string": str}.get(kind, Decimal)
    converted = TABLE.assign(shop=TABLE["shop"].map(convert))
    np.testing.assert_array_equal(model.booster.predict(converted), expected)


def test_the_missing_marker_is_no_id(df):
    booster = regressor(missing=-5).fit(df).booster
    assert booster.categories["shop"] == ["-10", "0", "5", "10", "15"]
    assert np.isnan(booster.encode({"user": FIRST, "shop": -5})[0, 1])
    assert len(regressor(missing=FIRST, maxIter=1).fit(df).booster.categories["user"]) == 99


def test_xgboost_takes_the_ids_themselves_from_an_export_with_names(model, tmp_path):
    model.booster.save_xgboost(tmp_path / "model.json")
    some = TABLE[IDS][:40]
    theirs = xgboost.Booster(model_file=tmp_path / "model.json")
    assert_close_at_scale(
        theirs.inplace_predict(some.astype("category")), model.booster.predict(some)
    )


@pytest.mark.parametrize(
    ("params", "settings"),
    [
        ({"categoryEncoding": "target", "execution": "distributed"}, {"targets": (0, 1)}),
        (
            {"categoryEncoding": "target", "treeMethod": "exact"},
            {"targets": (0, 1), "tree_method": "exact"},
        ),
        (
            {"categoryEncoding": "sets", "catSmooth": 25, "catL2": 90, "minDataPerGroup": 200},
            {"cat_smooth": 25, "cat_l2": 90, "min_data_per_group": 200},
        ),
    ],
    ids=lambda value: "+".join(value),
)
def test_the_settings_reach_the_algorithm(df, params, settings):
    x, y = np.column_stack([USERS, SHOPS, TABLE["id"]]), TABLE["label"].to_numpy()
    expected = fit(x, y, nominal={0: 100, 1: 6}, max_iter=3, **settings)
    assert_same_trees(
        regressor(featuresCols=[*IDS, "id"], **params).fit(df).booster.ensemble, expected
    )


def test_copies_in_several_shards_get_the_folds_that_they_have_in_one(df):
    copies = df.select("word", F.round("label").alias("label"))
    texts = [
        native.dumps(by_word(**layout).fit(copies).booster.ensemble)
        for layout in ({"numShards": 1}, {"numShards": 3, "execution": "distributed"})
    ]
    assert texts[0] == texts[1]


def test_a_large_vocabulary_gives_the_codes_of_a_small_one(monkeypatch):
    schema = schema_of(1, ("a",), vocabularies={0: ("x", "y")}, target_encoded=(0,))
    struct = pa.StructArray.from_arrays([pa.array([b"y", None, b"new", b"x"])], ["f0"])
    for few in (1, 9):
        monkeypatch.setattr("sparkboost.core.features.categories._FEW_CATEGORIES", few)
        codes = Encoder(schema).struct(struct, 1).values[:, 0]
        np.testing.assert_array_equal(codes, [1, np.nan, 2, 0])


def test_indexed_codes_get_statistics_and_a_new_word_the_prior(df):
    def indexed(rows):
        rows = StringIndexer(inputCol="word", outputCol="code").fit(rows).transform(rows)
        return VectorAssembler(inputCols=["code"], outputCol="features").transform(rows)

    model = SparkBoostRegressor(maxIter=3).fit(indexed(df.where("word != 'w07'")))
    assert model.summary.encodings == {"code": "both"}
    predictions = column_values(model.transform(indexed(df)), "prediction")
    assert set(predictions[USERS == 7]) == {model.predict([1e6])}
    with faults.logged() as log:
        SparkBoostRegressor(maxIter=1, categoryEncoding="sets", maxCategories=70).fit(indexed(df))
    assert any("'code' has more than the 70 categories" in message for message in log)


def test_sets_warn_of_the_words_that_they_leave_out(df):
    with faults.logged() as log:
        model = by_word(maxCategories=99).fit(df)
    assert len(model.booster.categories["word"]) == 99
    assert sum("'word' has more than the 99 categories" in message for message in log) == 1


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_TARGET_CATEGORIES", "'word' has 100 categories, and target statistics take 80"),
        (
            "_MAX_BYTES",
            "'word' has 300 bytes of different categories, and target statistics take 80",
        ),
    ],
)
def test_a_column_past_the_limit_is_refused_before_the_rows_are_read(
    df, monkeypatch, limit, message
):
    monkeypatch.setattr("sparkboost.ml.prepared.BlockTable", None)
    monkeypatch.setattr(f"sparkboost.ml.inputs.categories.{limit}", 80)
    with pytest.raises(InputError, match=message):
        by_word().fit(df)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"featuresCols": None}, "categoricalCols=['user', 'shop'] needs featuresCols"),
        ({"featuresCols": ["user"]}, "names 'shop', which featuresCols lacks"),
        ({"featuresCols": ["half"], "categoricalCols": ["half"]}, "'half' holds '-2.5', but its"),
        ({"featuresCols": ["big"], "categoricalCols": ["BIG"]}, "that no float has rounded"),
        ({"featuresCols": ["day"], "categoricalCols": ["day"]}, "type date, but must hold ids"),
        ({"categoryEncoding": "target", "catL2": 1}, "catL2=1.0 is for sets"),
        ({"monotoneConstraints": {"user": 1}}, "whose categories have no order"),
    ],
    ids=str,
)
def test_wrong_ids_and_idle_settings_are_refused(df, params, message):
    wrong = {"half": F.col("shop") / 2, "big": F.col("user") * 1.0, "day": F.current_date()}
    with pytest.raises(InputError, match=re.escape(message)):
        regressor(**params).fit(df.withColumns(wrong))


@pytest.mark.parametrize("value", [float(FIRST), 0.5, "007", "abc"])
def test_booster_refuses_what_cannot_be_an_id(model, value):
    for rows in ({"user": value, "shop": 0}, pd.DataFrame({"user": [value], "shop": [0]})):
        with pytest.raises(InputError, match=re.escape(f"'user' holds {value!r}, but its ids")):
            model.booster.predict(rows)


def test_transform_refuses_ids_that_a_float_has_rounded(df, model):
    with pytest.raises(Exception, match="no float has rounded"):
        model.transform(df.withColumn("user", F.col("user") * 1.0).coalesce(1)).collect()


def test_a_continued_fit_keeps_the_categories_of_its_initial_model(df, model):
    begun = regressor(maxIter=17).fit(df)
    continued = regressor(categoricalCols=None).setInitialModel(begun).fit(df)
    assert native.dumps(continued.booster.ensemble) == native.dumps(model.booster.ensemble)
    numbers = regression(FeatureSchema(2, tuple(IDS)), stump(0))
    for initial, params, message in [
        (model.booster.ensemble, {"categoryEncoding": "sets"}, "initial model has 'auto'"),
        (numbers, {}, "'user', which is a number in the initial model"),
    ]:
        with pytest.raises(InputError, match=message):
            regressor(**params).setInitialModel(Booster(initial)).fit(df)


def test_a_finished_checkpoint_brings_its_statistics(df, tmp_path):
    first, second = (regressor(checkpointPath=str(tmp_path)).fit(df) for _ in range(2))
    assert "grow" not in second.summary.seconds
    assert native.dumps(first.booster.ensemble) == native.dumps(second.booster.ensemble)


@pytest.mark.classic_only
def test_a_checkpoint_from_before_the_encodings_goes_on_with_sets_of_many_words(df, tmp_path):
    first = {"categoryEncoding": "sets", "catSmooth": 0, "catL2": 0, "minDataPerGroup": 0}
    first["minCategoryRows"] = 1
    begun = by_word(checkpointPath=str(tmp_path), maxIter=1, **first).fit(df)
    (path,) = tmp_path.glob("round-*")
    document = json.loads(path.read_text())
    for name in (*first, "the features and initial model"):
        del document["identity"][name]
    del document["checksum"], document["trees"], document["base_margins"]
    document["model"] = native.to_document(begun.booster.ensemble)
    for file in tmp_path.iterdir():
        file.unlink()
    path.write_text(json.dumps(with_checksum(document)))
    resumed = by_word(checkpointPath=str(tmp_path)).fit(df)
    assert_same_trees(resumed.booster.ensemble, by_word(**first).fit(df).booster.ensemble)
