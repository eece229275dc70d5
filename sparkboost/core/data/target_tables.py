"""Target statistics: the numbers that stand in for the categories of a column with many.

A category's *effect* is how far the mean label of its rows lies from that of all rows, smoothed
towards 0. Its *count* is the number of its rows. A missing value is one more category, and a value
that training never saw has 0 for both. Trees see them as features after the user's last.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparkboost.core.data.features import (
    DenseFeatures,
    Features,
    SparseFeatures,
    feature_columns,
    starts_of,
)
from sparkboost.core.data.hashing import key_of, row_hashes, uniforms
from sparkboost.core.data.rows import Rows
from sparkboost.core.data.schema import FeatureSchema

FOLDS = 5
# Over all columns. Every Python worker that reads or scores holds the categories' names.
MAX_TARGET_CATEGORIES = 4_000_000
MAX_EFFECTS = 2 * MAX_TARGET_CATEGORIES + 2**17  # with several classes, a category has several
_FOLD = -2  # in a key; no seed is, since a continued fit must find each row in the same fold


@dataclass(frozen=True, eq=False)
class CategoryIndex:
    """A *slot* for every category of some columns, each column's missing value last."""

    columns: np.ndarray  # int32, ascending
    starts: np.ndarray  # int64 [columns + 1]

    @staticmethod
    def of(schema: FeatureSchema) -> "CategoryIndex":
        columns, counts = np.array(schema.target_encoded, np.int32), schema.category_counts
        return CategoryIndex(columns, starts_of(np.array([counts[at] + 1 for at in columns])))

    def __len__(self) -> int:
        return int(self.starts[-1])

    def slots(self, features: Features) -> np.ndarray:
        """int64 [columns, rows], with -1 for an unseen value."""
        codes, firsts = feature_columns(features, self.columns), self.starts[:-1, None]
        sizes = np.diff(self.starts)[:, None] - 1
        places = np.where((codes >= 0) & (codes < sizes), codes, -1 - firsts)
        return firsts + np.where(np.isnan(codes), sizes, places).astype(np.int64)


@dataclass(frozen=True, eq=False)
class TargetTables:
    index: CategoryIndex
    # float32 [FOLDS + 1, slots, targets]: without each fold's rows, and then of all rows.
    effects: np.ndarray
    counts: np.ndarray  # float32 [slots]
    classes: tuple[
        int, ...
    ] = ()  # the output of each effect, if several classes or labels have one
    folds_by_row: bool = False  # see `folds_of`
    fingerprint: int = 0  # of the rows that they are from

    @property
    def per_column(self) -> int:
        """A column's statistics are its effects and then its count."""
        return self.effects.shape[2] + 1

    @property
    def sources(self) -> np.ndarray:
        """The column behind each statistic."""
        return np.repeat(self.index.columns, self.per_column)

    def for_scoring(self) -> "TargetTables":
        """Only training needs the folds."""
        return replace(self, effects=self.effects[-1:])

    def values(self, statistic: int) -> np.ndarray:
        """One statistic for each category of its column, as scoring sees it."""
        column, kind = divmod(statistic, self.per_column)
        own = slice(*self.index.starts[column : column + 2])
        return self.counts[own] if kind + 1 == self.per_column else self.effects[-1, own, kind]

    def name(self, statistic: int, schema: FeatureSchema, outputs: Sequence[str]) -> str:
        column, kind = schema.name(self.sources[statistic]), statistic % self.per_column
        if kind + 1 == self.per_column:
            return f"count({column})"
        return f"effect({column}{f', {outputs[self.classes[kind]]}' if self.classes else ''})"

    def expand(self, features: Features, absent: float, folds: np.ndarray | int = -1) -> Features:
        """The rows with their statistics at the end, and the columns behind those left empty."""
        slots, columns = self.index.slots(features), self.index.columns
        found = np.dstack([self.effects[folds, slots], self.counts[slots]])
        found[slots < 0] = 0
        statistics = found.transpose(1, 0, 2).reshape(len(features), len(self.sources))
        if isinstance(features, DenseFeatures):
            values = np.hstack([features.values, statistics])
            values[:, columns] = absent
            return DenseFeatures(values)
        added = DenseFeatures(np.ascontiguousarray(statistics)).to_sparse(absent)
        kept = ~np.isin(features.indices, columns)
        rows = np.concatenate([features.entry_rows()[kept], added.entry_rows()])
        order = np.argsort(rows, kind="stable")
        return SparseFeatures(
            starts_of(np.bincount(rows, minlength=len(features))),
            np.concatenate([features.indices[kept], added.indices + features.width])[order],
            np.concatenate([features.values[kept], added.values])[order],
            features.width + added.width,
            absent,
        )


def folds_of(rows: Rows, absent: float, by_row: bool) -> np.ndarray:
    """A query lies in one fold, and so do rows with equal features, unless each is to have its own.

    For that, copies must have been numbered. Otherwise the fold would tell such rows' labels apart.
    """
    if rows.groups is not None:
        identities = rows.groups.view(np.uint64)
    else:
        identities = rows.hashes if by_row else row_hashes(rows.features, absent)
    return (uniforms(key_of(_FOLD), identities) * FOLDS).astype(np.int64)


def source_columns(features: np.ndarray, width: int, sources: np.ndarray) -> np.ndarray:
    """The user's column behind each feature. Target statistics are the features from `width` on."""
    columns, is_statistic = features.copy(), features >= width
    columns[is_statistic] = sources[features[is_statistic] - width]
    return columns
