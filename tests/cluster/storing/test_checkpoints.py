"""Fits that resume, and checkpoints that must not be resumed from."""

import os
import signal
import subprocess
import sys
from contextlib import nullcontext

import psutil
import pytest

from sparkboost import InputError, SparkBoostClassificationModel
from sparkboost.cli.main import main
from tests.support import faults
from tests.support.processes import kill_tree, wait_until
from tests.support.workload import FEATURES, VARIANTS, estimator, fingerprint, rows

pytestmark = pytest.mark.spark35


class Lost(Exception):
    pass


def checkpointed(path, variant="hist", **changes):
    return estimator(variant, checkpointPath=str(path), checkpointInterval=1, **changes)


def stop_after_two_rounds(progress):
    if progress.round == 2:
        raise Lost


def interrupt(unfitted, frame):
    with pytest.raises(Lost):
        unfitted.setProgressListener(stop_after_two_rounds).fit(frame)


def rounds_and_model(unfitted, frame):
    rounds = []
    model = unfitted.setProgressListener(lambda progress: rounds.append(progress.round)).fit(frame)
    return rounds, model


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.newest_spark_only
@pytest.mark.classic_only
def test_the_same_fit_resumes_to_the_identical_model(spark, undisturbed, variant, tmp_path):
    interrupt(checkpointed(tmp_path, variant), rows(spark))
    rounds, model = rounds_and_model(checkpointed(tmp_path, variant), rows(spark))
    assert rounds == list(range(3, model.getMaxIter() + 1))
    assert fingerprint(model) == undisturbed(variant)
    assert len(model.summary.history) == model.getMaxIter()


def test_a_fit_may_resume_with_another_layout(spark, undisturbed, tmp_path):
    interrupt(checkpointed(tmp_path, execution="single"), rows(spark))
    rounds, model = rounds_and_model(checkpointed(tmp_path, numShards=3), rows(spark, partitions=5))
    assert (rounds, fingerprint(model)) == ([3], undisturbed())


def test_a_checkpoint_from_other_parameters_or_data_is_refused(spark, tmp_path):
    interrupt(checkpointed(tmp_path, execution="single"), rows(spark))
    with pytest.raises(InputError, match=r"stepSize was 0\.3 and is 0\.1"):
        checkpointed(tmp_path, stepSize=0.1).fit(rows(spark))
    one_value_differs = rows(spark).selectExpr("if(id = 7, 0.5, a) a", *FEATURES[1:], "label")
    with pytest.raises(InputError, match=r"from another fit: .*(data|rows|checksum)"):
        checkpointed(tmp_path).fit(one_value_differs)


_OWN_LOSS = """
import numpy as np
from sparkboost import Metric, Objective

def target(labels):
    return labels * 1

class Loss(Objective):
    link = "logit"

    def gradients(self, margins, labels):  # a comment
        chances = 1 / (1 + np.exp(-margins))
        return chances - target(labels), np.where(margins > 99, 7, 0.25)

class Miss(Metric):
    name = "miss"

    def losses(self, predictions, labels):
        return abs(predictions - labels)
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("0.25", "0.5", False),
        ("labels * 1", "labels * 0.9", False),
        ("99, 7", "99, 8", False),
        ("abs(", "np.square(", False),
        ("a comment", "another", True),
    ],
)
@pytest.mark.classic_only
def test_a_checkpoint_of_other_code_is_refused(spark, tmp_path, monkeypatch, old, new, is_same):
    def fit(source):
        (tmp_path / "edited.py").write_text(source)
        sys.modules.pop("edited", None)
        custom = {"objective": {"class": "edited:Loss"}, "evalMetric": {"class": "edited:Miss"}}
        stage = checkpointed(tmp_path / "checkpoints", execution="single", **custom)
        return rounds_and_model(stage, rows(spark))[0]

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    assert fit(_OWN_LOSS) == [1, 2, 3]
    with nullcontext() if is_same else pytest.raises(InputError, match="code of your objective"):
        assert fit(_OWN_LOSS.replace(old, new)) == []


@pytest.mark.classic_only
def test_the_checkpoints_of_a_fit_take_room_in_proportion_to_its_rounds(spark, tmp_path):
    model = checkpointed(tmp_path / "rounds", execution="single", maxIter=40).fit(rows(spark))
    first, *later = [file.stat().st_size for file in sorted((tmp_path / "rounds").iterdir())]
    assert len(later) + 1 == model.getNumTrees
    assert max(later) < 1.2 * first


def test_a_fit_that_ran_away_is_refused_again_from_its_checkpoint(spark, tmp_path):
    for _ in range(2):
        with pytest.raises(InputError, match="ran away"):
            checkpointed(tmp_path, execution="single", stepSize=30).fit(rows(spark))


@pytest.mark.classic_only
def test_the_checkpoint_before_a_truncated_one_is_used(spark, undisturbed, tmp_path):
    interrupt(checkpointed(tmp_path, execution="single"), rows(spark))
    newest = tmp_path / "round-00000002.json"
    os.truncate(newest, newest.stat().st_size // 2)
    with faults.logged() as log:
        rounds, model = rounds_and_model(checkpointed(tmp_path), rows(spark))
    assert (rounds, fingerprint(model)) == ([2, 3], undisturbed())
    assert any(f"{newest} is damaged" in message for message in log)


@pytest.mark.newest_spark_only
@pytest.mark.classic_only
def test_the_same_command_resumes_after_its_driver_is_killed(spark, undisturbed, tmp_path):
    rows(spark).write.parquet(str(tmp_path / "rows"))
    checkpoints, output = tmp_path / "checkpoints", tmp_path / "out"
    command = [
        *("train", "--input", str(tmp_path / "rows"), "--output", str(output)),
        *("--label", "label", "--features", ",".join(FEATURES)),
        *("--conf", f"spark.local.dir={tmp_path / 'local'}"),
        *("--set", "maxIter=8", "maxDepth=3", "execution=distributed", "checkpointInterval=1"),
        f"checkpointPath={checkpoints}",
    ]
    with subprocess.Popen([sys.executable, "-m", "sparkboost.cli", *command]) as first:
        driver = psutil.Process(first.pid)
        try:
            wait_until(lambda: any(checkpoints.glob("round-*")) or first.poll(), "a checkpoint")
        finally:
            kill_tree(driver)
    assert first.returncode == -signal.SIGKILL
    assert not (output / "model").exists()

    with faults.logged() as log:
        assert main(command) == 0
    assert any(message.startswith("Resuming after round") for message in log)
    model = SparkBoostClassificationModel.load(str(output / "model"))
    assert fingerprint(model) == undisturbed(maxIter=8)
