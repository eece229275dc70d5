"""The sums of each category's labels by fold, which are exact in any order.

A first pass, the `Survey`, finds how large the terms are. The second sums integers by category and
fold. Those sums are reduced by ranges of categories, so no one place holds all shards' at once.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import add

import numpy as np

from sparkboost.core.config import Config
from sparkboost.core.data.arithmetic import as_fraction, exact_sums
from sparkboost.core.data.hashing import key_of, row_hashes, uniforms
from sparkboost.core.data.labels import LabelSummary
from sparkboost.core.data.matrix import feature_columns, starts_of
from sparkboost.core.data.observations import observations_of
from sparkboost.core.data.rows import Rows
from sparkboost.core.features.target_statistics import MAX_EFFECTS, slots_of
from sparkboost.core.losses.links import LINKS
from sparkboost.core.losses.objectives import Objective
from sparkboost.core.shards.backend import Dataset

FOLDS = 5
_MOST_PERIODS = 64
_FOLD = -2  # in a key; no seed is, since a continued fit must find each row in the same fold
_LARGEST_OFFSET = 80.0  # whose exponential float32 still holds
_MOST_CLASSES = 32
_CELLS_AT_ONCE = 2**20  # of the sums that a task gathers before it sends, or that one range holds
_FEWEST_SLOTS = 2**12  # for which a range of its own is worth a task
_FAR = 4  # times the distance from their median within which 19 of 20 labels lie

_Sums = tuple[np.ndarray, np.ndarray]  # slot * folds + fold, and int64 [keys, targets + 2]


@dataclass(frozen=True, eq=False)
class Folds:
    """A row sees the other folds' labels, or with times those of the earlier periods."""

    absent: float
    starts: np.ndarray | None = None  # of the periods after the first

    def __len__(self) -> int:
        return FOLDS if self.starts is None else len(self.starts) + 1

    def of(self, rows: Rows) -> np.ndarray:
        if self.starts is not None and rows.times is not None:
            return self.starts.searchsorted(rows.times, "right")
        return (uniforms(key_of(_FOLD), observations_of(rows, self.absent)) * FOLDS).astype(int)

    def seen(self, by_fold: np.ndarray) -> np.ndarray:
        """From each fold's sums [folds, ...] to those that its rows see, and last those of all."""
        result = np.zeros((len(by_fold) + 1, *by_fold.shape[1:]))
        np.cumsum(by_fold, axis=0, dtype=np.float64, out=result[1:])
        if self.starts is None:
            result[:-1] = result[-1] - by_fold
        return result


@dataclass(frozen=True, eq=False)
class CategorySums:
    folds: Folds
    classes: tuple[int, ...]  # the output of each target, if there are several
    # By column, float32 [folds, slots, targets + 2]: the weight in rows of mean weight, the sum of
    # each target less its mean in `units`, and the number of observations.
    by_column: dict[int, np.ndarray]
    units: np.ndarray


@dataclass(frozen=True)
class Survey:
    sums: Counter[int]  # exact, of each term
    largest: np.ndarray  # the size of each term
    weighted_rows: int = 0

    def __add__(self, other: "Survey") -> "Survey":
        self.sums.update(other.sums)
        largest = np.maximum(self.largest, other.largest)
        return Survey(self.sums, largest, self.weighted_rows + other.weighted_rows)


@dataclass(frozen=True)
class Terms:
    objective: Objective
    classes: tuple[int, ...]
    bounds: np.ndarray | None  # [2, targets], for a loss that disregards outliers
    base_margins: tuple[float, ...]  # the best constant, or with offsets the intercept

    def of(self, rows: Rows) -> np.ndarray:
        """[rows, 1 + targets]: each row's weight, and that times each of its targets.

        Offsets explain part of a label, so the target is the rest: a ratio under the log link, as
        of claims to exposure, and otherwise a difference.
        """
        if rows.labels.ndim == 2:
            targets = rows.labels[:, self.classes or [0]]
        else:
            targets = rows.labels[:, None] == self.classes if self.classes else rows.labels[:, None]
        shares, link = np.ones((len(rows), 1)), self.objective.link
        offsets = np.zeros(len(rows)) if rows.margins is None else rows.margins[:, 0]
        slopes = self.objective.encoding_targets(offsets + self.base_margins[0], rows.labels)
        if slopes is not None:
            targets = slopes[:, None]
        elif rows.margins is not None and link == "log" and not self.classes:
            offsets = rows.margins.clip(-_LARGEST_OFFSET, _LARGEST_OFFSET)
            shares = LINKS["log"].to_prediction(offsets)
        elif rows.margins is not None:
            expected = LINKS[link].to_prediction(rows.margins + self.base_margins)
            targets = targets - expected[:, list(self.classes or [0])]
        if self.bounds is not None:
            low, high = self.bounds
            low, high = (low, high) if rows.margins is None else (low - high, high - low)
            targets = targets.clip(low, high)
        terms = np.hstack([shares, targets])
        return terms if rows.weights is None else terms * rows.weights[:, None]

    def survey(self, blocks: Iterable[Rows]) -> Survey:
        found = Survey(Counter(), np.zeros(1 + max(len(self.classes), 1)))
        for block in blocks:
            if not block.held_out:
                terms = self.of(block)
                sums = exact_sums(terms.reshape(-1), np.tile(np.arange(terms.shape[1]), len(terms)))
                found += Survey(sums, np.abs(terms).max(axis=0), int((terms[:, 0] > 0).sum()))
        return found


