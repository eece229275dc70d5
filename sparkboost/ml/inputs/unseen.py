"""The values of text columns that a model does not know."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkboost.cluster.sessions import session_of
from sparkboost.core.features.categories import Category
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.ml.inputs import categories
from sparkboost.ml.inputs.categories import Encoding
from sparkboost.ml.inputs.feature_columns import FeatureColumns

Match = Callable[[str], Sequence[str]]  # the categories that a value may be another spelling of


class Unseen(NamedTuple):
    column: str
    matches: list[str]
    rows: int
    example: str  # all values without a match are one `Unseen`


def _text_columns(
    df: DataFrame, names: Sequence[str], encoding: Encoding = categories.ALL_CATEGORIES
) -> tuple[FeatureColumns, FeatureSchema]:
    features = FeatureColumns.of(df.schema, "", list(names))
    return features, features.outline(np.nan, encoding, [])


def value_counts(df: DataFrame, names: Sequence[str]) -> DataFrame:
    """`feature`, which is a position in `names`, `name` and `count`."""
    features, outline = _text_columns(df, names)
    return categories.counted(features.table(df, outline, {}), outline)


def learn_categories(
    df: DataFrame, names: Sequence[str], encoding: Encoding, least: int = 1
) -> dict[str, Category]:
    """Those that a fit would number. A `least` number of rows needs an encoding by sets."""
    if not names:
        return {}
    features, outline = _text_columns(df, names, encoding)
    counts = features.count_categories(df, outline, encoding, {})
    counts = {at: {name: n for name, n in own.items() if n >= least} for at, own in counts.items()}
    schema = encoding.completed(outline, counts)
    return {names[at]: feature for at, feature in schema.of_kind(Category).items()}


def find_unseen(
    df: DataFrame, known: Mapping[str, Category], matches: Mapping[str, Match]
) -> list[Unseen]:
    if not (names := [name for name in known if known[name].count]):  # no tree uses the others
        return []
    features, outline = _text_columns(df, names)
    schema = outline.with_features({at: known[name] for at, name in enumerate(names)})
    task = partial(_unseen, features.encoder(schema).schema, [matches[name] for name in names])
    found = features.table(df, schema, {}).mapInArrow(
        session_of(df.sparkSession).for_udf(task),
        "feature int, matches array<string>, rows long, value string",
    )
    # Values without a match may be millions of ids, so they reach the driver as one row.
    matched = F.when(F.size("matches") > 0, F.col("value")).alias("matched")
    totals = found.groupBy("feature", "matches", matched).agg(F.sum("rows"), F.min("value"))
    return sorted(Unseen(names[at], to, rows, value) for at, to, _, rows, value in totals.collect())


def _unseen(
    schema: FeatureSchema, matches: list[Match], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    kinds = [pa.int32(), pa.list_(pa.string()), pa.int64(), pa.string()]
    for counted in categories.count_batches(schema, batches):
        at, feature = counted["feature"][0].as_py(), schema[counted["feature"][0].as_py()]
        assert isinstance(feature, Category)
        others = counted.filter(pa.array(feature.codes_of(counted["name"]) < 0))
        values = (name.decode(errors="replace") for name in others["name"].to_pylist())
        rows = [
            (at, matches[at](value), count, value)
            for value, count in zip(values, others["count"].to_pylist(), strict=True)
            if not 0 <= feature.encode_value(value, np.nan) < feature.count
        ]
        if rows:
            columns = list(map(pa.array, zip(*rows, strict=True), kinds))
            yield pa.record_batch(columns, ["feature", "matches", "rows", "value"])
