"""`to_sql` and `registerFunction`, run by Spark, against `predict`."""

from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkboost import Booster, InputError, SparkBoostRegressionModel
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.losses.links import LINKS
from sparkboost.core.model.formats import sql_export
from sparkboost.ml import scoring
from sparkboost.ml.params.values import ParamValues
from sparkboost.ml.scoring import BoundModel
from tests.support import export_cases
from tests.support.export_cases import made_case, random_case, real_case
from tests.support.handmade import regression, stump
from tests.support.schemas import schema_of

ODD_TEXT = [
    "it's",
    'a"b',
    "a`b",
    "a\\",
    "\\n",
    "${spark.app.name}",
    "a.*",
    "') --",
    "/*",
    "\n",
    "é😀",
]
ODD_SETTINGS = {
    "spark.sql.parser.escapedStringLiterals": "true",
    "spark.sql.parser.quotedRegexColumnNames": "true",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "true",
    "spark.sql.ansi.enforceReservedKeywords": "true",
    "spark.sql.caseSensitive": "true",
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.session.timeZone": "America/New_York",
}
LENIENT = {"spark.sql.ansi.enabled": "false"}
HAS_COLLATIONS = hasattr(F, "collate")


@contextmanager
def settings_of(spark, settings):
    assert all(spark.conf.isModifiable(name) for name in settings)
    before = {name: spark.conf.get(name) for name in settings}
    try:
        for name, value in settings.items():
            spark.conf.set(name, value)
        yield
    finally:
        for name, value in before.items():
            spark.conf.set(name, value)


def frame_of(spark, case):
    """Half of the missing numbers are null, and half NaN."""
    rows = [
        [None if value != value and row % 2 else value for value in values]
        for row, values in enumerate(case.table.to_numpy(object).tolist())
    ]
    kinds = ["string" if kind == np.dtype(object) else "double" for kind in case.table.dtypes]
    schema = ", ".join(map("{} {}".format, case.table.columns, kinds))
    if case.offsets is not None:
        rows = [[*row, own] for row, own in zip(rows, case.offsets.tolist(), strict=True)]
        schema += ", offsets " + ("double" if case.offsets.ndim == 1 else "array<double>")
    return spark.createDataFrame(rows, schema)


def values_of(frame, *expressions):
    return [np.array(own) for own in zip(*frame.selectExpr(*expressions).collect(), strict=True)]


def assert_agrees(spark, case):
    expression = case.booster.to_sql(base_margin=None if case.offsets is None else "offsets")
    case.assert_predicts(*values_of(frame_of(spark, case), expression))


def code_of(schema, count):
    """A model that predicts the code of feature 0 plus one, 0 if it is unseen and -1 if missing."""
    trees = [stump(0, values=(0, code + 1), codes=[code]) for code in range(count)]
    missing = stump(0, values=(0, -1), default_left=False, codes=[])
    return Booster(
        regression(schema.with_features({0: replace(schema[0], by_target=True)}), missing, *trees)
    )


@pytest.mark.parametrize("name", export_cases.REAL)
def test_sql_predicts_as_we_do_on_real_data(spark, name, real_data):
    assert_agrees(spark, real_case(name, real_data))


@pytest.mark.parametrize("name", export_cases.MADE)
@pytest.mark.newest_spark_only
def test_sql_predicts_as_we_do_for_imported_and_unusual_models(spark, name):
    assert_agrees(spark, made_case(name))


@pytest.mark.parametrize("settings", [ODD_SETTINGS, LENIENT], ids=["odd", "lenient"])
@pytest.mark.classic_only
def test_every_link_and_its_margins_agree_without_python(spark, settings):
    cases = [random_case(link=link, outputs=1 + (link == "softmax")) for link in LINKS]
    cases = [replace(case, table=cases[0].table) for case in cases]
    expressions = [case.booster.to_sql(margin) for case in cases for margin in (False, True)]
    with settings_of(spark, settings):
        frame = frame_of(spark, cases[0])
        plan = frame.selectExpr(expressions[0])._jdf.queryExecution().executedPlan().toString()
        found = iter(values_of(frame, *expressions))
    assert "EvalPython" not in plan
    for case in cases:
        case.assert_predicts(next(found))
        case.assert_predicts(next(found), margin=True)


