"""A label of strings: its classes, and the way between them and their numbers."""

import json
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField

from sparkboost.core.config import MAX_CLASSES
from sparkboost.core.data.collations import Collation
from sparkboost.core.errors import InputError
from sparkboost.ml.inputs import columns


def find_classes(df: DataFrame, field: StructField) -> tuple[str, ...]:
    """One query. Of the spellings that a collation holds equal, the first names the class."""
    labels, label = df.select(columns.column_of(field).alias("label")).dropna(), F.col("label")
    key = columns.comparable(label, columns.collation_of(field)).alias("key")
    spellings = labels.groupBy(key).agg(F.min(label.cast("binary"))).drop("key")
    return sorted_classes([bytes(own) for (own,) in spellings.take(MAX_CLASSES + 1)], field)


def sorted_classes(spellings: Sequence[bytes], field: StructField) -> tuple[str, ...]:
    place = f"Column {field.name!r} (labelCol) has"
    if len(spellings) > MAX_CLASSES:
        raise InputError(
            f"{place} more than {MAX_CLASSES:,} different strings, which is the most classes. If "
            "they are numbers, cast them to double and use SparkBoostRegressor."
        )
    try:
        words = tuple(sorted(word.decode() for word in spellings))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{place} the label {error.object!r}, which is not UTF-8. Decode the column first."
        ) from None
    if columns.collation_of(field).trims:
        words = tuple(word.rstrip(" ") for word in words)
    return words


def class_numbers(field: StructField, classes: Sequence[str]) -> Column:
    """Null stays null. Any other word gets the number after the last class's."""
    collation, label = columns.collation_of(field), columns.column_of(field)
    known = _listed(classes)
    if collation != Collation():
        known = F.transform(known, lambda word: columns.comparable(word, collation))
    # Spark 3.5's F.array_position takes no column as the value.
    place = F.call_function("array_position", known, columns.comparable(label, collation))
    return F.pmod(place - 1, F.lit(len(classes) + 1)).cast("double")


def class_names(numbers: Column, classes: Sequence[str]) -> Column:
    return F.get(_listed(classes), numbers.cast("int"))


def _listed(classes: Sequence[str]) -> Column:
    """One literal, where a list would cost a call to the JVM for each class."""
    return F.from_json(F.lit(json.dumps(list(classes))), "array<string>")


def refuse_unknown(df: DataFrame, field: StructField, classes: Sequence[str]) -> None:
    strangers = df.where(class_numbers(field, classes) == len(classes))
    for (word,) in strangers.select(columns.column_of(field)).take(1):
        raise unknown_class(field, word, classes)


def unknown_class(field: StructField, word: str, classes: Sequence[str]) -> InputError:
    shown = ", ".join(map(repr, classes[:20])) + ", ..." * (len(classes) > 20)
    return InputError(
        f"Column {field.name!r} (labelCol) has the label {word!r}, and the model's classes are "
        f"{shown}. Correct or drop those rows. If a tuner's training fold lacked a rare class, "
        "number the classes with StringIndexer before the tuner."
    )
