"""Telling duplicate rows from separate observations of equal features.

Duplicates, from upsampling or a join, must stay together, or each sees its own label across a
split. Separate observations of coarse features must be dealt out like any other rows. A *group* is
the rows with equal features. Its own labels must not decide which it is, or the split would leak
them. So all groups of about one size are judged together: duplicates agree on their labels, and
observations differ about as often as any two rows do.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sparkboost.core.data.duplicates import (
    Duplicates,
    count_duplicates,
    earlier_duplicates,
    hash_ranges,
    number_duplicates,
    were_counted,
)
from sparkboost.core.data.hashing import key_of, row_hashes, uniforms, value_hashes
from sparkboost.core.data.rows import Rows

_LABEL_BITS = np.uint64(16)  # the last of a key, whose first are its group's
_LABELS = 2**16
_ROWS_AT_ONCE = 2**22
_LEAST_DISAGREEMENT = 0.25  # of that between any two rows
_LEAST_AGREEMENT, _TELLING_PAIRS = 0.25, 16  # likewise, where that many would agree by chance
_GROUPS_FOR_A_COPY = 25  # of those that the finest category does not tell apart
_PLENTY_OF_GROUPS = 100  # to a category, for each row of a group
# A larger group is observations, whatever its labels. Where features are fine, it takes up to the
# second figure to rule out heavy upsampling.
_FEW_DUPLICATES, _MOST_DUPLICATES = 7, 1000
_SIZE_CLASSES = _MOST_DUPLICATES.bit_length()  # by powers of two
_HOLDOUT = -3  # in a key, where a draw of the trees has its round


class Groups(NamedTuple):
    """The number of one shard's rows with each key."""

    shard: int
    hashes: np.ndarray  # uint64, distinct and ascending
    counts: np.ndarray


def observations_of(rows: Rows, absent: float) -> np.ndarray:
    """A hash that a query's rows share, or else those of a group."""
    if rows.groups is not None:
        return rows.groups.view(np.uint64)
    return row_hashes(rows.features, absent) if rows.observations is None else rows.observations


def count_groups(
    absent: float, ranges: int, shard: int, blocks: Iterable[Rows]
) -> Iterator[tuple[int, Groups]]:
    """Training rows by group and label, apart for each of that many ranges of groups."""

    def counted(keys: list[np.ndarray]) -> Iterator[tuple[int, Groups]]:
        found = hash_ranges(*np.unique(np.concatenate(keys), return_counts=True), ranges)
        return ((part, Groups(shard, *counts)) for part, counts in enumerate(found))

    keys, rows = [np.zeros(0, np.uint64)], 0
    for block in (block for block in blocks if not block.held_out):
        groups = observations_of(block, absent) >> _LABEL_BITS
        keys.append(groups << _LABEL_BITS | value_hashes(block.labels) % np.uint64(_LABELS))
        if (rows := rows + len(block)) >= _ROWS_AT_ONCE:
            yield from counted(keys)
            keys, rows = keys[:1], 0
    yield from counted(keys)


