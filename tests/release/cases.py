"""The fits behind a release's samples, in documented names only, so that any release runs them."""

from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler

import sparkboost
from sparkboost import SparkBoostClassifier, SparkBoostRanker, SparkBoostRegressor

SAMPLES = Path(__file__).parents[1] / "samples"
RELEASES = ("0.1.0", "0.2.0", "0.3.0")
NUMBERS, FEATURES = ["age", "hours"], ["age", "hours", "job"]
_HELD = {"validationIndicatorCol": "held"}
_IDS = {"featuresCols": [*FEATURES, "shop"], "categoricalCols": ["shop"]}
KINDS = {
    "binary": (SparkBoostClassifier, {"labelCol": "label"}),
    "multiclass": (SparkBoostClassifier, {"labelCol": "grade"}),
    "regression": (SparkBoostRegressor, {"labelCol": "amount"}),
    "ranking": (SparkBoostRanker, {"labelCol": "grade", "groupCol": "query"}),
    "statistics": (SparkBoostClassifier, {"labelCol": "grade", **_IDS}),
    "times": (SparkBoostRegressor, {"labelCol": "lateness", "featuresCols": ["day", "moment"]}),
    "offsets": (
        SparkBoostRegressor,
        {"labelCol": "grade", "objective": "count:poisson", "baseMarginCol": "offset"},
    ),
    "quantile": (
        SparkBoostRegressor,
        {"labelCol": "amount", "objective": "reg:quantileerror", "quantileAlpha": 0.9},
    ),
    "quantiles": (
        SparkBoostRegressor,
        {"labelCol": "amount", "quantileAlpha": [0.1, 0.5, 0.9], "calibration": "conformal"}
        | _HELD,
    ),
    "targets": (SparkBoostRegressor, {"labelCols": ["amount", "lateness"]}),
    "labels": (
        SparkBoostClassifier,
        {"labelCols": ["label", "failed"], "calibration": "sigmoid"} | _HELD,
    ),
    "strings": (SparkBoostClassifier, {"labelCol": "size", "calibration": "isotonic"} | _HELD),
    "survival": (SparkBoostRegressor, {"labelCol": "amount", "censorCol": "failed"}),
    "blend": (
        SparkBoostRegressor,
        {
            "labelCol": "lateness",
            "preset": "best",
            **_IDS,
            "featuresCols": [*FEATURES, "shop", "moment"],
        },
    ),
    "projections": (SparkBoostRegressor, {"labelCol": "amount", "preset": "best"}),
    "pairs": (
        SparkBoostRegressor,
        {"labelCol": "amount", "preset": "best"}
        | {"featuresCols": ["query", "size"], "categoricalCols": ["query"]},
    ),
    "stopped": (
        SparkBoostClassifier,
        {"labelCol": "failed", "maxIter": 20, "earlyStoppingRounds": 2} | _HELD,
    ),
}
# The path under which the first release stored this class.
_HUBER = {"class": "sparkboost.core.objectives:PseudoHuber", "args": {"huber_slope": 2.0}}
_OWN = {"class": "tests.ml.own_loss:ScaledSquares", "args": {"factor": 3.0}}
CHECKPOINTED = {
    "sampling": ("binary", {"subsamplingRate": 0.7, "colsampleByNode": 0.7}),
    "objective-class": ("regression", {"objective": _HUBER}),
    "own-objective": ("regression", {"objective": _OWN}),
    "statistics": ("statistics", {}),
    "times": ("times", {}),
    "offsets": ("offsets", {}),
    "sampled": ("regression", {"treeMethod": "sampled", "sampleRows": 100}),
}
_TYPES = {
    **dict.fromkeys(["id", "age", "label", "grade", "query", "shop", "failed"], "long"),
    **dict.fromkeys(["hours", "amount", "lateness", "offset"], "double"),
    **{"job": "string", "size": "string", "held": "boolean", "day": "date", "moment": "timestamp"},
}
_FEW = ["--set", "maxIter=2", "maxDepth=2"]
TRAINED = {
    "train": ["--label", "job", "--features", "age,hours,amount", "--skip-missing-labels", *_FEW],
    "train-per-key": ["--label", "size", "--features", "age,hours", "--per", "failed", *_FEW],
    "train-ranges": [
        *("--label", "amount", "--features", "job,shop,day,moment", "--categorical", "shop"),
        *("--validation-fraction", "0.3", *_FEW, "quantileAlpha=0.2,0.8", "calibration=conformal"),
    ],
}


def folder_of(release):
    return SAMPLES / f"release-{release}"


def table(release):
    rows = pd.read_csv(folder_of(release) / "rows.csv").replace({"job": {np.nan: None}})
    if "day" in rows:
        rows["day"] = pd.to_datetime(rows["day"]).dt.date
        rows["moment"] = pd.to_datetime(rows["moment"], utc=True)
    return rows


def frame(spark, release):
    rows = table(release)
    schema = ", ".join(f"{name} {_TYPES[name]}" for name in rows)
    values = [
        [cell.to_pydatetime() if isinstance(cell, pd.Timestamp) else cell for cell in row]
        for row in rows.astype(object).to_numpy()
    ]
    return spark.createDataFrame(values, schema)


def estimator(kind, **changes):
    stage, columns = KINDS[kind]
    return stage(**{"featuresCols": FEATURES, "maxIter": 3, "maxDepth": 3} | columns | changes)


def per_key():
    inner = estimator("regression", categoryEncoding="target")
    return sparkboost.SparkBoostPerKey(estimator=inner, keyCols=["failed"])


def pipeline():
    assembler = VectorAssembler(inputCols=NUMBERS, outputCol="features", handleInvalid="keep")
    booster = estimator("regression", featuresCols=None, monotoneConstraints={"age": 1})
    return Pipeline(stages=[assembler, booster])


def checkpointed(name, path, rounds):
    kind, changes = CHECKPOINTED[name]
    return estimator(kind, checkpointPath=str(path), maxIter=rounds, **changes)


def outputs(model, rows):
    """The quantiles, the probabilities or else the prediction of every tenth row."""
    scored = model.transform(rows).where("id % 10 = 0")
    name = next(own for own in ("quantiles", "probability", "prediction") if own in scored.columns)
    values = [value for _, value in sorted(scored.select("id", name).collect())]
    return [value if isinstance(value, float) else value.toArray().tolist() for value in values]


def scores(folder):
    """The same of the output of `score`, after the prediction itself."""
    rows = pd.read_parquet(folder).sort_values("id")[::10]
    arrays = rows["quantiles" if "quantiles" in rows else "probability"]
    return [[first, *rest] for first, rest in zip(rows["prediction"], arrays, strict=True)]
