import datetime
import decimal
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special

from sparkboost import Booster, InputError
from sparkboost.core.data.matrix import ABOVE_ALL
from sparkboost.core.features.schema import FeatureSchema
from tests.support import handmade
from tests.support.handmade import random_ensemble, random_rows, regression, stump
from tests.support.schemas import schema_of


def people(**schema):
    """Gives 1 or 2 by age, plus 10 or 20 by job; missing goes to the smaller."""
    schema = schema_of(2, ("age", "job"), vocabularies={1: ("cook", "pilot")}, **schema)
    return Booster(regression(schema, stump(0, 40), stump(1, values=(10, 20), codes=[0])))


def test_predictions_go_through_the_link():
    rows = random_rows(20)
    binary = random_ensemble(objective="binary:logistic", link="logit")
    margins = handmade.margins(binary, rows)[:, 0]
    np.testing.assert_array_equal(Booster(binary).predict(rows, margin=True), margins)
    np.testing.assert_allclose(Booster(binary).predict(rows), scipy.special.expit(margins))
    classes = random_ensemble(outputs=3)
    expected = scipy.special.softmax(handmade.margins(classes, rows), axis=1)
    np.testing.assert_allclose(Booster(classes).predict(rows), expected)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        np.ma.masked_invalid,
        lambda rows: np.ma.masked_equal(np.nan_to_num(rows, nan=77), 77),
        lambda rows: np.where(np.isnan(rows), None, rows),
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).astype("Float64"),
        scipy.sparse.csr_matrix,
        scipy.sparse.csc_array,
        scipy.sparse.coo_array,
        scipy.sparse.dok_array,
    ],
)
@pytest.mark.parametrize("threads", [1, 3])
def test_every_kind_of_input_scores_alike_in_batches(convert, threads, monkeypatch):
    monkeypatch.setattr("sparkboost.core.model.booster._BATCH_WORK", 1)
    ensemble, rows = random_ensemble(), random_rows(600)
    offsets = np.arange(600.0)
    expected = handmade.margins(ensemble, rows)[:, 0] - ensemble.base_margins + offsets
    booster, options = Booster(ensemble), {"base_margin": offsets, "threads": threads}
    np.testing.assert_allclose(booster.predict(convert(rows), **options), expected)
    np.testing.assert_allclose(booster.contributions(convert(rows), **options).sum(1), expected)


def test_unsorted_and_repeated_sparse_entries_mean_their_sum():
    matrix = scipy.sparse.csr_matrix(([0.3, 1, 0.3], [1, 0, 1], [0, 3]), shape=(1, 2))
    booster = Booster(regression(FeatureSchema(2), stump(0), stump(1, values=(10, 20))))
    assert booster.predict(matrix).tolist() == [22]
    assert matrix.nnz == 3


def test_a_column_called_indptr_does_not_make_a_frame_sparse():
    booster = Booster(regression(FeatureSchema(1, ("indptr",)), stump(0, 40)))
    assert booster.predict(pd.DataFrame({"indptr": [30, 50]})).tolist() == [1, 2]


@pytest.mark.parametrize("dtype", [object, "string", "category", "string[pyarrow]"])
def test_columns_match_by_name_and_unseen_words_are_missing(dtype):
    jobs = pd.Series(["pilot", "cook", "poet", None], dtype=dtype)
    frame = pd.DataFrame({"other": "x", "job": jobs, "age": [50, 30, None, 40]})
    assert people().predict(frame).tolist() == [12, 21, 11, 12]


@pytest.mark.parametrize(
    "row",
    [
        [50, "cook"],
        np.array([50, 0]),
        {"job": "cook", "age": 50, "other": None},
        pd.Series({"job": "cook", "age": decimal.Decimal(50)}),
    ],
)
def test_one_row_needs_no_wrapping(row):
    assert people().predict(row).tolist() == [22]


def test_the_missing_marker_applies_to_numbers_and_not_to_the_codes_of_words():
    frame = pd.DataFrame({"age": [99, 50], "job": ["cook", "cook"]})
    assert people(missing=99).predict(frame).tolist() == [21, 22]
    assert people(missing=0).predict(frame).tolist() == [22, 22]


@pytest.mark.parametrize(
    ("kind", "threshold", "before", "after"),
    [
        ("date", 18262, datetime.date(2019, 12, 31), datetime.date(2020, 1, 1)),
        ("date", 18262, datetime.date(1, 1, 1), datetime.date(9999, 12, 31)),
        ("date", 18261.5, pd.Timestamp("2019-12-31 23:00"), pd.Timestamp("2020-01-01")),
        ("date", 18262, "2019-12-31", "2020-01-01"),
        ("timestamp", 3600, pd.Timestamp("1970-01-01 00:59"), pd.Timestamp("1970-01-01 01:00")),
        ("timestamp", 3600, "1970-01-01T02:59+02:00", "1970-01-01T00:00-01:00"),
        ("timestamp", 0, pd.Timestamp("1970-01-01T01:59+02"), pd.Timestamp("1970-01-01T02:00+02")),
    ],
)
def test_dates_are_days_and_timestamps_are_seconds_in_utc(kind, threshold, before, after):
    schema = schema_of(1, ("when",), temporal={0: kind})
    booster = Booster(regression(schema, stump(0, threshold, default_left=False)))
    assert booster.predict(pd.DataFrame({"when": [before, after, None]})).tolist() == [1, 2, 2]
    assert booster.predict({"when": before}).tolist() == [1]


