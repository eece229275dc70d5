"""Values of a plain column that float32 would merge stay apart, in every way of scoring."""

import datetime
import json
from decimal import Decimal

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from sparkboost import Booster, InputError, SparkBoostRegressor
from sparkboost.core.model.formats import native
from tests.ml.inputs.test_readers import (
    UTC,
    as_number,
    in_pandas,
    in_spark,
    python_scores,
    spark_scores,
)
from tests.support import faults

STEPS = [*range(10), None] * 6
LABELS = [5.0 if step is None else float(step % 2) for step in STEPS]
_SECOND = datetime.timedelta(seconds=1)
COLUMNS = {
    "yyyymmdd": (pa.int32(), 20240311, 1),
    "epoch seconds": (pa.int64(), 1_700_000_000, 1),
    "cents beside a million": (pa.float64(), -1e6, 0.01),
    "timestamps": (pa.timestamp("us", "UTC"), datetime.datetime(2024, 5, 1, tzinfo=UTC), _SECOND),
    "16 digits": (pa.int64(), 4 * 10**15, 1),
    "19 digits": (pa.int64(), -(2**63) + 5, 1),
    "with a scale": (pa.decimal128(21, 2), Decimal(10**18), 1),
    "decimals": (pa.decimal128(25), Decimal(10**21), 1),
}
EXACT = {"maxIter": 1, "maxDepth": 10, "stepSize": 1, "regLambda": 0}


def table_of(kind, first, step):
    cells = [None if steps is None else first + steps * step for steps in STEPS]
    return pa.table({"x": pa.array(cells, kind)})


def fitted(table, **params):
    estimator = SparkBoostRegressor(featuresCols=table.column_names, **EXACT | params)
    return estimator.fitPandas(in_pandas(table).assign(label=LABELS))


@pytest.mark.parametrize("name", COLUMNS)
def test_ten_close_values_decide_the_label_for_every_reader(spark, tmp_path, name):
    table = table_of(*COLUMNS[name])
    frame = in_spark(spark, table.append_column("label", pa.array(LABELS)), tmp_path / "rows")
    model = SparkBoostRegressor(featuresCols=["x"], **EXACT).fit(frame.repartition(3))
    text = native.dumps(model.booster.ensemble)
    assert text == native.dumps(fitted(table).ensemble)
    assert not model.summary.warnings
    booster = Booster(native.loads(text))
    # Before Spark 4.1 the function refuses such integers beside a null, and advises this.
    cast = "CAST(x AS DECIMAL(20))" * (name == "19 digits" and not hasattr(F, "arrow_udf"))
    found = python_scores(booster, table) | spark_scores(spark, booster, frame, cast)
    found["encoded"] = booster.predict(booster.encode(in_pandas(table))).tolist()
    assert found == {way: pytest.approx(LABELS, abs=1e-4) for way in found}


@pytest.mark.parametrize("name", COLUMNS)
def test_an_export_takes_the_raw_values_or_is_refused(tmp_path, name):
    table = table_of(*COLUMNS[name])
    booster = fitted(table)
    with pytest.raises(InputError, match="values of 'x' that are one float32 to XGBoost"):
        booster.save_xgboost(tmp_path / "model.json")
    if name in ("19 digits", "with a scale", "decimals"):
        with pytest.raises(InputError, match=r"'x' has close values near .* Use to_sql"):
            booster.save_onnx(tmp_path / "model.onnx")
        return
    booster.save_onnx(tmp_path / "model.onnx")
    raw = np.array([np.nan if x is None else as_number(x) for x in table["x"].to_pylist()], "f8")
    found = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": raw})[0]
    assert found.ravel() == pytest.approx(LABELS, abs=1e-4)


def test_a_model_speaks_of_raw_values_and_the_missing_marker_is_one():
    table = table_of(*COLUMNS["yyyymmdd"])
    booster = fitted(pa.table({"x": table["x"].fill_null(99991231)}), missing=99991231)
    assert "x < 2024031" in booster.to_debug_string()
    assert booster.predict([[99991231], [np.nan], [20240312]]) == pytest.approx([5, 5, 1], abs=1e-4)


@pytest.mark.parametrize("others", [[-1, 0], [20_250_101_000_000, 20_250_101_000_001]])
def test_what_one_origin_cannot_keep_apart_gets_a_warning_and_no_harm(others):
    values = [20_240_101_000_000, 20_240_101_000_001, *others]
    table = pd.DataFrame({"x": values * 10, "label": [0.0, 1.0, 2.0, 3.0] * 10})
    with faults.logged() as log:
        booster = SparkBoostRegressor(featuresCols=["x"], **EXACT).fitPandas(table)
    assert "Column 'x' has close values that are far from its others" in log[0]
    assert booster.predict([[-1], [0]]).tolist() == ([2, 3] if 0 in others else [0.5, 0.5])


def test_digits_as_text_are_exact_and_floats_that_lost_them_are_refused():
    table = table_of(*COLUMNS["19 digits"])
    booster, first = fitted(table), table["x"].to_pylist()[:2]
    assert booster.predict([{"x": str(x)} for x in first]) == pytest.approx([0, 1], abs=1e-4)
    for rounded in (table.to_pandas(), {"x": float(first[0])}):
        with pytest.raises(InputError, match="'x' holds floats, which cannot tell apart"):
            booster.predict(rounded)


def test_the_origin_of_an_unused_column_is_not_stored():
    table = table_of(*COLUMNS["16 digits"]).add_column(0, "a", pa.array(LABELS))
    assert fitted(table, maxDepth=2).ensemble.schema.origins == {}


def test_a_continued_fit_keeps_the_origin():
    table = table_of(*COLUMNS["epoch seconds"])
    begun = fitted(table, stepSize=0.5)
    estimator = SparkBoostRegressor(featuresCols=["x"], **EXACT).setInitialModel(begun)
    booster = estimator.fitPandas(in_pandas(table).assign(label=LABELS))
    assert booster.predict(in_pandas(table)) == pytest.approx(LABELS, abs=1e-4)


@settings(max_examples=25)
@given(st.integers(-(2**63), 2**63 - 10**4), st.integers(1, 1000))
def test_any_whole_numbers_stay_apart(first, step):
    table = table_of(pa.int64(), first, step)
    assert fitted(table).predict(in_pandas(table)) == pytest.approx(LABELS, abs=1e-4)


def test_an_ordinary_column_has_no_origin_and_so_can_be_exported():
    rng, rows = np.random.default_rng(0), len(LABELS)
    columns = {
        "incomes": rng.lognormal(12, 1, rows).round(2),
        "a year in seconds": 1_700_000_000 + rng.integers(31_536_000, size=rows),
        "a few long ids": rng.choice([10**15 + 1, 3 * 10**15 + 7], rows),
        "one sum in two orders": rng.choice([(0.1 + 0.2) * 2**20, 0.3 * 2**20], rows),
        "extremes": rng.choice([np.nan, np.inf, -np.inf, 1e300, 2e300], rows),
    }
    assert json.loads(native.dumps(fitted(pa.table(columns)).ensemble))["features"]["kinds"] == []
