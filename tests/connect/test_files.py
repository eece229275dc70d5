"""The commands, and the server's files as a client sees them."""

import gzip
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from sparkboost import Booster
from sparkboost.cli.main import main
from sparkboost.cluster.storing import connect
from sparkboost.cluster.storing.connect import ConnectPath
from tests.support.people import people

pytestmark = pytest.mark.connect


def test_train_writes_to_the_clients_disk_and_score_to_the_servers(spark, server, tmp_path, capsys):
    table = people().assign(seen=pd.date_range("2020", periods=len(people()), unit="ns"))
    table.to_parquet(tmp_path / "rows.parquet")
    rows = ["--input", f"{tmp_path}/rows.parquet"]
    train = ["train", *rows, "--label", "amount", "--features", "age,seen", "--output", "model"]
    command = [sys.executable, "-m", "sparkboost.cli", *train, "--set", "maxIter=3"]
    subprocess.run([*command, "--remote", server.address], cwd=tmp_path, env=os.environ, check=True)
    assert (tmp_path / "model/report.html").read_text().startswith("<!")
    assert json.loads((tmp_path / "model/inputs.json").read_text())["features"]["seen"] != "number"

    score = ["score", *rows, "--model", f"{tmp_path}/model", "--output", f"{tmp_path}/scores"]
    assert main(score) == 0
    assert main([*score, "--overwrite"]) == 2
    assert "must be a new folder" in capsys.readouterr().err
    scores = pd.read_parquet(tmp_path / "scores")
    assert scores.prediction.tolist() == Booster.load(tmp_path / "model").predict(scores).tolist()
    assert len(scores) == len(table)


def test_the_doctor_reaches_every_executor_and_names_a_python_that_is_absent(spark, capsys):
    assert main(["doctor"]) == 0
    assert "ok      Executors: 2 reached" in capsys.readouterr().out
    spark.conf.set(python := "spark.sql.execution.pyspark.python", "/absent/python")
    try:
        assert main(["doctor"]) == 1
    finally:
        spark.conf.unset(python)
    assert "FAILS   Python:" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "--input", "x", "--output", "y", "--per", "z"], "--per cannot work over"),
        (["train", "--input", "x", "--output", "hdfs:///y"], "give a local path"),
    ],
)
def test_what_a_client_cannot_do_is_refused_by_name(spark, capsys, words, message):
    assert main(words) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "encoding", "whole_bytes"),
    [("a b.csv", "utf-8", 2**20), ("large.csv", "utf-16", 0), ("rows.csv.gz", "utf-8", 2**20)],
)
def test_both_ends_of_a_file_are_its_own_bytes(
    spark, tmp_path, monkeypatch, name, encoding, whole_bytes
):
    monkeypatch.setattr(connect, "_WHOLE_BYTES", whole_bytes)
    content = "".join(f"{row},é\r\n" for row in range(3000)).encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    file = ConnectPath.of(spark, str(tmp_path / name))
    assert file.read_start(1000) == content[:1000]
    assert file.read_end(1001, 2**20) == content[(len(content) - 1001) // 4 * 4 :]