def sum_categories(dataset: Dataset, config: Config) -> CategorySums:
    schema, statistics, objective = dataset.schema, dataset.statistics, config.objective
    columns, counts = schema.counted, schema.category_counts
    starts = starts_of(np.array([counts[at] + 2 for at in columns]))
    slots = int(starts[-1])
    classes = _classes(dataset, config, slots) if schema.target_encoded else ()
    has_offsets = statistics.labels.sample_offsets.size > 0
    margins = objective.starting_margins(statistics.targets, config.num_outputs, has_offsets)
    terms = Terms(objective, classes, _bounds(dataset, config, classes), margins)
    survey = dataset.fold(terms.survey, add)
    totals, largest = survey.sums, survey.largest
    weight = as_fraction(totals[0])
    means = np.array([float(as_fraction(totals[1 + k]) / weight) for k in range(len(largest) - 1)])
    largest[1:] += largest[0] * np.abs(means)
    steps = np.array(
        [2.0 ** max(math.frexp(top * statistics.training_rows)[1] - 62, -960) for top in largest]
    )
    folds = Folds(schema.absent)
    if statistics.times.is_known:
        periods = min(max(MAX_EFFECTS // (slots * len(means)), FOLDS), _MOST_PERIODS)
        folds = Folds(
            schema.absent, np.unique(statistics.times.starts(np.arange(1, periods) / periods))
        )

    by_memory = math.ceil(slots * len(folds) * (len(steps) + 1) / _CELLS_AT_ONCE)
    ranges = max(by_memory, min(dataset.shards, slots // _FEWEST_SLOTS))
    bounds = np.arange(ranges + 1) * slots // ranges
    row_steps = float(weight) / survey.weighted_rows / steps[0]
    summer = _Summer(np.array(columns), starts, terms, folds, means, steps, row_steps, bounds)
    numbered = dataset.rewritten(schema, None)
    sums = np.concatenate(numbered.fold_by_range(summer.read, summer.finish, ranges), axis=1)
    by_column = dict(zip(columns, np.split(sums, starts[1:-1], axis=1), strict=True))
    return CategorySums(folds, classes, by_column, steps[1:] / steps[0])


def _bounds(dataset: Dataset, config: Config, outputs: tuple[int, ...]) -> np.ndarray | None:
    def of(labels: LabelSummary) -> tuple[float, float]:
        reach = _FAR * max(labels.distance(0.95), labels.spread) or math.inf
        return labels.quantile(0.5) - reach, labels.quantile(0.5) + reach

    if config.objective.aimed_quantile is None:
        return None
    return np.array([of(dataset.statistics.targets[at]) for at in outputs or [0]]).T


def _classes(dataset: Dataset, config: Config, slots: int) -> tuple[int, ...]:
    """The heaviest classes or the first targets, if there is no room for an effect on each."""
    statistics, room = dataset.statistics, min(_MOST_CLASSES, max(MAX_EFFECTS // slots, 1))
    if len(statistics.targets) > 1:
        return tuple(range(config.num_outputs))[:room]
    if not config.has_many_classes:
        return ()
    heaviest = sorted(range(config.num_outputs), key=statistics.labels.class_share)[::-1]
    return tuple(sorted(heaviest[:room]))


@dataclass(frozen=True)
class _Summer:
    columns: np.ndarray
    starts: np.ndarray  # of their slots
    terms: Terms
    folds: Folds
    means: np.ndarray
    steps: np.ndarray  # what one step of each integer term is worth
    row_steps: float  # in a row of mean weight
    bounds: np.ndarray  # of the ranges of slots

    def read(self, blocks: Iterable[Rows]) -> Iterator[tuple[int, _Sums]]:
        pending: list[_Sums] = []
        cells = 0
        for block in blocks:
            for sums in () if block.held_out else self._rows_by_key(block):
                pending.append(sums)
                if (cells := cells + sums[1].size) > _CELLS_AT_ONCE:
                    yield from self._by_range(pending)
                    pending, cells = [], 0
        if pending:
            yield from self._by_range(pending)

    def _rows_by_key(self, block: Rows) -> Iterator[_Sums]:
        terms = self.terms.of(block)
        has_weight, folds, absent = terms[:, 0] > 0, self.folds.of(block), self.folds.absent
        terms[:, 1:] -= terms[:, :1] * self.means
        # Upsampling makes duplicates by the label, which their number would then give away.
        counts = block.are_originals(absent)
        if block.observations is not None:
            counts |= block.observations != row_hashes(block.features, absent)
        whole = np.column_stack([np.rint(terms / self.steps).astype(np.int64), counts])
        codes = feature_columns(block.features, self.columns)
        for own, (start, stop) in zip(codes, pairwise(self.starts.tolist()), strict=True):
            keys = (start + slots_of(own, stop - start - 2)) * len(self.folds) + folds
            yield keys[has_weight].astype(np.int32), whole[has_weight]

    def _by_range(self, pending: list[_Sums]) -> Iterator[tuple[int, _Sums]]:
        keys, sums = map(np.concatenate, zip(*pending, strict=True))
        order = np.argsort(keys)
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        keys, sums = keys[order[firsts]], np.add.reduceat(sums.take(order, axis=0), firsts)
        for part, (start, stop) in enumerate(
            pairwise(keys.searchsorted(self.bounds * len(self.folds)))
        ):
            yield part, (keys[start:stop], sums[start:stop])

    def finish(self, part: int, pieces: Iterable[_Sums]) -> np.ndarray:
        """One range of `CategorySums.by_column`."""
        first, stop = self.bounds[part : part + 2] * len(self.folds)
        sums = np.zeros((stop - first, len(self.steps) + 1), np.int64)
        for keys, piece in pieces:
            sums[keys - first] += piece  # a piece has each key once
        found = sums / np.append(np.full(len(self.steps), self.row_steps), 1)
        return (
            found.astype(np.float32).reshape(-1, len(self.folds), sums.shape[1]).transpose(1, 0, 2)
        )
