"""Which crosses are worth a try, by the columns that lead in a model without them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sparkboost.core.config import Config
from sparkboost.core.data.rows import Rows
from sparkboost.core.features.crosses import Arithmetic, DatePart, PairTable
from sparkboost.core.features.derived import Derived, DerivedFeatures
from sparkboost.core.features.kinds import Categorical
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.features.times import Time
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.inspection import used_importance
from sparkboost.core.model.profile import columns_of
from sparkboost.core.training.pairing import by_interaction, pair_tables
from sparkboost.core.training.projecting import Numbers

_PROJECTED, _DIVIDED, _PAIRED, _TIMES = 32, 8, 8, 3  # the leading columns of each kind
_FEWEST_VALUES = 8  # a tree crosses a coarser number by itself

# Some ascending columns of a large sample as [columns, rows], and the chance of a row to be in it.
DrawColumns = Callable[[np.ndarray], tuple[np.ndarray, float]]


class Crosses(NamedTuple):
    """Sets whose models err differently."""

    random: DerivedFeatures  # directions of a few numbers each
    diagonal: DerivedFeatures  # of each pair of numbers
    broad: DerivedFeatures  # directions of all leading numbers at once


def propose_crosses(model: Ensemble, config: Config, sample: Rows, draw: DrawColumns) -> Crosses:
    """None of them could break a constraint."""
    schema, (used, totals) = model.schema, used_importance(model, "total_gain")
    order = np.argsort(-totals, kind="stable")
    gains = dict(zip(used[order].tolist(), totals[order].tolist(), strict=True))
    leading = [at for at, gain in gains.items() if gain > 0 and at not in config.monotone]
    times = schema.of_kind(Time)
    dates = [
        part
        for at in [at for at in leading if at in times][:_TIMES]
        for part in DatePart.all_of(at, times[at])
    ]
    if config.interactions:
        return Crosses(*[DerivedFeatures(tuple(dates))] * 3)

    margins = model.margins(sample.features, sample.margins)
    numeric = [at for at in leading if not isinstance(schema[at], Categorical)]
    values = _values(sample, numeric[:_PROJECTED])
    fine = {at: own for at, own in values.items() if len(np.unique(own)) >= _FEWEST_VALUES}
    two_numbers = list(combinations(list(fine)[:_DIVIDED], 2))
    quantiles = {at: Arithmetic.quantiles_of(own) for at, own in fine.items()}
    plain = [
        Arithmetic(one, other, (quantiles[one], quantiles[other])) for one, other in two_numbers
    ]
    ratios = list(_ratios(schema, plain))
    random: list[Derived] = [*dates, *ratios]
    diagonal: list[Derived] = [*dates, *ratios, *_sums(schema, plain, values)]
    broad: list[Derived] = [*dates]
    if numbers := Numbers.of(fine):
        random += numbers.random_directions(gains, config.seed)
        broad += numbers.axes()
    if numbers := Numbers.of(values):
        broad += numbers.slopes(margins - model.starting_margins(sample.margins))
    if len(categories := [at for at in leading if at in schema.target_encoded][:_PAIRED]) > 1:
        pairs = _pairs(categories, config, sample, margins, draw)
        random, diagonal = [*random, *pairs], [*diagonal, *pairs]
        # Other codes put the rows in other folds, so the noise of their statistics averages out.
        broad += [pair.turned() for pair in pairs]
    return Crosses(*(DerivedFeatures(tuple(own)) for own in (random, diagonal, broad)))


def _values(sample: Rows, columns: list[int]) -> dict[int, np.ndarray]:
    """In the order of `columns`."""
    ascending = sorted(columns)
    found = dict(zip(ascending, columns_of(sample.features, ascending), strict=True))
    return {at: found[at] for at in columns}


def _ratios(schema: FeatureSchema, ratios: list[Arithmetic]) -> Iterator[Arithmetic]:
    """Two times have a difference instead."""
    for ratio in ratios:
        one, other = schema[ratio.first], schema[ratio.second]
        if isinstance(one, Time) or isinstance(other, Time):
            if one.kind == other.kind:
                yield replace(ratio, factor=-1.0)
        elif not (one.origin or other.origin):
            yield ratio


def _sums(
    schema: FeatureSchema, ratios: list[Arithmetic], values: dict[int, np.ndarray]
) -> Iterator[Arithmetic]:
    """And differences, at a common scale."""
    spreads = {
        at: np.ptp(np.nanpercentile(values[at].astype(float), [5, 95]))
        for at in {at for ratio in ratios for at in ratio.shares(0)}
    }
    for ratio in ratios:
        first, second = ratio.first, ratio.second
        if all(spreads[at] > 0 and not isinstance(schema[at], Time) for at in (first, second)):
            factor = float(f"{spreads[first] / spreads[second]:.2g}")
            yield from (replace(ratio, factor=factor), replace(ratio, factor=-factor))


def _pairs(
    columns: list[int], config: Config, sample: Rows, margins: np.ndarray, draw: DrawColumns
) -> list[PairTable]:
    gradients, _ = config.objective.weighted_gradients(
        margins, sample.labels, sample.weights, sample.groups
    )
    ranked = by_interaction(_values(sample, columns), gradients)
    drawn, chance = draw(np.sort(columns))
    least = math.ceil(config.min_category_rows * chance)
    codes = dict(zip(sorted(columns), drawn, strict=True))
    return pair_tables(ranked, codes, least, config.num_outputs)