@pytest.mark.parametrize("settings", [ODD_SETTINGS, LENIENT], ids=["odd", "lenient"])
def test_names_and_words_stay_text(spark, settings):
    names = [*ODD_TEXT, "x", "given", "word", "select", "1"]
    more = tuple(map(str, range(100)))  # so many are looked up in another way
    models = [
        code_of(schema_of(1, (name,), vocabularies={0: (*ODD_TEXT, *more[: at % 2 * 100])}), 11)
        for at, name in enumerate(names)
    ]
    rows = [[word] * len(names) for word in [None, "unseen", *ODD_TEXT]]
    frame = spark.createDataFrame(
        rows, T.StructType([T.StructField(n, T.StringType()) for n in names])
    )
    frame.createOrReplaceTempView("odd_text")
    with settings_of(spark, settings):
        found = spark.sql(f"SELECT {', '.join(own.to_sql() for own in models)} FROM odd_text")
        assert [set(row) for row in found.collect()] == [{code} for code in range(-1, 12)]


def test_an_id_is_the_same_in_any_type(spark):
    ids = ("20000000", str(2**63 - 1))
    rows = [
        (20000000, 2e7, Decimal("20000000.00"), "20000000"),
        (2**63 - 1, float("nan"), Decimal(2**63 - 1), ids[1]),
        (2**63 - 2, 5.0, Decimal(5), "5"),
        (-1, -1.0, Decimal(-1), "-1"),
        (None, None, None, None),
    ]
    frame = spark.createDataFrame(rows, "a long, b double, c decimal(30, 2), d string")
    schemas = [schema_of(1, (name,), -1.0, {0: ids}, ids=(0,)) for name in "abcd"]
    expressions = [code_of(schema, 2).to_sql() for schema in schemas]
    with settings_of(spark, ODD_SETTINGS):
        found = [own.tolist() for own in values_of(frame, *expressions)]
    usual = [1, 2, 0, -1, -1]
    assert found == [usual, [1, -1, 0, -1, -1], usual, usual]
    for wrong in ("0.5D", "1e17D", "2e7F", "'007'"):
        with pytest.raises(Exception, match=r"Column 'a' holds .* must be whole numbers"):
            spark.sql(f"SELECT {expressions[0]} FROM (SELECT {wrong} AS a)").collect()


@pytest.mark.parametrize(
    ("collation", "expected"),
    [
        ("UTF8_BINARY", [1, 0, 0, 0, 0]),
        ("UTF8_BINARY_RTRIM", [1, 1, 0, 0, 0]),
        ("UTF8_LCASE", [1, 0, 1, 2, 0]),
        *[("UNICODE_CI_AI_RTRIM", [1, 1, 1, 2, 1])] * HAS_COLLATIONS,
    ],
)
def test_words_are_compared_in_the_collation_of_training(spark, collation, expected):
    schema = schema_of(1, ("w",), vocabularies={0: ("Rome", "ΟΔΟΣ")}, collations={0: collation})
    words = ["Rome", "Rome  ", "ROME", "οδοσ", "Röme"]
    column = "w COLLATE UNICODE_CI AS w" if HAS_COLLATIONS else "w"
    listed = ", ".join(f"('{word}')" for word in words)
    frame = spark.sql(f"SELECT {column} FROM VALUES {listed} AS words(w)")
    assert values_of(frame, code_of(schema, 2).to_sql())[0].tolist() == expected


def times_model():
    schema = schema_of(3, ("d", "t", "n"), temporal={0: "date", 1: "timestamp", 2: "timestamp"})
    trees = [stump(at, 1 if at == 0 else 3600, (0, 2**at)) for at in range(3)]
    return Booster(regression(schema, *trees))


