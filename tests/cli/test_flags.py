"""Flags that would have no effect are refused. None of this needs Spark."""

import argparse

import pytest

from sparkboost.cli import train
from sparkboost.cli.main import main
from sparkboost.cli.manifest import Manifest
from sparkboost.core.errors import InputError

TRAIN = ["train", "--input", "rows.csv", "--output", "out"]
INITIAL = Manifest("rank", {"Age": "number", "city": "text"}, "Grade", "number", group="query")


def parsed(words):
    parser = argparse.ArgumentParser()
    train.add_arguments(parser)
    return parser.parse_args([*TRAIN[1:], *words.split()])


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


def test_an_initial_models_columns_may_be_repeated_in_any_case():
    words = "--label GRADE --features CITY,age --group Query --task rank"
    train.check_columns_are_kept(parsed(words), INITIAL)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--label age", "--label is 'age', but .* has 'Grade'. Leave out --label"),
        ("--features age", "has 'Age', 'city'. Leave out --features"),
        ("--features age,city,zip", "Leave out --features"),
        ("--task regress", "has 'rank'"),
        ("--base-margin m", "the columns. Leave out --base-margin"),
        ("--exclude id", "Leave out --exclude"),
    ],
)
def test_an_initial_models_columns_cannot_be_changed(words, said):
    with pytest.raises(InputError, match=said):
        train.check_columns_are_kept(parsed(words), INITIAL)
