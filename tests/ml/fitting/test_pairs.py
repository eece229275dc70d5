"""Which pairs of categories `preset="best"` knows."""

import numpy as np
import pandas as pd
import pytest

from sparkboost import SparkBoostRegressor
from sparkboost.core.data.matrix import dense_features
from sparkboost.core.features.crosses import PairTable
from sparkboost.core.training import pairing
from sparkboost.ml.fitting import presets

FEATURES = ["a", "b", "c", "d"]
NOISE, SIZES = 0.5, [0.7, 0.7, 0.2, 0.2]


def table(rows, seed, levels=60):
    """The two columns of the least effect interact."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(9)
    codes, effects = rng.integers(levels, size=(4, rows)), fixed.normal(size=(4, levels))
    label = sum(size * own[at] for size, own, at in zip(SIZES, effects, codes, strict=True))
    label += fixed.normal(size=(levels, levels))[codes[2], codes[3]] + NOISE * rng.normal(size=rows)
    return pd.DataFrame(codes.T.astype(str), columns=FEATURES).assign(label=label)


def fitted(rows, **params):
    estimator = SparkBoostRegressor(featuresCols=FEATURES, preset="best", maxIter=60, **params)
    return estimator.fitPandas(rows)


def error(booster):
    new = table(5000, 1)
    return np.std(booster.predict(new) - new["label"])


def pair_tables(booster):
    return [own for own in booster.ensemble.derived.groups if isinstance(own, PairTable)]


def test_pairs_that_the_small_sample_lacks_are_learned(monkeypatch):
    monkeypatch.setattr(presets, "_DRAWN_ROWS", 3000)  # for 3,600 pairs
    assert error(fitted(table(40_000, 0))) < 1.35 * NOISE


def test_where_room_is_short_it_goes_to_the_columns_that_interact(monkeypatch):
    monkeypatch.setattr(pairing, "MOST_SLOTS", 8000)  # all six pairs of columns have 21,600
    booster = fitted(table(40_000, 0))
    assert error(booster) < 1.35 * NOISE
    sizes = {frozenset((own.first, own.second)): len(own.keys) for own in pair_tables(booster)}
    assert sum(sizes.values()) <= 8000
    assert max(sizes, key=sizes.get) == {2, 3}


@pytest.mark.parametrize("least", [1, 2, 4])
def test_the_stored_pairs_are_those_of_enough_rows(least):
    rows = table(9000, 0)
    booster = fitted(rows, minCategoryRows=least)
    own = next(own for own in pair_tables(booster) if {own.first, own.second} == {2, 3})
    is_stored = own.compute(dense_features(booster.encode(rows))).any(axis=1)
    np.testing.assert_array_equal(
        is_stored, rows.groupby(["c", "d"])["label"].transform("size") >= least
    )
