"""Scores for a DataFrame: one iterator UDF returns them all, so it also works on streams."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import SparseVector, VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkboost.cluster.sessions import session_of
from sparkboost.core.errors import InputError
from sparkboost.core.features.times import Timestamp
from sparkboost.core.losses.class_rule import ClassRule
from sparkboost.core.losses.metrics import Metric
from sparkboost.core.losses.prediction_kinds import PredictionKind
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.summary import TrainingSummary
from sparkboost.ml.inputs import columns, labels
from sparkboost.ml.inputs.categories import refuse_collations_of_spark
from sparkboost.ml.inputs.feature_columns import FeatureColumns
from sparkboost.ml.inputs.labels import with_label_columns
from sparkboost.ml.params.configuring import (
    as_list,
    check_exposure,
    class_rule,
    kind_parameters,
    make_metrics,
)
from sparkboost.ml.params.declarations import DECLARED
from sparkboost.ml.params.values import ParamValues
from sparkboost.worker.batches.function import SqlFunction
from sparkboost.worker.batches.scoring import Scorer

_PLAIN_TYPES = (T.NumericType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType)
_HASHED_FEATURES = 8
_COLUMNAR_INPUT = "spark.sql.execution.arrow.pythonUDF.columnarInput.enabled"
# Each with the output of the `Scorer` that it is made of.
_SOURCES = {
    "rawPredictionCol": "margin",
    "probabilityCol": "linked",
    "predictionCol": "class",
    "predictedLabelCol": "class",
    "indexedLabelCol": "class",
    "quantilesCol": "linked",
    "leafCol": "leaves",
    "contribCol": "shap",
}
MODEL_NOTE, NOTED_OUTPUTS = "sparkboost.model", ("predictionCol", "probabilityCol", "quantilesCol")
_MAX_DENSE_WIDTH = 1024  # of a model whose SHAP vectors are dense


@dataclass(frozen=True)
class BoundModel:
    """A model's trees, with the parameters of its stage."""

    ensemble: Ensemble
    params: ParamValues
    kind: PredictionKind  # as that stage sees it
    summary: TrainingSummary | None
    parameter_names: Sequence[str]  # of those that the stage has
    reasons: int = 0  # how many the output of that name has

    @property
    def rule(self) -> ClassRule:
        classes = max(self.ensemble.num_outputs, 2) if not self.kind.targets else 2
        return class_rule(self.params, classes, bool(self.kind.targets))

    @property
    def label_params(self) -> ParamValues:
        return with_label_columns(self.params, self.kind)

    @property
    def offset_name(self) -> str | None:
        """The column of offsets or of exposures."""
        params, name = self.params, self.ensemble.offset_parameter
        check_exposure(params, self.kind)
        if params.baseMarginCol and params.exposureCol:
            raise InputError("exposureCol cannot go with baseMarginCol. Unset one of the two.")
        if self.ensemble.needs_offsets and not (params.baseMarginCol or params.exposureCol):
            raise InputError(
                f"The model was trained with {name}, so its output means nothing without "
                f"each row's offset. Call set{name[0].upper()}{name[1:]}."
            )
        return params.baseMarginCol or params.exposureCol

    def metrics(self, choices: Any = None) -> tuple[Metric, ...]:
        """By default those of its kind, and those that training watched."""
        if choices is None:
            watched = [name for name in as_list(self.params.evalMetric) if isinstance(name, str)]
            usual = self.kind.usual_metrics(self.ensemble.calibration is not None)
            choices = list(dict.fromkeys(usual + watched))
        return make_metrics(DECLARED["evalMetric"].convert(choices), self.kind, self.rule)

    def features_in(self, df: DataFrame) -> FeatureColumns:
        schema = self.ensemble.schema
        vector = self.params.featuresCol
        plain = self.params.featuresCols
        if plain is None and vector not in df.columns and "featuresCol" not in self.params.given:
            names = schema.column_names(df.columns)
            plain = (
                list(names)
                if names and set(names) <= set(columns.with_fields(df.schema).names)
                else None
            )
        table = columns.schema_with_zones(df.schema, df.sparkSession)
        return FeatureColumns.for_model(table, vector, plain, schema)


Score = Callable[[BoundModel, DataFrame, tuple[str, ...]], tuple[DataFrame, Column]]


