"""`train --validation-fraction` on tables that are coarse, or wide with text."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from sparkboost import Booster
from tests.ml.fitting.test_validation_fraction import customers


def trained(run, folder, table, *flags):
    table.to_csv(folder / "rows.csv", index=False)
    run(
        *("train", "--input", folder / "rows.csv", "--output", folder / "out", "--label", "label"),
        *("--validation-fraction", 0.2, "--set", "maxIter=10", "maxDepth=3", *flags),
    )
    return json.loads((folder / "out" / "metrics.json").read_text())


def test_coarse_features_are_reported_as_new_rows_will_score(run, tmp_path):
    metrics, later = trained(run, tmp_path, customers()), customers(50_000, seed=1)
    loss = log_loss(later["label"], Booster.load(tmp_path / "out").predict(later))
    assert metrics["validation"]["auc"] > 0.7
    assert metrics["validation"]["logloss"] == pytest.approx(loss, rel=0.05)
    assert metrics["validation"]["logloss"] == pytest.approx(
        metrics["history"]["validation-logloss"][-1]
    )


@pytest.mark.parametrize("width", [20, 500])
def test_many_text_columns_train(run, tmp_path, width):
    words = np.random.default_rng(0).choice(["a", "b", "c"], (200, width))
    table = pd.DataFrame(words).add_prefix("text").assign(label=words[:, 3] == "a")
    assert trained(run, tmp_path, table)["validation"]["auc"] == 1


@pytest.mark.classic_only
def test_the_keys_report_counts_the_rows_of_each_keys_own_split(run, tmp_path):
    table = pd.concat([customers(1000, seed).assign(shop=seed) for seed in range(3)])
    metrics = trained(run, tmp_path, table, "--per", "shop")
    assert sum(metrics["rows"].values()) == 3000
    assert 500 < metrics["rows"]["validation"] < 700
    assert 0.6 < metrics["validation"]["auc"] < metrics["train"]["auc"]
