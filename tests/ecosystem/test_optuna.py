"""The tuning example, against Optuna and MLflow themselves."""

from pathlib import Path

import mlflow
import mlflow.spark
import pytest
from optuna.trial import TrialState

from examples.tuning import WATCHED, tune
from tests.support.people import FEATURES

pytestmark = pytest.mark.classic_only


def test_trials_are_pruned_and_logged_and_the_best_model_loads(frame, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DFS_TMP", str(tmp_path / "staging"))
    study, address = tune(frame.select(*FEATURES, "label"), "label", trials=6, rounds=5)

    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE, TrialState.PRUNED}
    client, step = mlflow.MlflowClient(), study.best_params["stepSize"]
    runs = client.search_runs(["0"], f"params.stepSize = '{step}'")
    (trial,) = (run for run in runs if WATCHED in run.data.metrics)
    logged = client.get_metric_history(trial.info.run_id, WATCHED)
    assert {own.step: own.value for own in logged} == study.best_trial.intermediate_values
    (model,) = mlflow.spark.load_model(address).stages
    assert model.summary.history[WATCHED].min() == pytest.approx(study.best_value)
    needs = Path(mlflow.pyfunc.get_model_dependencies(address)).read_text().split()
    assert [need.partition("-")[0] for need in needs if "sparkboost" in need] == ["code/sparkboost"]
