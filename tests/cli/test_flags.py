"""Flags that would have no effect are refused. None of this needs Spark."""

import pytest

from sparkboost.cli.main import main

TRAIN = ["train", "--input", "rows.csv", "--output", "out"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--config a --config=b", "--config is given twice, as 'a' and 'b'. Keep one."),
        ("--input more.csv", "--input is given twice, as 'rows.csv' and 'more.csv'"),
        ("--validation a --validation b", "--validation is given twice"),
    ],
)
def test_a_flag_that_would_be_dropped_is_refused_before_spark_starts(
    capsys, monkeypatch, words, said
):
    monkeypatch.setattr("sparkboost.cli.train.spark_session", None)
    assert main([*TRAIN, *words.split()]) == 2
    assert said in capsys.readouterr().err
