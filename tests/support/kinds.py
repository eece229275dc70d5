"""A small table with labels for every kind of prediction, and an estimator of each kind."""

from functools import cache

import numpy as np
import pandas as pd

from sparkboost import SparkBoostClassifier, SparkBoostRegressor

FEATURES = ["a", "b", "shop"]
HELD = {"validationIndicatorCol": "held"}
KINDS = {
    "quantiles": (
        SparkBoostRegressor,
        {"labelCol": "price", "quantileAlpha": [0.9, 0.1, 0.5], "calibration": "conformal", **HELD},
    ),
    "targets": (SparkBoostRegressor, {"labelCols": ["price", "share"]}),
    "labels": (
        SparkBoostClassifier,
        {"labelCols": ["dear", "rare"], "calibration": "sigmoid", "threshold": 0.3, **HELD},
    ),
    "survival": (
        SparkBoostRegressor,
        {"labelCol": "days", "censorCol": "failed", "aftDistribution": "extreme", "aftScale": 0.8},
    ),
    "words": (SparkBoostClassifier, {"labelCol": "size", "calibration": "isotonic", **HELD}),
}


def table(rows=1200, seed=0):
    """`shop` has enough categories to go by target statistics."""
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, rows)).astype(np.float32).astype(float)
    shops = random.integers(70, size=rows)
    signal = a + np.sin(2 * b) + shops % 3
    price, life = signal + noise * (0.5 + np.abs(b)), np.exp(signal) * random.weibull(1.3, rows)
    watched = random.exponential(8, rows)
    columns = {
        "id": np.arange(rows),
        "a": a,
        "b": np.where(b > 1.5, np.nan, b),
        "shop": [f"s{shop}" for shop in shops],
        "price": price,
        "share": (b + random.normal(size=rows)) / 1000,
        "dear": (price > 1).astype(int),
        "rare": b + noise > 1.5,
        "days": np.minimum(life, watched),
        "failed": (life <= watched).astype(int),
        "size": np.array(["small", "Müdium", "=large"])[np.digitize(price, [0, 2])],
        "weight": random.integers(4, size=rows).astype(float),
        "held": np.arange(rows) % 4 == 0,
    }
    return pd.DataFrame(columns)


def estimator(kind, **changes):
    stage, params = KINDS[kind]
    return stage(**{"featuresCols": FEATURES, "maxIter": 3, "maxDepth": 3} | params | changes)


@cache
def booster(kind, **changes):
    """Fitted without Spark."""
    return estimator(kind, **changes).fitPandas(table())