def score(model: BoundModel, df: DataFrame, outputs: tuple[str, ...]) -> tuple[DataFrame, Column]:
    """`df` with any helper columns, and a struct of those `Scorer` outputs to select from it."""
    rows, inputs, scorer = plan(model, df, outputs)
    with session_of(df.sparkSession).udf_environment():
        return rows, _udf(df.sparkSession, scorer, scorer.result_type)(*inputs)


def plan(
    model: BoundModel, df: DataFrame, outputs: tuple[str, ...]
) -> tuple[DataFrame, list[Column], Scorer]:
    """`df` with any helper columns, and a scorer with the columns that it takes."""
    features, ensemble, offsets = model.features_in(df), model.ensemble, model.offset_name
    encoder = features.encoder(ensemble.schema)
    rows, struct = features.struct(_row_based(df, features), ensemble.schema)
    inputs, is_exposure = [struct], bool(model.params.exposureCol)
    if offsets and is_exposure:
        inputs.append(F.array(columns.number(df.schema, offsets, "exposureCol")))
    elif offsets:
        inputs.append(columns.offsets(df.schema, offsets))
    trees = replace(ensemble, schema=encoder.schema, profile=None)
    scorer = Scorer(trees, encoder, outputs, model.rule, offsets, is_exposure, model.reasons)
    return rows, inputs, scorer


def register(spark: SparkSession, name: str, model: BoundModel) -> None:
    """A Python UDF: Spark 3.5 has no functions in SQL, and this has no limit on the model."""
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(
            f"The function's name is {name!r}. Give one of letters, digits and underscores."
        )
    ensemble, schema = model.ensemble, model.ensemble.schema
    refuse_collations_of_spark(schema, "a registered function")
    for at in schema.of_kind(Timestamp).keys() & ensemble.used_columns.tolist():
        if not hasattr(F, "arrow_udf"):
            raise InputError(
                f"{schema.name(at)!r} is a timestamp, and Spark before 4.1 hands those to a "
                "function without their time zone. Use booster.to_sql() or transform."
            )
    exposure = None if model.params.baseMarginCol else ensemble.roles.get("exposure")
    exposure = model.params.exposureCol or exposure
    has_offsets = bool(model.params.baseMarginCol or exposure) or ensemble.needs_offsets
    function = SqlFunction(name, ensemble, has_offsets, exposure)
    result = "double" if ensemble.num_outputs == 1 else "array<double>"
    spark.udf.register(name, _udf(spark, function, result))
    # The user's query has no filter of ours to avoid the failure of `_row_based`.
    with suppress(PySparkException):
        spark.conf.set(_COLUMNAR_INPUT, "false")


def _row_based(df: DataFrame, features: FeatureColumns) -> DataFrame:
    """Spark 4.3 fails when an Arrow UDF reads straight from a columnar scan that has a vector, a
    collation or a column of the type void, even one that the UDF does not take.

    A filter between the two avoids that path. This one keeps every row, and the optimiser can
    neither lose any pruning to it nor remove it, unless all of those features are constants.
    """
    if all(_is_plain(field.dataType) for field in df.schema):
        return df
    some = map(columns.column_of, features.fields[:_HASHED_FEATURES])
    return df.where(F.hash(*some).bitwiseOR(1) != 0)


def _is_plain(kind: T.DataType) -> bool:
    return isinstance(kind, _PLAIN_TYPES) or kind == T.StringType()


