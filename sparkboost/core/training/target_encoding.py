"""The rows as the trees see them, when some columns go by their target statistics."""

from collections.abc import Iterable
from functools import partial
from operator import add

from sparkboost.core.config import Config
from sparkboost.core.data.features import Features
from sparkboost.core.data.rows import Rows
from sparkboost.core.data.schema import FeatureSchema
from sparkboost.core.data.statistics import DataStatistics, StatisticsCollector
from sparkboost.core.data.target_tables import TargetTables, folds_of
from sparkboost.core.shards.backend import Dataset


def encoded(dataset: Dataset, tables: TargetTables, config: Config) -> Dataset:
    """A training row gets the effects of the other folds, and a validation row those of all."""
    schema = dataset.schema
    sets = {at: n for at, n in schema.category_counts.items() if at not in schema.target_encoded}
    seen = FeatureSchema(schema.width + len(tables.sources), missing=schema.missing, nominal=sets)
    result = dataset.rewritten(seen, partial(_expand, tables, schema.absent))
    result.statistics = result.fold(partial(_collect, seen.absent, config.has_many_classes), add)
    return result


def _expand(tables: TargetTables, absent: float, rows: Rows) -> Features:
    folds = -1 if rows.held_out else folds_of(rows, absent, tables.folds_by_row)
    return tables.expand(rows.features, absent, folds)


def _collect(absent: float, by_class: bool, blocks: Iterable[Rows]) -> DataStatistics:
    collector = StatisticsCollector(absent, by_class)
    for block in blocks:
        collector.add(block)
    return collector.finish()
