"""What several quantiles save by sharing jobs, and ranges, survival and labels beside XGBoost."""

from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.harness import DATA, alternate, comparison, session
from benchmarks.on_spark import ours
from tests.support import datasets, prediction_quality

_LEVELS, _SPLITS, _ROUNDS = [0.1, 0.5, 0.9], 5, 100


def _amounts(spark, rows, seed):
    """The reference features, and a number whose mean and spread both depend on them."""
    from pyspark.ml.functions import vector_to_array
    from pyspark.sql import functions as F

    source = workloads.reference_frame(spark, rows, seed=seed)
    x = vector_to_array("features")
    label = x[0] * x[1] + x[2] + source["label"] + x[14] * F.randn(seed)
    return workloads.cached(source.select("features", label.alias("label")))


def quantiles(runs):
    spark = session()
    train, test = _amounts(spark, 1_000_000, 0), _amounts(spark, 100_000, 1)
    stage = partial(ours, "Regressor", objective="reg:quantileerror", execution="distributed")
    for levels in (_LEVELS, 0.5):  # compiles
        stage(2, quantileAlpha=levels).fit(test)
    fits = {
        "together": lambda: [stage(quantileAlpha=_LEVELS).fit(train)],
        "apart": lambda: [stage(quantileAlpha=level).fit(train) for level in _LEVELS],
    }
    seconds, models = alternate(fits, runs)
    losses = (np.mean([own.evaluate(test)["quantile"] for own in side]) for side in models.values())
    quality = "pinball " + " / ".join(f"{loss:.4f}" for loss in losses)
    case = "Three quantiles, 1M rows, distributed"
    return [comparison(case, "three of our fits", *seconds.values(), quality=quality)]


def kinds(runs):
    """Prints its own tables, of the mean over five splits."""
    for load in (datasets.california, datasets.flights):
        data = load(DATA)
        splits = [prediction_quality.ranges(data, seed, _ROUNDS) for seed in range(_SPLITS)]
        for side in splits[0]:
            found = np.array([own[side] for own in splits])
            cover = (
                f"{own.mean():.3f} ({own.min():.3f} to {own.max():.3f})" for own in found.T[:2]
            )
            losses = (f"{own:.5g}" for own in found[:, 2:].mean(axis=0))
            print("", load.__name__, side, *cover, *losses, "", sep=" | ", flush=True)
    cases = {
        f"{load.__name__}, {noise}": partial(prediction_quality.survival, load(), noise=noise)
        for load in (datasets.disks, datasets.patients)
        for noise in prediction_quality.NOISES
    }
    cases["films"] = partial(prediction_quality.several_labels, datasets.films())
    for name, case in cases.items():
        own, theirs = np.mean([case(seed, _ROUNDS) for seed in range(_SPLITS)], axis=0)
        print(f"| {name} | {own:.4f} | {theirs:.4f} | {own / theirs:.3f} |", flush=True)
    return []
