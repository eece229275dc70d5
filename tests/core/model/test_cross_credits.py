"""The SHAP values of crosses, beside Shapley values found by trying orders of the columns."""

import numpy as np
import pandas as pd
import pytest

from sparkboost import SparkBoostClassifier, SparkBoostRegressor

ROWS, EXPLAINED = 4000, 60


def normal(rng, width):
    return rng.normal(size=(ROWS, width))


def positive(rng, width):
    return rng.lognormal(size=(ROWS, width))


def often_missing(rng, width):
    return np.where(rng.random((ROWS, width)) < [0.4, 0], np.nan, normal(rng, width))


CASES = {
    "a step in a sum of six": (normal, 6, lambda x: 1.0 * (x.sum(axis=1) > 3), 0.9),
    "a hinge": (normal, 6, lambda x: x.sum(axis=1).clip(2), 0.9),
    "a square": (normal, 6, lambda x: x.sum(axis=1) ** 2, 0.9),
    "a difference": (normal, 2, lambda x: np.tanh(2 * (x[:, 0] - x[:, 1])), 0.97),
    "a ratio": (positive, 2, lambda x: 1.0 * (x[:, 0] > 2 * x[:, 1]), 0.97),
    "missing": (often_missing, 2, lambda x: np.nan_to_num(np.sign(x.sum(axis=1)), nan=2), 0.97),
}


def explained(stage, x, labels):
    """Ours and Shapley's, as [rows, outputs, columns]."""
    names, rng = [f"x{at}" for at in range(x.shape[1])], np.random.default_rng(1)

    def table(values):
        return pd.DataFrame(values.astype(str) if x.dtype.kind == "i" else values, columns=names)

    estimator = stage(featuresCols=names, preset="best", maxIter=40)
    booster, rows, starts = estimator.fitPandas(table(x).assign(label=labels)), x[:EXPLAINED], 300

    def margins(values):
        found = booster.predict(table(values.reshape(-1, len(names))), margin=True)
        return found.reshape(starts, EXPLAINED, -1)

    mixed, each = np.repeat(x[-starts:, None], EXPLAINED, axis=1), np.arange(starts)
    before = margins(mixed)
    gains = np.zeros((len(names), *before.shape))
    for columns in rng.permuted(np.tile(np.arange(len(names)), (starts, 1)), axis=1).T:
        mixed[each, :, columns] = rows.T[columns]
        gains[columns, each] = margins(mixed) - before
        before += gains[columns, each]
    found = booster.contributions(table(rows)).reshape(EXPLAINED, -1, len(names) + 1)
    return found[:, :, :-1], gains.mean(axis=1).transpose(1, 2, 0)


@pytest.mark.parametrize("name", CASES)
def test_credits_are_near_the_shapley_values_of_the_model(name):
    draw, width, label_of, least = CASES[name]
    x = draw(np.random.default_rng(0), width)
    found, expected = explained(SparkBoostRegressor, x, label_of(x))
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > least


def test_so_are_those_of_pairs_of_categories_for_each_class():
    effects = np.random.default_rng(9).normal(size=(40, 41))
    x = (40 * np.random.default_rng(0).random((8000, 2)) ** 3).astype(int)
    labels = np.digitize(effects[x[:, 0], 40] + effects[x[:, 0], x[:, 1]], [-1, 1])
    found, expected = explained(SparkBoostClassifier, x, labels)
    for output in range(3):  # halves give about 0.9
        assert np.corrcoef(found[:, output].ravel(), expected[:, output].ravel())[0, 1] > 0.93
