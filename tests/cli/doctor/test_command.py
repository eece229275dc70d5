"""`sparkboost doctor` from end to end."""

import sys
import time
from unittest import mock

import pytest

from sparkboost.cli.commands import doctor
from sparkboost.cli.main import main


def test_a_sound_session_passes_every_check(spark, capsys):
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    for topic in ("Requirements", "Executors", "Packages", "Kernels", "Memory", "A small fit"):
        assert f"ok      {topic}:" in printed
    assert " Jobs: one takes" in printed


@pytest.mark.classic_only
def test_executors_that_do_not_answer_are_reported_in_time(spark, capsys):
    def stalled(session, cores):
        return spark.sparkContext.parallelize([20], 1).map(time.sleep).collect()

    with mock.patch.multiple(doctor, _FIRST_EXECUTOR_SECONDS=2, _reports=stalled):
        assert main(["doctor"]) == 1
    assert "FAILS   Executors: none answered in 2 s" in capsys.readouterr().out


@pytest.mark.classic_only
def test_an_executor_without_python_fails_with_the_fix(spark, capsys):
    with mock.patch.object(spark.sparkContext, "pythonExec", "/absent/python"):
        assert main(["doctor"]) == 1
    printed = capsys.readouterr()
    assert "FAILS   Python:" in printed.out
    assert "sparkboost pack" in printed.out
    assert "A fit would fail here" in printed.err


@pytest.mark.classic_only
def test_an_executor_without_sparkboost_is_still_examined(spark, capsys, tmp_path):
    (tmp_path / "python").write_text(
        f'#!/bin/sh\ncd / && PYTHONPATH="{tmp_path}:$PYTHONPATH" exec "{sys.executable}" "$@"\n'
    )
    (tmp_path / "python").chmod(0o755)
    (tmp_path / "sparkboost.py").write_text("raise ImportError('not installed')")
    with mock.patch.object(spark.sparkContext, "pythonExec", str(tmp_path / "python")):
        assert main(["doctor"]) == 1
    printed = capsys.readouterr().out
    assert "FAILS   Packages: sparkboost cannot be used: not installed" in printed
    assert " Scratch:" in printed
