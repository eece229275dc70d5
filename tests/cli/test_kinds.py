"""Quantiles, targets, survival and calibration from the commands, with their reports."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_pinball_loss

from sparkboost import Booster, SparkBoostClassificationModel
from tests.support.kinds import table
from tests.support.prediction_quality import survival_loss

ROWS = table(400).round(3).rename(columns={"rare": "<i>", "a": "quantiles"})
ROWS["days"] += 0.001
FEW = ("--features", "quantiles,b", "--set", "maxIter=3", "maxDepth=2")
HOLDING = ("--validation-fraction", 0.4)


@pytest.fixture
def rows(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    return "--input", tmp_path / "rows.csv"


@pytest.fixture
def whole_way(run, rows, tmp_path):
    """The booster's predictions, and what `score`, `evaluate` and `train` wrote."""

    def whole_way(*flags):
        model = tmp_path / "model"
        run("train", *rows, "--output", model, *FEW, *flags)
        run("score", *rows, "--model", model, "--output", tmp_path / "scores", "--prefix", "_")
        return (
            Booster.load(model).predict(ROWS),
            pd.read_parquet(tmp_path / "scores"),
            json.loads(run("evaluate", *rows, "--model", model).out),
            json.loads((model / "metrics.json").read_text()),
            (model / "report.html").read_text(),
        )

    return whole_way


def test_conformal_quantiles(whole_way, run, tmp_path):
    settings = ("quantileAlpha=0.1,0.5,0.9", "calibration=conformal")
    expected, scored, scores, saved, page = whole_way(*settings, "--label", "price", *HOLDING)
    np.testing.assert_allclose(np.stack(scored["_quantiles"]), expected)
    np.testing.assert_allclose(scored["_prediction"], expected[:, 1])
    loss = mean_pinball_loss(ROWS.price, expected[:, 2], alpha=0.9)
    assert scores["quantile[0.9]"] == pytest.approx(loss)
    assert 0.8 <= saved["validation"]["coverage"] < 0.83
    assert saved["baseline"]["train"]["coverage[0.9]"] == pytest.approx(0.9, abs=0.005)
    before = saved["uncalibrated"]["validation"]["coverage"]
    assert f"<td>coverage</td><td>{before:.4g}</td>" in page
    assert all(title in page for title in ("Scores for each quantile", 'alt="Coverage"'))
    export = ("export", "--model", tmp_path / "model", "--format", "xgboost")
    assert "--uncalibrated" in run(*export, "--output", tmp_path / "x.json", status=2).err
    run(*export, "--output", tmp_path / "x.json", "--uncalibrated")
    assert Booster.load_xgboost(tmp_path / "x.json").quantiles == [0.1, 0.5, 0.9]


def test_several_calibrated_labels_with_a_threshold(whole_way, run, rows, tmp_path):
    flags = ("calibration=sigmoid", "threshold=0.3", "--labels", "DEAR,<i>", *HOLDING)
    expected, scored, scores, saved, page = whole_way(*flags)
    np.testing.assert_allclose(np.stack(scored["_probability"]), expected)
    assert np.stack(scored["_prediction"]).tolist() == (expected > 0.3).tolist()
    assert scores["logloss[<i>]"] == pytest.approx(log_loss(ROWS["<i>"], expected[:, 1]))
    assert saved["task"] == "classify"
    assert "<i>" not in page
    assert all(title in page for title in ("<td>&lt;i&gt;</td>", "Calibration of dear"))
    more = ("--initial-model", tmp_path / "model", "--set", "maxIter=1", *HOLDING)
    run("train", *rows, "--output", tmp_path / "more", *more)
    longer = SparkBoostClassificationModel.load(str(tmp_path / "more"))
    assert (longer.getNumTrees, longer.getThreshold(), longer.getCalibration()) == (
        8,
        0.3,
        "sigmoid",
    )


def test_survival(whole_way):
    flags = ("aftDistribution=logistic", "--label", "days", "--censor", "failed")
    expected, scored, scores, saved, page = whole_way(*flags)
    np.testing.assert_allclose(scored["_prediction"], expected)
    signed = ROWS.days * (2 * ROWS.failed - 1)
    assert scores["aft-nloglik"] == pytest.approx(
        survival_loss(signed, expected, "logistic").mean()
    )
    best = min(survival_loss(signed, own, "logistic").mean() for own in np.arange(1, 9, 0.05))
    assert saved["baseline"]["train"]["aft-nloglik"] == pytest.approx(best, rel=1e-4)
    assert "Kaplan-Meier" in page


def test_several_numbers_are_targets_to_regress(run, rows, tmp_path):
    run("train", *rows, "--output", tmp_path / "model", *FEW, "--labels", "price,dear")
    saved = json.loads((tmp_path / "model" / "metrics.json").read_text())
    assert saved["task"] == "regress"
    assert saved["baseline"]["train"]["rmse[price]"] == pytest.approx(ROWS.price.std(ddof=0))
    page = (tmp_path / "model" / "report.html").read_text()
    assert "always predicts for each target the mean label of the training rows" in page
    assert "Targets    price, dear" in run("inspect", "--model", tmp_path / "model").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--labels", "dear,size"), "--labels names 'size', which holds text"),
        (("--labels", "days,price", "--censor", "failed"), "--labels cannot go with --censor"),
        (("objective=survival:aft", "--label", "days"), "needs --censor COL"),
        (("calibration=sigmoid", "--label", "dear"), "Pass --validation-fraction"),
    ],
)
def test_what_cannot_work_is_refused_by_its_flag(run, rows, tmp_path, flags, message):
    assert message in run("train", *rows, "--output", tmp_path / "out", *FEW, *flags, status=2).err
