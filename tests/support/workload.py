"""The fits that faults are aimed at."""

import hashlib
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkboost import SparkBoostClassifier, SparkBoostRegressor
from sparkboost.core.model.formats import native

FEATURES = ["a", "b", "c", "d"]
VARIANTS: dict[str, dict[str, Any]] = {
    "hist": {},
    "exact": {"treeMethod": "exact"},
    "approx": {"treeMethod": "approx", "maxBins": 16},
    "sampled": {
        "treeMethod": "sampled",
        "sampleRows": 1000,
        "validationIndicatorCol": "held_out",
        "treesPerJob": 3,
        "maxIter": 14,  # about as many steps as the others take
    },
    "subsampled": {
        "subsamplingRate": 0.7,
        "samplingMethod": "gradient_based",
        "colsampleByNode": 0.7,
        "randomThresholds": 5,
        "validationIndicatorCol": "held_out",
        "earlyStoppingRounds": 10,
    },
    "ids": {
        "featuresCols": [*FEATURES, "user", "shop"],
        "categoricalCols": ["user", "shop"],
        "growPolicy": "lossguide",
        "maxLeaves": 6,
        "minInstancesPerNode": 20,
        "validationIndicatorCol": "held_out",
    },
    "times": {
        "featuresCols": ["a", "b", "user"],
        "categoricalCols": ["user"],
        "timeCol": "time",
        "validationFraction": 0.3,
    },
    "coarse": {"featuresCols": ["shop", "word"], "validationFraction": 0.3},
}
_HELD = {"validationIndicatorCol": "held_out"}
# Other kinds of prediction. What they add to a shard is the same for every tree method.
KINDS: dict[str, tuple[Any, dict[str, Any]]] = {
    "quantiles": (
        SparkBoostRegressor,
        {"labelCol": "time", "quantileAlpha": [0.1, 0.9], "calibration": "conformal", **_HELD},
    ),
    "labels": (
        SparkBoostClassifier,
        {"labelCols": ["label", "is_late"], "calibration": "isotonic", **_HELD},
    ),
    "survival": (SparkBoostRegressor, {"labelCol": "time", "censorCol": "label"}),
    "words": (SparkBoostClassifier, {"labelCol": "word", "calibration": "sigmoid", **_HELD}),
}


# The rounds are few, so that a preset takes about as many jobs as the others.
PRESETS = {
    name: {
        "preset": name,
        "featuresCols": [*FEATURES, "user", "shop"],
        "categoricalCols": ["user", "shop"],
    }
    for name in ("auto", "best")
}


def _uniform(salt: int) -> Column:
    return F.pmod(F.xxhash64("id", F.lit(salt)), F.lit(10_000)) / 10_000


def rows(spark: SparkSession, count: int = 4000, partitions: int = 2) -> DataFrame:
    """The same rows whenever and wherever they are computed."""
    return with_columns(spark.range(count, numPartitions=partitions))


def with_columns(ids: DataFrame) -> DataFrame:
    a, b, c, d = map(_uniform, range(4))
    return ids.select(
        "id",
        a.alias("a"),
        b.alias("b"),
        c.alias("c"),
        F.when(d > 0.1, d).alias("d"),
        (a * b + F.sin(6 * c) / 4 + d / 3 > _uniform(4)).cast("int").alias("label"),
        (_uniform(5) < 0.2).alias("held_out"),
        F.xxhash64(F.floor(100 * c)).alias("user"),
        F.floor(8 * d).alias("shop"),
        (0.01 + a + b * _uniform(6)).alias("time"),
        (a + _uniform(6) > 1).alias("is_late"),
        F.floor(b + c + _uniform(6)).cast("string").alias("word"),
    )


def estimator(variant: str = "hist", **changes: Any) -> Any:
    common = {"maxIter": 3, "maxDepth": 3, "numShards": 2, "execution": "distributed"}
    stage, own = KINDS.get(variant) or (SparkBoostClassifier, (VARIANTS | PRESETS)[variant])
    return stage(**{"featuresCols": FEATURES} | common | own | changes)


def fingerprint(model: Any) -> str:
    """Of every bit of every tree."""
    return hashlib.sha256(native.dumps(model.booster.ensemble).encode()).hexdigest()
