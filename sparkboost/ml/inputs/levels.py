"""What an indexer's codes stand for, by the metadata of its column.

A `StringIndexer` numbers words by their frequency, so one that is fitted again numbers them
otherwise. A model keeps the words of training, and other codes are translated through them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from sparkboost.core.data.codes import Recodings
from sparkboost.core.data.schema import FeatureSchema
from sparkboost.core.errors import InputError
from sparkboost.ml.inputs import classes, columns

Attribute = dict[str, Any]

_UNKNOWN = "__unknown"  # what handleInvalid="keep" appends, for the words that it never saw
_SAME_INDEXER = "Use the indexer that was fitted for training, as a PipelineModel does"


def is_unordered(attribute: Attribute) -> bool:
    return not attribute.get("ord", False)  # Bucketizer's buckets, for one, have an order


def levels_of(attribute: Attribute) -> tuple[str, ...]:
    return tuple(map(str, attribute.get("vals", ()))) if is_unordered(attribute) else ()


def code_count(attribute: Attribute) -> int:
    """The number of values that an attribute declares, or 0."""
    return attribute.get("num_vals") or len(attribute.get("vals", ()))


def recodings(attributes: dict[int, Attribute], schema: FeatureSchema) -> Recodings:
    """For the features whose codes are not those of training."""
    tables = {}
    for feature, attribute in attributes.items():
        given, known = levels_of(attribute), schema.levels.get(feature)
        if given and known:
            codes = {word: code for code, word in enumerate(known)}
            places, unseen = np.arange(len(given)), schema.unseen_code(feature)
            table = np.array([codes.get(word, codes.get(_UNKNOWN, unseen)) for word in given])
            if not np.array_equal(table, np.where(places < len(known), places, unseen), True):
                tables[feature] = table
        elif (
            given and schema.levels and feature not in schema.nominal and _is_of_numbers(attribute)
        ):
            raise InputError(
                f"The feature {schema.name(feature)!r} was a number in training, and here a "
                f"VectorIndexer has turned it into codes. {_SAME_INDEXER}."
            )
    return tables


def _is_of_numbers(attribute: Attribute) -> bool:
    """`VectorIndexer` leaves these marks, and `StringIndexer` neither."""
    return "ord" in attribute or attribute.get("type") == "binary"


def label_levels(field: StructField) -> tuple[str, ...]:
    given = levels_of(columns.ml_attribute(field))
    return given[:-1] if given[-1:] == (_UNKNOWN,) else given


def as_metadata(words: Sequence[str]) -> dict[str, Any]:
    """What `StringIndexer` would note of a column with these words' numbers."""
    return {"ml_attr": {"type": "nominal", "vals": list(words)}}


def class_count(field: StructField) -> int:
    """The classes that a label declares. That of unknown words counts only once a row has it."""
    return len(label_levels(field)) or code_count(columns.ml_attribute(field))


def require_words(field: StructField) -> None:
    """For a model of strings. A plain number could be a class's position, or spell its name."""
    if not (columns.holds_text(field) or label_levels(field)):
        raise columns.wrong_type(field, "labelCol", "strings, as in training", "Cast it to string.")


def label_as_trained(schema: StructType, name: str, known: tuple[str, ...]) -> Column:
    """The label, in the codes of a model whose `label_levels` are `known`."""
    field = columns.find(schema, name, "labelCol")
    if known and columns.holds_text(field):
        return classes.class_numbers(field, known)
    given, label = label_levels(field), columns.number(schema, name, "labelCol")
    if not (given and known) or given[: len(known)] == known:
        return label
    codes = {word: code for code, word in enumerate(known)}
    if new := [word for word in given if word not in codes]:
        raise InputError(
            f"Column {field.name!r} (labelCol) was indexed with the class {new[0]!r}, which "
            f"training did not have. {_SAME_INDEXER}."
        )
    table = ", ".join(f"{code}D" for code in [*map(codes.get, given), len(known)])
    is_code = label.between(0, len(given)) & (label % 1 == 0)
    return F.when(is_code, F.get(F.expr(f"array({table})"), label.cast("int"))).otherwise(label)


def refuse_other_label_codes(schema: StructType, name: str, known: tuple[str, ...]) -> None:
    """Predictions are in the codes of training, and an evaluator would compare the two columns."""
    for field in schema.fields:
        given = label_levels(field) if field.name.lower() == name.lower() else ()
        for code, (word, own) in enumerate(zip(given, known, strict=False)):
            if word != own:
                raise InputError(
                    f"In column {field.name!r} (labelCol) {code} stands for {word!r}, but the "
                    f"model predicts {code} for {own!r}. {_SAME_INDEXER}, or drop that column."
                )
