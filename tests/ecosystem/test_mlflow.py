import os
import subprocess
import sys
from pathlib import Path

import mlflow
import mlflow.spark
import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler

from sparkboost import (
    InputError,
    SparkBoostClassifier,
    SparkBoostRegressionModel,
    SparkBoostRegressor,
)
from sparkboost.mlflow import log_model, save_model
from tests.support.people import FEATURES, column, people


@pytest.fixture(autouse=True)
def tracking(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DFS_TMP", str(tmp_path / "staging"))


@pytest.fixture(scope="module")
def booster():
    return SparkBoostClassifier(featuresCols=FEATURES, maxIter=5).fitPandas(people())


def requirements(uri):
    return Path(mlflow.pyfunc.get_model_dependencies(uri)).read_text().split()


@pytest.mark.classic_only
def test_a_logged_pipeline_loads_and_predicts_the_same(frame):
    assembler = VectorAssembler(inputCols=["age", "grade"], outputCol="features")
    pipeline = Pipeline(stages=[assembler, SparkBoostRegressor(labelCol="amount", maxIter=3)])
    fitted = pipeline.fit(frame)
    expected = column(fitted.transform(frame), "prediction")

    with mlflow.start_run():
        logged = log_model(fitted, artifact_path="model")

    assert any(line.startswith("code/sparkboost-") for line in requirements(logged.model_uri))
    loaded = mlflow.spark.load_model(logged.model_uri)
    assert isinstance(loaded.stages[1], SparkBoostRegressionModel)
    np.testing.assert_array_equal(column(loaded.transform(frame), "prediction"), expected)
    served = mlflow.pyfunc.load_model(logged.model_uri).predict(people()[["age", "grade"]])
    np.testing.assert_array_equal(served, expected)


def test_a_logged_booster_has_a_signature_of_its_own_columns(booster):
    rows = people()
    with mlflow.start_run():
        logged = log_model(booster, rows, name="model")
    loaded = mlflow.pyfunc.load_model(logged.model_uri)
    assert loaded.metadata.get_input_schema().input_names() == FEATURES
    rows.loc[::3, "age"] = np.nan  # whole numbers until now
    np.testing.assert_array_equal(loaded.predict(rows), booster.predict(rows))
    with pytest.raises(InputError, match="rows is None"):
        log_model(booster, name="model")


@pytest.mark.parametrize("offset", ["exposureCol", "baseMarginCol"])
def test_offsets_dates_arrays_and_long_ids_reach_the_booster(offset, tmp_path):
    rows = people()
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows["age"], "D")
    rows["pair"] = [[row.grade, row.label] for row in rows.itertuples()]
    rows["shop"] = pd.array(2**60 + rows["age"] % 7, "Int64")
    rows.loc[::9, "shop"] = pd.NA
    rows["years"], rows["amount"] = 1 + rows["id"] % 3.0, rows["amount"] + rows["age"] % 7
    booster = SparkBoostRegressor(
        featuresCols=["day", "pair", "shop"],
        categoricalCols=["shop"],
        labelCol="amount",
        objective="count:poisson",
        maxIter=5,
        **{offset: "years"},
    ).fitPandas(rows)
    save_model(booster, rows, path=tmp_path / "model")
    expected = booster.predict(rows, base_margin=rows["years"] if "Margin" in offset else None)
    served = mlflow.pyfunc.load_model(str(tmp_path / "model")).predict(rows)
    np.testing.assert_array_equal(served, expected)


SCORING = """
import importlib.util, mlflow, numpy, pandas
assert not importlib.util.find_spec("pyspark")
numpy.save("scores", mlflow.pyfunc.load_model(".").predict(pandas.read_parquet("../rows")))
"""


@pytest.mark.install
def test_a_saved_booster_scores_in_a_fresh_environment_without_java(booster, tmp_path):
    save_model(booster, people(), path=tmp_path / "model")
    people().to_parquet(tmp_path / "rows")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv" / "bin"
    environment = os.environ | {"PATH": str(programs), "JAVA_HOME": os.devnull, "PYTHONPATH": ""}
    for words in (
        ["pip", "install", "--quiet", "--no-compile", "-r", "requirements.txt"],
        ["python", "-c", SCORING],
    ):
        subprocess.run(words, cwd=tmp_path / "model", env=environment, check=True)
    scores = np.load(tmp_path / "model" / "scores.npy")
    np.testing.assert_array_equal(scores, booster.predict(people()))
