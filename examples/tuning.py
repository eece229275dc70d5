"""Tune with Optuna on rows that are read once, and log every trial to MLflow.

Run it as `python examples/tuning.py FILE LABEL`, with a Parquet file whose label is 0 or 1 and
whose other columns are features. It needs `pip install optuna ".[mlflow]"`.
"""

import sys
from functools import partial

import mlflow.spark
import optuna
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from sparkboost import SparkBoostClassifier
from sparkboost.mlflow import log_model

WATCHED = "validation-logloss"


def watch(trial, progress):
    """An exception from the listener ends the fit, and leaves the prepared rows as they were."""
    mlflow.log_metrics(progress.scores, step=progress.round)
    trial.report(progress.scores[WATCHED], progress.round)
    if trial.should_prune():
        raise optuna.TrialPruned


def tune(rows, label, trials=30, rounds=300):
    """Returns the study, and the address from which the best model loads."""
    features = [name for name in rows.columns if name != label]
    base = SparkBoostClassifier(
        featuresCols=features,
        labelCol=label,
        validationIndicatorCol="is_validation",
        maxIter=rounds,
        earlyStoppingRounds=20,
    )

    def attempt(data, trial):
        estimator = base.copy().setParams(
            maxDepth=trial.suggest_int("maxDepth", 2, 8),
            stepSize=trial.suggest_float("stepSize", 0.02, 0.5, log=True),
        )
        with mlflow.start_run(nested=True):
            mlflow.log_params(trial.params)
            model = estimator.setProgressListener(partial(watch, trial)).fit(data)
        return model.summary.history[WATCHED].min()

    sampler, pruner = optuna.samplers.TPESampler(seed=0), optuna.pruners.MedianPruner(2)
    study = optuna.create_study(sampler=sampler, pruner=pruner)
    marked = rows.withColumn("is_validation", F.pmod(F.xxhash64(F.struct("*")), F.lit(5)) == 0)
    with mlflow.start_run(), base.prepare(marked) as data:
        study.optimize(partial(attempt, data), trials)
        mlflow.log_params(study.best_params)
        best = PipelineModel([base.setParams(**study.best_params).fit(data)])
        return study, log_model(best, artifact_path="model").model_uri


if __name__ == "__main__":
    file, label = sys.argv[1:]
    study, address = tune(SparkSession.builder.getOrCreate().read.parquet(file), label)
    print(f"{study.best_params} gave a {WATCHED} of {study.best_value:.4f}. The model is {address}")
