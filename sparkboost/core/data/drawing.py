"""A bounded sample of the training rows, which does not depend on where they lie."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sparkboost.core.data.hashing import key_of, uniforms
from sparkboost.core.data.rows import Rows
from sparkboost.core.data.statistics import DataStatistics

# One pass: it reads each partition's blocks, and merges the results.
Fold = Callable[[Callable[[Iterable[Rows]], Any], Callable[[Any, Any], Any]], Any]

_DRAWN = -7  # in a key
_MOST_CELLS, _FEWEST_ROWS = 2**21, 200
_ROWS_OF_A_RARE_CLASS = 200
_EXCERPT_CHANCE = 1 / 64


@dataclass(frozen=True)
class Sample:
    """Distinct rows of positive weight, in the order of their hashes, with `multiplicities`."""

    rows: Rows
    with_rare_class: Rows  # those, and more of a rare label of two
    total_rows: int
    chance: float

    @property
    def is_fair(self) -> bool:
        """Identical rows share a draw, so a few that are very common can distort a sample."""
        counts = counts_of(self.rows)
        error = abs(counts.sum() / self.chance / self.total_rows - 1)
        is_even = 4 * counts.sum() ** 2 >= len(counts) * (counts**2).sum()
        return self.chance >= 1 or (is_even and error < 4 / math.sqrt(len(counts)))


def counts_of(rows: Rows) -> np.ndarray:
    return np.ones(len(rows)) if rows.multiplicities is None else rows.multiplicities * 1.0


def are_trained_on(rows: Rows) -> np.ndarray:
    flags = np.full(len(rows), not rows.held_out)
    return flags if rows.weights is None else flags & (rows.weights > 0)


def with_weight(blocks: Iterable[Rows]) -> Iterable[Rows]:
    """The training rows that count."""
    for rows in blocks:
        if not rows.held_out:
            flags = are_trained_on(rows)
            yield rows if flags.all() else rows.take(np.flatnonzero(flags))


@dataclass(frozen=True)
class Excerpt:
    """The few rows of a block that a sample of a large table can draw, which spares it a pass."""

    rows: Rows
    total_rows: int  # of the block, that count
    checksum: int  # of the block

    @staticmethod
    def of(block: Rows) -> "Excerpt":
        flags = are_trained_on(block)
        is_drawn = flags & (_draws(block, by_query=False) < _EXCERPT_CHANCE)
        return Excerpt(block.take(np.flatnonzero(is_drawn)), int(flags.sum()), block.checksum)


def draw_sample(
    fold: Fold,
    statistics: DataStatistics,
    absent: float,
    most: int,
    by_query: bool = False,
    fold_excerpts: Callable[..., Any] | None = None,
) -> Sample | None:
    """About `most` rows, or fewer wide ones. None if the draw is empty."""
    labels, entries = statistics.labels, max(statistics.entries.sum() / statistics.training_rows, 1)
    most = min(most, max(int(_MOST_CELLS / entries), _FEWEST_ROWS))
    chance = min(most / labels.distinct_rows, 1.0)
    rare, rare_chance = round(1 - labels.mean), chance
    is_plain = statistics.largest_weight == 1 and labels.total_weight == statistics.training_rows
    has_two = len(statistics.targets) == 1 and np.isin(labels.sample["label"], (0, 1)).all()
    if is_plain and has_two and 0 < labels.mean < 1 and not by_query:
        share = min(labels.mean, 1 - labels.mean)
        rare_chance = max(_ROWS_OF_A_RARE_CLASS / (share * labels.distinct_rows), chance)
    read = partial(_draw, chance, rare, rare_chance, entries, absent, by_query)
    if fold_excerpts and rare_chance <= _EXCERPT_CHANCE and not by_query:
        total, found = fold_excerpts(
            lambda parts: read((own.rows, own.total_rows) for own in parts), _merged
        )
    else:
        total, found = fold(
            lambda blocks: read((own, len(own)) for own in with_weight(blocks)), _merged
        )
    if not found or not len(usual := np.flatnonzero(_draws(found[0], by_query) < chance)):
        return None
    return Sample(found[0].take(usual), found[0], total, chance)


def _merged(a: tuple[int, list[Rows]], b: tuple[int, list[Rows]]) -> tuple[int, list[Rows]]:
    return a[0] + b[0], _distinct(a[1] + b[1])


def _draws(rows: Rows, by_query: bool) -> np.ndarray:
    keys = rows.groups.view(np.uint64) if by_query and rows.groups is not None else rows.hashes
    return uniforms(key_of(_DRAWN), keys)


def _draw(
    chance: float,
    rare: int,
    rare_chance: float,
    entries: float,
    absent: float,
    by_query: bool,
    parts: Iterable[tuple[Rows, int]],
) -> tuple[int, list[Rows]]:
    """Each part has the number of rows that it stands for."""
    total, drawn = 0, list[Rows]()
    for rows, count in parts:
        chances = (
            np.where(rows.labels == rare, rare_chance, chance) if rare_chance > chance else chance
        )
        total, chosen = total + count, np.flatnonzero(_draws(rows, by_query) < chances)
        if len(chosen):
            part = replace(rows.take(chosen), multiplicities=np.ones(len(chosen), np.int64))
            if part.features.width > 4 * entries:
                part = replace(part, features=part.features.to_sparse(absent))
            drawn.append(part)
            if sum(map(len, drawn[1:])) > max(len(drawn[0]), 2**14):  # copies must not pile up
                drawn = _distinct(drawn)
    return total, _distinct(drawn)


def _distinct(parts: Sequence[Rows]) -> list[Rows]:
    if not parts:
        return []
    rows = Rows.stack([replace(part, observations=None) for part in parts])
    _, firsts, kinds = np.unique(rows.hashes, return_index=True, return_inverse=True)
    counts = np.bincount(kinds, rows.multiplicities).astype(np.int64)
    return [replace(rows.take(firsts), multiplicities=counts)]