def _totals(keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, and the sum of each one's counts."""
    order = np.argsort(keys, kind="stable")  # it merges the sorted runs
    ordered = keys[order]
    firsts = np.flatnonzero(np.diff(ordered, prepend=~ordered[:1]))
    return ordered[firsts], np.add.reduceat(counts[order], firsts)


def _joined(counted: Iterable[Groups]) -> tuple[np.ndarray, np.ndarray]:
    _, keys, counts = zip(*counted, strict=True)
    return _totals(np.concatenate(keys), np.concatenate(counts))


def _size_classes(sizes: np.ndarray) -> np.ndarray:
    return np.minimum(np.frexp(sizes)[1] - 1, _SIZE_CLASSES)


class Rule(NamedTuple):
    """Which groups are separate observations, by their size."""

    most_together: tuple[float, ...]  # for each size class

    def are_separate(self, sizes: np.ndarray) -> np.ndarray:
        return sizes > np.array(self.most_together)[_size_classes(sizes)]


@dataclass(frozen=True)
class Repeats:
    """How rows repeat. Those of different ranges of groups add up."""

    groups: np.ndarray  # for each size class
    pairs: np.ndarray  # of rows within a group, for each size class
    agreeing_pairs: np.ndarray
    label_counts: np.ndarray  # by the labels' hash
    largest: int
    divisor: int  # of all groups' sizes; above 1 where the whole table was copied

    @staticmethod
    def of(counted: Iterable[Groups]) -> "Repeats":
        keys, counts = _joined(counted)
        _, sizes = _totals(keys >> _LABEL_BITS, counts)
        # Larger groups need no pairs, and would overflow them.
        _, agreeing = _totals(
            keys >> _LABEL_BITS, counts.clip(max=2**16) * (counts - 1).clip(max=2**16)
        )
        pairs, classes = sizes.clip(max=2**16) * (sizes - 1).clip(max=2**16), _size_classes(sizes)
        sums = (np.bincount(classes, terms, _SIZE_CLASSES + 1) for terms in (None, pairs, agreeing))
        labels = np.bincount((keys % np.uint64(_LABELS)).astype(np.int64), counts, _LABELS)
        largest, divisor = int(sizes.max(initial=0)), int(np.gcd.reduce(sizes))
        return Repeats(next(sums), next(sums), next(sums), labels, largest, divisor)

    def __add__(self, other: "Repeats") -> "Repeats":
        return Repeats(
            self.groups + other.groups,
            self.pairs + other.pairs,
            self.agreeing_pairs + other.agreeing_pairs,
            self.label_counts + other.label_counts,
            max(self.largest, other.largest),
            math.gcd(self.divisor, other.divisor),
        )

    def rule(self, most_categories: int) -> Rule | None:
        """None if every group is one observation.

        Keeping a group together costs little where even the finest category spans many groups.
        """
        rows, by_label = int(self.label_counts.sum()), self.label_counts.astype(np.int64).tolist()
        chance = sum(count * (count - 1) for count in by_label) / max(rows * (rows - 1), 1)
        agreeing, expected = self.agreeing_pairs, chance * self.pairs
        differ = self.pairs - agreeing >= _LEAST_DISAGREEMENT * (self.pairs - expected)
        # One row for each label of a group, as in a table of counts. Each would betray the other.
        are_totals = (expected >= _TELLING_PAIRS) & (agreeing < _LEAST_AGREEMENT * expected)
        spanned = self.groups.sum() / max(most_categories, 1)
        singles = self.groups[0] / self.groups.sum()
        beyond = (self.groups.sum() - most_categories) / _GROUPS_FOR_A_COPY
        copied = spanned * (self.divisor > 1)
        duplicates = max(_FEW_DUPLICATES, _MOST_DUPLICATES * singles**2, copied, beyond)
        most = np.where(differ, max(spanned / _PLENTY_OF_GROUPS, 1), duplicates)
        most = np.where(are_totals, np.inf, most.clip(max=_MOST_DUPLICATES))
        largest = np.append(2 ** np.arange(1, _SIZE_CLASSES + 1) - 1, np.inf).clip(max=self.largest)
        return Rule(tuple(most.tolist())) if ((self.groups > 0) & (largest > most)).any() else None


def count_repeats(
    absent: float, ranges: int, shard: int, blocks: Iterable[Rows]
) -> Iterator[tuple[int, Groups | Duplicates]]:
    """The first of three steps that give each separate observation a hash of its own."""
    hashes: list[Rows] = []

    def noted() -> Iterator[Rows]:
        for block in blocks:
            hashes.append(block.without_features())
            yield block

    yield from count_groups(absent, ranges, shard, noted())
    yield from count_duplicates(ranges, shard, hashes)


def answer_repeats(
    rule: Rule, counted: Iterable[Groups | Duplicates]
) -> Iterator[tuple[int, Groups | Duplicates]]:
    """From all shards' counts in one range: each one's separate groups, and its earlier copies."""
    counted = list(counted)
    of_groups = [item for item in counted if isinstance(item, Groups)]
    keys, counts = _joined(of_groups)
    groups, sizes = _totals(keys >> _LABEL_BITS, counts)
    are_separate = rule.are_separate(sizes)
    for part in of_groups:
        own = np.unique(part.hashes >> _LABEL_BITS)
        found = own[are_separate[groups.searchsorted(own)]]
        yield part.shard, Groups(part.shard, found, np.zeros(0, np.int64))
    yield from earlier_duplicates(item for item in counted if isinstance(item, Duplicates))


def with_observations(absent: float, share: Iterable[Rows | Groups | Duplicates]) -> Iterator[Rows]:
    """A shard's blocks, from them and its answers. Nothing, if they changed since their count.

    A separate observation hashes its whole row and its number among identical rows.
    """
    items = list(share)
    # A shuffle brings blocks in any order, and `approx` depends on theirs.
    every = sorted(
        (item for item in items if isinstance(item, Rows)), key=lambda item: item.checksum
    )
    blocks = [block for block in every if not block.held_out]
    earlier = [item for item in items if isinstance(item, Duplicates)]
    separate = np.concatenate([item.hashes for item in items if isinstance(item, Groups)])
    hashes = np.concatenate([np.zeros(0, np.uint64), *(block.hashes for block in blocks)])
    if not were_counted(hashes, earlier):
        return
    number_duplicates(hashes, earlier)
    separate = np.append(np.sort(separate), ~np.uint64(0))
    for block in blocks:
        separately, hashes = hashes[: len(block)], hashes[len(block) :]
        shared = observations_of(block, absent)
        groups = shared >> _LABEL_BITS
        is_separate = separate[separate.searchsorted(groups)] == groups
        yield replace(block, observations=np.where(is_separate, separately, shared))
    yield from (block for block in every if block.held_out)


@dataclass(frozen=True)
class DrawRanges:
    """The lowest and the highest draw or time of each class, among the rows that have weight."""

    of_classes: dict[int, tuple[float, float]] = field(default_factory=dict)

    def __add__(self, other: "DrawRanges") -> "DrawRanges":
        merged = dict(self.of_classes)
        for label, (low, high) in other.of_classes.items():
            known = merged.get(label, (low, high))
            merged[label] = min(low, known[0]), max(high, known[1])
        return DrawRanges(merged)

    def exceptions(self, fraction: float) -> tuple[float, ...]:
        """The draws that change sides, so that each class is trained on, and then validated."""
        highs = {high for _, high in self.of_classes.values()}
        lows = {low for low, _ in self.of_classes.values()} - highs
        to_training = (high for high in highs if high < fraction)
        return tuple(sorted([*to_training, *(low for low in lows if low >= fraction)]))


@dataclass(frozen=True)
class Holdout:
    fraction: float
    seed: int
    absent: float
    strata: Callable[[np.ndarray], Iterator[np.ndarray]]  # the classes that must be trained on
    exceptions: tuple[float, ...] = ()
    first_time: float = np.inf  # of the validation rows, where rows have times

    def split(self, rows: Rows) -> tuple[np.ndarray, DrawRanges]:
        """Which rows are held out."""
        if rows.times is None:
            draws = uniforms(key_of(self.seed, _HOLDOUT), observations_of(rows, self.absent))
            marks = (draws < self.fraction) != np.isin(draws, self.exceptions)
        else:
            draws, marks = rows.times, rows.times >= self.first_time
        counts = slice(None) if rows.weights is None else rows.weights > 0
        ranges: dict[int, tuple[float, float]] = {}
        for classes in self.strata(rows.labels[counts]):
            size = classes.max(initial=0) + 1
            lows, highs = np.full(size, np.inf), np.full(size, -np.inf)
            np.minimum.at(lows, classes, draws[counts])
            np.maximum.at(highs, classes, draws[counts])
            found = np.flatnonzero(lows <= highs).tolist()
            ranges |= {label: (float(lows[label]), float(highs[label])) for label in found}
        return marks, DrawRanges(ranges)
