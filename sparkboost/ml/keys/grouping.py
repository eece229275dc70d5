"""Brings the rows of each key together. A key travels as one text, in which null is a value."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkboost.cluster.sessions import session_of, without_constraints
from sparkboost.core.errors import InputError
from sparkboost.core.features.collations import LOWER_CASE, Collation
from sparkboost.ml.inputs import columns

KEY = "key"
_COLLATION = "sparkboost.collation"
_TASKS_FOR_A_CORE = 4  # keys differ in size, and a lost task should cost little
_KINDS = {
    "whole numbers": T.IntegralType,
    "text": T.StringType | T.CharType | T.VarcharType,
    "booleans": T.BooleanType,
    "dates": T.DateType,
    "timestamps": T.TimestampType,
    "local times": T.TimestampNTZType,
    "doubles": T.DoubleType,
}


def key_fields(schema: T.StructType, names: list[str]) -> list[T.StructField]:
    fields = [columns.find(schema, name, "keyCols") for name in names]
    for field in fields:
        kind_of(field)
        if (collation := columns.collation_of(field)).needs_spark:
            raise InputError(
                f"Column {field.name!r} (keyCols) has the collation {collation.name}, which a key "
                "cannot have. Give it one spelling for each key, in a plain string."
            )
    return fields


def collation_record(field: T.StructField) -> dict[str, str]:
    """Metadata that has a plain column compared as this one is."""
    return {_COLLATION: _collation(field).name}


def as_in_training(field: T.StructField, trained: T.StructField) -> T.StructField:
    if (kind := kind_of(trained)) != kind_of(field):
        raise columns.wrong_type(field, "keyCols", f"{kind}, as in training", "Cast it.")
    now, then = _collation(field), _collation(trained)
    record = {_COLLATION: Collation(then.base, now.trims or then.trims).name}
    return T.StructField(field.name, field.dataType, field.nullable, field.metadata | record)


def _collation(field: T.StructField) -> Collation:
    recorded = field.metadata.get(_COLLATION)
    return Collation.named(recorded) if recorded else columns.collation_of(field)


def kind_of(field: T.StructField) -> str:
    if isinstance(field.dataType, T.DecimalType) and field.dataType.scale == 0:
        return "whole numbers"
    for kind, types in _KINDS.items():
        if isinstance(field.dataType, types):
            return kind
    raise columns.wrong_type(field, "keyCols", f"one of: {', '.join(_KINDS)}", "Cast it.")


def key_values(fields: list[T.StructField]) -> list[Column]:
    """One spelling for all values that Spark holds equal."""
    values = []
    for field in fields:
        value, collation = columns.column_of(field), _collation(field)
        if kind_of(field) == "text":
            value = value.cast("binary").cast("string")
            value = F.rtrim(value) if collation.trims else value
            value = F.lower(value) if collation.base == LOWER_CASE else value
        values.append(value + 0.0 if kind_of(field) == "doubles" else value)  # for -0.0
    return values


def key_text(fields: list[T.StructField]) -> Column:
    """Each part has its length before it, so no two keys meet."""
    parts = []
    for field, value in zip(fields, key_values(fields), strict=True):
        text = (F.unix_micros(value) if kind_of(field) == "timestamps" else value).cast("string")
        parts.append(
            F.coalesce(F.concat(F.octet_length(text).cast("string"), F.lit(":"), text), F.lit("-"))
        )
    return F.concat(*parts).cast("binary")


def by_key(df: DataFrame, *order: str) -> DataFrame:
    """Spark would size the partitions by their bytes, and these cost far more than that."""
    resources = session_of(df.sparkSession).resources()
    asked = session_of(df.sparkSession).setting("spark.sql.shuffle.partitions", "")
    wanted = int(asked) if asked.isdigit() else 0  # some services say "auto"
    count = max(_TASKS_FOR_A_CORE * resources.cores, min(resources.most_cores, wanted))
    return without_constraints(df).repartition(count, KEY).sortWithinPartitions(KEY, *order)


def runs_of_keys(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[bytes, pa.RecordBatch]]:
    """The batches, cut wherever the key changes."""
    for batch in batches:
        keys = batch[KEY]
        changes = pc.not_equal(keys[1:], keys[:-1]).to_numpy(zero_copy_only=False)
        starts = [0, *(np.flatnonzero(changes) + 1).tolist()] if len(keys) else []
        for start, stop in zip(starts, [*starts[1:], len(keys)], strict=False):
            yield keys[start].as_py(), batch.slice(start, stop - start)