def _udf(session: SparkSession, body: Scorer | SqlFunction, result_type: str) -> Any:
    """From Spark 4.1 on, batches skip pandas, which makes an object of every list."""
    has_arrow = hasattr(F, "arrow_udf")
    run = session_of(session).for_udf(body.on_arrow if has_arrow else body.on_pandas)

    def on_arrow(batches: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
        return run(batch if isinstance(batch, tuple) else (batch,) for batch in batches)

    def on_pandas(batches: Iterator[tuple[pd.DataFrame, ...]]) -> Iterator[pd.DataFrame]:
        return on_arrow(batches)

    make: Any = F.arrow_udf if has_arrow else F.pandas_udf  # their stubs lack this form
    return make(on_arrow if has_arrow else on_pandas, result_type)


def output_names(
    params: ParamValues, input_names: list[str], kind: PredictionKind, has_text_labels: bool
) -> dict[str, str]:
    """By parameter. As in MLlib, an empty name leaves that output out."""
    names = {parameter: name for parameter in _SOURCES if (name := getattr(params, parameter))}
    for parameter, is_met, need in (
        ("quantilesCol", bool(kind.levels), "a list in quantileAlpha"),
        ("predictedLabelCol", has_text_labels, "a labelCol of strings"),
        ("indexedLabelCol", has_text_labels, "a labelCol of strings"),
    ):
        name = None if is_met else names.pop(parameter, None)
        if name not in (None, DECLARED[parameter].default):
            raise InputError(f"{parameter}={name!r} needs a model of {need}. Unset it.")
    taken = {name.lower() for name in input_names}
    for parameter, name in names.items():
        if name.lower() in taken:
            raise name_taken(parameter, name)
        taken.add(name.lower())
    return names


def name_taken(parameter: str, name: str) -> InputError:
    return InputError(
        f"{parameter} is {name!r}, and there already is a column of that name. "
        f"Drop or rename it, or change {parameter}."
    )


def transform(bound: BoundModel, df: DataFrame, keyed: Score | None = None) -> DataFrame:
    """`keyed` stands in for `score`, and may give nulls."""
    model, schema, label = bound.ensemble, bound.ensemble.schema, bound.params.labelCol
    names = output_names(bound.params, df.columns, bound.kind, schema.has_text_labels)
    labels.refuse_other_label_codes(df.schema, label, schema.classes)
    indexed = []
    if (name := names.pop("indexedLabelCol", None)) and columns.has_column(df, label):
        numbers = labels.label_as_trained(df.schema, label, schema.classes)
        indexed = [numbers.alias(name, metadata=labels.as_metadata(schema.classes))]
    if not names:
        return df.select("*", *indexed)
    sources = _SOURCES | ({} if bound.kind.has_classes else {"predictionCol": "linked"})
    sources |= {"contribCol": "used_shap"} if schema.width > _MAX_DENSE_WIDTH else {}
    [scores] = columns.helper_names(1)
    wanted = tuple(dict.fromkeys(sources[parameter] for parameter in names))
    rows, struct = (keyed or score)(bound, df, wanted)
    outputs = []
    for parameter, name in names.items():
        column = _output(model, parameter, F.col(scores)[sources[parameter]])
        if keyed:
            column = F.when(F.col(scores).isNotNull(), column)
        notes = _notes(model, parameter)
        outputs.append(column.alias(name, metadata=notes) if notes else column.alias(name))
    scored = rows.withColumn(scores, struct).select("*", *outputs, *indexed)
    return columns.without_helpers(scored)


def _notes(model: Ensemble, parameter: str) -> dict[str, Any]:
    """What an evaluator needs to know of the model, as a column's metadata."""
    if parameter == "predictionCol" and model.schema.has_text_labels:
        return labels.as_metadata(model.schema.classes)
    noted = kind_parameters(model)
    return {MODEL_NOTE: json.dumps(noted)} if noted and parameter in NOTED_OUTPUTS else {}


def _output(model: Ensemble, parameter: str, values: Column) -> Column:
    if parameter == "predictedLabelCol":
        return labels.class_names(values, model.schema.classes)
    if parameter == "contribCol" and model.schema.width > _MAX_DENSE_WIDTH:
        return _sparse_shap(model, values)
    if parameter in ("leafCol", "contribCol"):
        return array_to_vector(values)
    if parameter == "predictionCol" and not model.targets:
        return values[model.kind.main_output] if len(model.kind.levels) > 1 else values
    if model.num_outputs > 1:
        return array_to_vector(values)
    if model.kind.legend:
        return array_to_vector(F.array(values))
    return array_to_vector(
        F.array(-values if parameter == "rawPredictionCol" else 1 - values, values)
    )


def _sparse_shap(model: Ensemble, values: Column) -> Column:
    """Spark has no function that builds a sparse vector, so this goes row by row."""
    span = model.schema.width + 1
    size = span * model.num_outputs
    if size >= 2**31:
        raise InputError(
            f"contribCol would hold {size:,} values a row, which is more than a Spark vector can. "
            "Use booster.sparse_contributions."
        )
    used = np.append(model.used_columns, span - 1)
    indices = (span * np.arange(model.num_outputs)[:, None] + used).reshape(-1)
    return F.udf(lambda row: SparseVector(size, indices, row), VectorUDT())(values)