TIMES = """
    SELECT date_add(DATE '1970-01-01', int(id)) AS d, timestamp_seconds(3599 + id) AS t,
    TIMESTAMP_NTZ '1970-01-01 00:59:59' + make_dt_interval(0, 0, 0, id) AS n FROM range(2)
"""


def test_times_do_not_depend_on_the_sessions_zone(spark):
    with settings_of(spark, ODD_SETTINGS):
        assert values_of(spark.sql(TIMES), times_model().to_sql())[0].tolist() == [0, 7]


def test_an_array_is_read_by_position_and_must_have_the_models_width(spark):
    expression = Booster(regression(FeatureSchema(2), stump(1))).to_sql(array="all")
    frame = spark.sql("SELECT array(9, id) AS all FROM range(2)")
    assert values_of(frame, expression)[0].tolist() == [1, 2]
    with pytest.raises(Exception, match="must hold an array of 2 features"):
        spark.sql(f"SELECT {expression} FROM (SELECT array(1, 2, 3) AS all)").collect()


def test_what_sql_cannot_express_is_refused(monkeypatch):
    with pytest.raises(InputError, match="Name their column with base_margin"):
        random_case(offsets=True).booster.to_sql()
    words = code_of(schema_of(1, ("city",), vocabularies={0: ("a" * 3000,)}), 1)
    with pytest.raises(InputError, match="'city' is of the kind 'category'"):
        words.to_sql(array="features")
    too_many = regression(FeatureSchema(1), *[stump(0)] * (sql_export.MAX_SPLITS + 1))
    with pytest.raises(InputError, match=r"has [\d,]+1 splits.*transform.*save_onnx"):
        Booster(too_many).to_sql()
    monkeypatch.setattr(sql_export, "MAX_CHARACTERS", 3000)
    with pytest.raises(InputError, match="characters as SQL"):
        words.to_sql()


@pytest.mark.parametrize("name", ["lightgbm, from pandas", "classes with offsets"])
def test_a_registered_function_predicts_as_we_do(spark, name):
    case = made_case(name)
    ensemble = case.booster.ensemble
    scoring.register(spark, "scored", BoundModel(ensemble, ParamValues(), ensemble.kind, None, ()))
    frame = frame_of(spark, case)
    case.assert_predicts(*values_of(frame, f"scored({', '.join(frame.columns)})"))


def test_a_registered_function_takes_vectors_arrays_and_offsets(spark):
    model = SparkBoostRegressionModel(Booster(regression(FeatureSchema(2), stump(1))))
    model.registerFunction("plain")
    model.setBaseMarginCol("offset").registerFunction("shifted")
    rows = [(Vectors.dense(0, 1), [0.0, 1.0], 10), (Vectors.sparse(2, {0: 1}), [1.0, None], 20)]
    frame = spark.createDataFrame(rows, ["v", "a", "offset"])
    found = values_of(frame, "plain(v)", "plain(a)", "shifted(a[0], a[1], offset)")
    assert [own.tolist() for own in found] == [[2, 1], [2, 1], [12, 21]]


def test_a_registered_function_reads_times_and_long_ids_or_says_why_not(spark):
    schema = schema_of(1, ("id",), vocabularies={0: (str(2**62 + 1),)}, ids=(0,))
    SparkBoostRegressionModel(code_of(schema, 1)).registerFunction("by_id")
    times = SparkBoostRegressionModel(times_model())
    ids = spark.sql(f"SELECT nullif(id, 2) + {2**62} AS id FROM range(0, 3, 1, 1)")
    if hasattr(F, "arrow_udf"):
        times.registerFunction("by_time")
        with settings_of(spark, {"spark.sql.session.timeZone": "America/New_York"}):
            assert values_of(spark.sql(TIMES), "by_time(d, t, n)")[0].tolist() == [0, 7]
    else:
        with pytest.raises(InputError, match="'t' is a timestamp"):
            times.registerFunction("by_time")
        ids = ids.selectExpr("CAST(id AS STRING) AS id")
    assert values_of(ids, "by_id(id)")[0].tolist() == [0, 1, -1]
