"""Features that a sample of the training rows shows to be too good, or to number the rows."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from sparkboost.core.data.drawing import Sample, counts_of
from sparkboost.core.data.matrix import feature_columns
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.losses.survival import times_of
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.inspection import importance
from sparkboost.core.model.profile import columns_of
from sparkboost.core.training.profiling import watched_features

_LEADING, _LEADING_FOR_A_TARGET = 32, 3  # features, by their gain
_FEWEST_ROWS, _FEWEST_OF_A_CLASS, _FEWEST_TO_PREDICT = 100, 10, 3
_MOST_BINS, _ROWS_A_BIN = 256, 8
_OF_CLASSES, _OF_RANKS = 0.9, 0.97  # the share of the variance that a leak explains
_FEWEST_IDS = 20
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|key|nr|no)|id[\W_].*)|.*[a-z](Id|ID|Key)")
_SINCE_1970 = re.compile(r"[12]\d{9}(\d{3})*")  # seconds, or their thousandths and so on
_WAY_OUT = "leave it out of the features"


def leak_warnings(
    model: Ensemble, sample: Sample, as_read: FeatureSchema, time: str | None
) -> Iterator[str]:
    """`as_read` is the schema of the sample, and `time` the column that is known to order it."""
    yield from _giving_the_label(model, sample, as_read)
    numbers = [at for at in watched_features(model) if as_read[at].kind == "number"]
    for at, values in zip(numbers, columns_of(sample.rows.features, numbers), strict=True):
        name, origin, present = as_read.name(at), as_read[at].origin, values[values == values]
        if name != time and _numbers_the_rows(present, origin, name, sample.total_rows):
            yield (
                f"{name!r} looks like a row number or an id: it has another whole number in nearly "
                f"every row. Trees can learn the order of the rows from it, so {_WAY_OUT}."
            )


def _giving_the_label(model: Ensemble, sample: Sample, as_read: FeatureSchema) -> Iterator[str]:
    rows, kind = sample.with_rare_class, model.kind
    if as_read.width == 1 or len(rows) < _FEWEST_ROWS:
        return
    watched = np.array(watched_features(model))  # a short fit may not have used a leak yet
    most = max(_LEADING // max(len(kind.targets), 1), _LEADING_FOR_A_TARGET)
    gains = importance(model, "total_gain")[watched]
    leading = np.sort(watched[np.argsort(-gains, kind="stable")[:most]])
    columns = feature_columns(rows.features, leading)
    are_categorical = [at in as_read.category_counts for at in leading.tolist()]
    labels = times_of(rows.labels) if kind.is_censored else rows.labels
    for target, own in zip(kind.targets or [None], labels.reshape(len(rows), -1).T, strict=False):
        shares = _high_shares(own, kind.has_classes, counts_of(rows), columns, are_categorical)
        for position, share in shares:
            label = repr(target) if target else "the label"
            yield (
                f"{as_read.name(int(leading[position]))!r} alone nearly gives {label}: it explains "
                f"{share:.0%} of it. If it is known only after the outcome, that is a leak, so "
                f"{_WAY_OUT}."
            )


def _high_shares(
    labels: np.ndarray,
    may_be_classes: bool,
    weights: np.ndarray,
    columns: np.ndarray,
    are_categorical: list[bool],
) -> Iterator[tuple[int, float]]:
    """The columns that explain too much of one target, by their position, and how much."""
    distinct, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    has_classes = len(distinct) == 2 or (may_be_classes and (distinct % 1 == 0).all())
    is_kept = sizes[classes] >= (_FEWEST_TO_PREDICT if has_classes else 1)
    _, classes, sizes = np.unique(labels[is_kept], return_inverse=True, return_counts=True)
    if sizes.sum() - sizes.max(initial=0) < _FEWEST_OF_A_CLASS:
        return
    weights, counts = weights[is_kept], {min(_MOST_BINS, len(labels) // _ROWS_A_BIN)}
    explained: Callable[[np.ndarray, np.ndarray, np.ndarray], float]
    if has_classes:  # each counts alike, so that a rare one shows
        weights = weights / np.bincount(classes, weights)[classes]
        counts.add(len(sizes) * int(np.clip(sizes.min() // _ROWS_A_BIN, 1, _ROWS_A_BIN)))
        explained, aim, limit = _of_classes, classes, _OF_CLASSES
    else:
        explained, aim, limit = _of_numbers, _ranks(classes, weights), _OF_RANKS
    for position, values in enumerate(columns[:, is_kept]):
        binnings = (
            [_categories(values)]
            if are_categorical[position]
            else [_bins(values, weights, count) for count in counts]
        )
        if (share := max(explained(bins, aim, weights) for bins in binnings)) >= limit:
            yield position, share


def _ranks(kinds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From 0 to 1, by weight. Ties share their middle."""
    totals = np.bincount(kinds, weights)
    return ((totals.cumsum() - totals / 2) / totals.sum())[kinds]


def _categories(codes: np.ndarray) -> np.ndarray:
    """Those of one row share a bin: that a row has such text at all may be the leak."""
    _, kinds, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    return np.where(sizes[kinds] > 1, kinds, len(sizes))


def _bins(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    kinds = np.unique(values, return_inverse=True)[1]
    return np.where(values == values, _ranks(kinds, weights) * count, count).astype(np.int64)


def _of_others(keys: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """For each row, the sum over the other rows with its key."""
    return np.bincount(keys, terms)[keys] - terms


def _mean_of_others(
    bins: np.ndarray, weights: np.ndarray, sums: np.ndarray, prior: float
) -> np.ndarray:
    has_others = np.bincount(bins)[bins] > 1
    means = np.full(len(bins), prior)
    return np.divide(sums, _of_others(bins, weights), out=means, where=has_others)


def _of_classes(bins: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> float:
    """How far above chance the other rows of a bin are of a row's class."""
    chance = 1 / (classes.max() + 1)
    cells = np.unique(bins * (classes.max() + 1) + classes, return_inverse=True)[1]
    agreeing = _mean_of_others(bins, weights, _of_others(cells, weights), chance)
    return float((np.average(agreeing, weights=weights) - chance) / (1 - chance))


def _of_numbers(bins: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> float:
    predicted = _mean_of_others(bins, weights, _of_others(bins, weights * ranks), 0.5)
    return float(1 - weights @ (ranks - predicted) ** 2 / (weights @ (ranks - 0.5) ** 2))


def _numbers_the_rows(values: np.ndarray, origin: float, name: str, rows: int) -> bool:
    """Prices are often all different too, so it takes a second sign."""
    if len(values) < _FEWEST_IDS or (values != np.floor(values)).any():
        return False
    distinct = np.unique(values).astype(np.float64)
    if len(distinct) < 0.98 * len(values):
        return False
    span = distinct[-1] - distinct[0]
    gaps = np.abs(distinct - np.linspace(distinct[0], distinct[-1], len(distinct)))
    is_even = gaps.max() < span * (0.02 + 1.5 / np.sqrt(len(distinct)))
    first, last = (f"{origin + end:.0f}" for end in distinct[[0, -1]])
    has_fixed_length = len(first) == len(last) >= 8 and not _SINCE_1970.fullmatch(first)
    counts_rows = is_even and 0.8 * rows < span < 4 * rows
    return bool(counts_rows or has_fixed_length or _ID_NAME.fullmatch(name))
