"""On an object store, old scores outlive a failure whole and alone."""

import os
from unittest import mock

import pandas as pd
import pytest
from pyspark.sql import functions as F

from sparkboost.cli.commands import score
from sparkboost.cli.main import main
from tests.support.storage import mounted


@pytest.fixture
def bucket(spark, tmp_path):
    with mounted(spark, "gs", tmp_path / "bucket"):
        yield tmp_path / "bucket"


@pytest.mark.classic_only
def test_scores_replace_the_old_only_on_success(spark, bucket, tmp_path):
    def run(rows, *more):
        pd.DataFrame({"x": range(rows), "y": 0.5}).to_parquet(tmp_path / "rows.parquet")
        words = ["--model", f"{tmp_path}/model", "--input", f"{tmp_path}/rows.parquet"]
        status = main(["score", *words, "--output", "gs://bucket/data/scores", *more])
        return status, len(pd.read_parquet(bucket / "scores"))

    pd.DataFrame({"x": range(9), "y": [0.5, 1.5, 2.5] * 3}).to_parquet(tmp_path / "t.parquet")
    words = ["--input", f"{tmp_path}/t.parquet", "--label", "y", "--set", "maxIter=1"]
    assert main(["train", *words, "--output", f"{tmp_path}/model"]) == 0
    assert run(5) == (0, 5)
    assert run(7) == (2, 5)
    failing = F.raise_error("lost").cast("double")
    with mock.patch.object(score, "_output", return_value=failing):
        assert run(7, "--overwrite") == (1, 5)

    def publish_some_and_fail(frame, folder):
        """As a committer does that publishes each task's files."""
        frame.write.parquet(folder, "append")
        raise RuntimeError("A task failed.")

    before = sorted(os.listdir(bucket / "scores"))
    with mock.patch.object(score, "write_csv", publish_some_and_fail):
        assert run(7, "--overwrite", "--output-format", "csv") == (1, 5)
    assert sorted(os.listdir(bucket / "scores")) == before
    assert run(7, "--overwrite") == (0, 7)
    assert len(os.listdir(bucket / "scores")) == len(before)
    assert (bucket / "scores" / "_SUCCESS").exists()