@pytest.mark.parametrize(("value", "message"), [(5, "holds numbers"), ("1/2/2020", "year-month")])
def test_a_date_that_could_be_misread_is_refused(value, message):
    booster = Booster(regression(schema_of(1, ("when",), temporal={0: "date"})))
    with pytest.raises(InputError, match=f"'when' was a date.*{message}"):
        booster.predict(pd.DataFrame({"when": [value]}))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((1, 3)), "has 3 features, but the model was trained on 2"),
        (np.zeros((1, 2, 2)), "3 dimensions"),
        ([[1, 2], [3]], "different lengths"),
        (None, "NoneType"),
        ({"age": 1}, r"lacks.*\['job'\]"),
        (pd.DataFrame({"age": [1]}), r"lacks.*\['job'\]"),
        (pd.DataFrame([[1, 2, "cook"]], columns=["age", "age", "job"]), "two columns called 'age'"),
        (pd.DataFrame({"age": ["old"], "job": ["cook"]}), "'age' was numeric.*'old'"),
        ({"age": "old", "job": "cook"}, "'age' was numeric.*'old'"),
        (pd.DataFrame({"age": [pd.Timestamp(0)], "job": ["cook"]}), "'age' was numeric"),
        (pd.DataFrame({"age": [1], "job": [7]}), "'job' holds 7, but it was text"),
        ({"age": 1, "job": 7}, "'job' holds 7, but it was text"),
    ],
)
def test_a_wrong_input_is_named(data, message):
    with pytest.raises(InputError, match=message):
        people().predict(data)


@pytest.mark.parametrize("method", ["predict", "contributions", "sparse_contributions"])
def test_a_model_trained_on_offsets_refuses_to_go_without(method):
    booster = Booster(random_ensemble(needs_offsets=True))
    with pytest.raises(InputError, match="baseMarginCol"):
        getattr(booster, method)(random_rows(2))


@pytest.mark.parametrize(
    ("offsets", "message"),
    [([1, 2, 3], r"shape \(3,\).*\(3, 3\)"), (np.full((3, 3), np.nan), "9 values"), ("x", "numb")],
)
def test_wrong_offsets_are_refused(offsets, message):
    with pytest.raises(InputError, match=message):
        Booster(random_ensemble(outputs=3)).predict(random_rows(3), base_margin=offsets)


def test_no_rows_give_no_results():
    booster, rows = Booster(random_ensemble(outputs=3)), np.zeros((0, 5))
    assert booster.predict(rows).shape == (0, 3)
    assert booster.leaves(rows).shape == (0, 12)
    assert booster.contributions(rows).shape == (0, 3, 6)


def test_importance_is_by_name_with_the_largest_first():
    booster = Booster(regression(FeatureSchema(3, tuple("abc")), stump(2), stump(2), stump(0)))
    assert list(booster.importance("total_gain").items()) == [("c", 10), ("a", 5), ("b", 0)]
    with pytest.raises(InputError, match=r"'split'.*total_cover"):
        booster.importance("split")


def test_the_debug_string_spells_out_each_kind_of_split():
    schema = schema_of(3, tuple("abc"), vocabularies={1: ("x", "y")}, temporal={2: "date"})
    trees = stump(0, ABOVE_ALL, default_left=False), stump(1, codes=[1]), stump(2, 18261.5)
    lines = Booster(regression(schema, *trees)).to_debug_string().splitlines()
    assert lines[1:6] == [
        "  Tree 0:",
        "    If (a is present)",
        "     Predict: 1.0",
        "    Else (a is missing)",
        "     Predict: 2.0",
    ]
    assert lines[7:10:2] == ["    If (b not in {y} or missing)", "    Else (b in {y})"]
    assert lines[12] == "    If (c < 2020-01-01 or missing)"


@pytest.mark.parametrize("place", ["booster/part-00000", "model/booster/part-00000"])
def test_load_finds_the_model_in_a_folder(tmp_path, place):
    people().save(tmp_path / place)
    assert Booster.load(tmp_path).predict([50, "cook"]).tolist() == [22]


def test_load_says_what_it_found_in_place_of_a_model(tmp_path):
    with pytest.raises(InputError, match=r"nothing at .*absent"):
        Booster.load(tmp_path / "absent")
    with pytest.raises(InputError, match="holds no model"):
        Booster.load(tmp_path)
    with pytest.raises(InputError, match="not a local path"):
        Booster.load("hdfs:///model")
    people().save(tmp_path / "stages/1_model/booster/part-00000")
    with pytest.raises(InputError, match=r"pipeline.*stages/1_model$"):
        Booster.load(tmp_path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    people().save(tmp_path / "model.json")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        Booster(random_ensemble()).save(tmp_path / "model.json")
    assert os.listdir(tmp_path) == ["model.json"]
    assert Booster.load(tmp_path / "model.json").feature_names == ["age", "job"]


@pytest.mark.classic_only
def test_serving_imports_neither_spark_nor_pandas(tmp_path):
    people().save(tmp_path / "model.json")
    program = (
        "import sys, sparkboost\n"
        "booster = sparkboost.Booster.load(sys.argv[1])\n"
        "print(booster.predict([[50, 0]]), booster.predict({'age': 1, 'job': 'cook'}))\n"
        "print({'pyspark', 'py4j', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, tmp_path / "model.json"]
    assert subprocess.check_output(command, text=True) == "[22.] [21.]\nset()\n"
