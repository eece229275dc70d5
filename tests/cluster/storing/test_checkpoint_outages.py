"""An error of the file system is tried again, is never taken for damage, and ends no fit."""

import os
import shutil

import pytest
from py4j.protocol import Py4JJavaError

from sparkboost import InputError
from sparkboost.cluster.storing.checkpoints import Checkpoints
from sparkboost.core.errors import TrainingError
from sparkboost.core.storage.paths import on_disk
from tests.cluster.storing.test_checkpoint_format import SAMPLES, chain, config, restored
from tests.support import faults
from tests.support.storage import ATTEMPTS, failing
from tests.support.workload import estimator, fingerprint, rows

pytestmark = pytest.mark.classic_only

NAME = "round-00000003.json"
STATE = restored((SAMPLES / "checkpoint-v1.json").read_bytes())


@pytest.fixture
def checkpoints(tmp_path):
    return Checkpoints(on_disk(tmp_path), chain())


@pytest.fixture
def timeout(spark):
    return Py4JJavaError("A call failed.", spark._jvm.java.net.SocketTimeoutException("timed out"))


def names(folder):
    return sorted(name for name in os.listdir(folder) if not name.endswith(".crc"))


@pytest.mark.parametrize("method", ["children", "read", "write"])
def test_a_fit_resumes_after_passing_errors(checkpoints, tmp_path, timeout, method):
    shutil.copy(SAMPLES / "checkpoint-v1.json", tmp_path / NAME)
    with failing(method, timeout, ATTEMPTS - 1), faults.logged() as log:
        assert checkpoints.resume(config()).history == STATE.history
    assert sum("SocketTimeoutException: timed out. Trying" in line for line in log) == ATTEMPTS - 1
    assert not any("damaged" in line for line in log)
    assert names(tmp_path) == [NAME]


def test_a_checkpoint_that_stays_unreadable_stops_the_fit_and_is_kept(
    checkpoints, tmp_path, timeout
):
    checkpoints.save(STATE)
    with failing("read", timeout), pytest.raises(TrainingError, match=r"timed out\. Run"):
        checkpoints.resume(config())
    assert checkpoints.resume(config()).rounds == 3


@pytest.mark.parametrize("method", ["write", "make_folder", "rename"])
def test_a_checkpoint_is_written_after_passing_errors(checkpoints, tmp_path, timeout, method):
    with failing(method, timeout, 2) as failed:
        checkpoints.save(STATE)
    assert (len(failed), names(tmp_path)) == (2, [NAME])
    assert checkpoints.resume(config()).history == STATE.history


def test_a_fit_outlives_a_file_system_that_stays_down(spark, undisturbed, tmp_path, timeout):
    unfitted = estimator(execution="single", checkpointPath=str(tmp_path), checkpointInterval=1)
    with failing("write", timeout, on="round-") as failed, faults.logged() as log:
        assert fingerprint(unfitted.fit(rows(spark))) == undisturbed()
    assert sum("The fit goes on without it" in line for line in log) == 3
    assert len(failed) == ATTEMPTS + 2  # only the first of the three waits
    assert names(tmp_path) == []


@pytest.mark.parametrize("path", ["{}/file/checkpoints", "nosuchscheme:///checkpoints"])
def test_a_path_that_takes_no_checkpoint_is_refused_at_once(spark, tmp_path, path):
    (tmp_path / "file").touch()
    unfitted = estimator(execution="single", checkpointPath=path.format(tmp_path))
    with faults.logged() as log, pytest.raises(InputError, match=r"checkpointPath .* spelling"):
        unfitted.fit(rows(spark))
    assert not any("Trying again" in line or "Training on" in line for line in log)
