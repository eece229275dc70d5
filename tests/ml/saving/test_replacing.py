"""A writer that fails or dies halfway leaves the old version or the new one."""

import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from sparkboost import InputError, SparkBoostClassificationModel, SparkBoostPerKeyModel
from sparkboost.cli.main import main
from sparkboost.core.storage.paths import DiskPath
from tests.support.storage import failing, mounted, no_waits
from tests.support.workload import FEATURES, estimator, fingerprint, rows
from tests.support.writers import WRITERS, assert_survives_death_at_each_step, per_key

pytestmark = pytest.mark.classic_only

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def root(request, spark, tmp_path):
    if request.param in ("obs", "renaming"):
        with mounted(spark, request.param, tmp_path) as uri:
            yield uri
    elif request.param == "nfs":
        real = DiskPath.exchange
        with mock.patch.object(DiskPath, "exchange", lambda a, b: not a.is_folder() and real(a, b)):
            yield str(tmp_path)
    else:
        yield str(tmp_path)


# obs is an object store. tests/yarn has the same on a real HDFS, and tests/connect over Connect.
@pytest.mark.parametrize(
    ("root", "name"),
    [("disk", name) for name in WRITERS]
    + [("obs", name) for name in WRITERS if name != "booster"]
    + [("nfs", "model"), ("nfs", "train"), ("renaming", "file")],
    indirect=["root"],
)
def test_the_old_or_the_new_one_loads_whenever_the_writer_dies(spark, root, name):
    assert_survives_death_at_each_step(spark, name, f"{root}/out")


@pytest.mark.parametrize("root", ["disk", "renaming", "obs"], indirect=True)
def test_any_name_can_be_replaced_and_nothing_is_left_over(spark, root, tmp_path):
    names = {
        "model": ["booster", "metadata", "old", "slash/", "a [b]*?{c} 100%", "_hidden", "é" * 120],
        "train": ["model"],
        "per-key": ["models"],
    }
    for writer, own in names.items():
        write, read = WRITERS[writer]
        for name in own:
            for version in (1, 2):
                write(spark, f"{root}/{name}", version)
            assert read(spark, f"{root}/{name}") == 2
    assert set(os.listdir(tmp_path)) == {name.strip("/") for own in names.values() for name in own}
    assert sorted(os.listdir(tmp_path / "booster")) == ["booster", "metadata"]


def test_the_path_of_per_key_models_is_no_glob_and_their_table_is_their_own(spark, tmp_path):
    write, read = WRITERS["per-key"]
    for name, version in {"run1": 1, "run[1]": 2}.items():
        write(spark, f"{tmp_path}/{name}", version)
    assert [read(spark, f"{tmp_path}/{name}") for name in ("run1", "run[1]")] == [1, 2]
    shutil.rmtree(tmp_path / "run1/models")
    shutil.copytree(tmp_path / "run[1]/models", tmp_path / "run1/models")
    with pytest.raises(InputError, match="models does not match the checksum"):
        SparkBoostPerKeyModel.load(f"{tmp_path}/run1")


def test_a_private_folder_stays_private(spark, tmp_path):
    (tmp_path / "keys").mkdir(0o700)
    for version in (1, 2):
        per_key(spark, version).write().overwrite().save(f"{tmp_path}/keys")
        assert (tmp_path / "keys").stat().st_mode & 0o777 == 0o700


def writes_half():
    real = DiskPath.write

    def write(path, data):
        real(path, data[: len(data) // 2])
        raise OSError("The quota is exceeded.")

    return mock.patch.object(DiskPath, "write", write)


def fails_to_move():
    return mock.patch.object(DiskPath, "exchange", side_effect=OSError("The quota is exceeded."))


def saved(path):
    return fingerprint(SparkBoostClassificationModel.load(str(path)))


def test_the_writer_keeps_the_old_model(spark, tmp_path):
    old, new = (estimator(execution="single", maxIter=n).fit(rows(spark)) for n in (1, 2))
    path = tmp_path / "model"
    old.save(str(path))
    for fault in (writes_half(), fails_to_move()):
        with no_waits(), fault, pytest.raises(OSError, match="quota"):
            new.write().overwrite().save(str(path))
        assert saved(path) == fingerprint(old)
        assert os.listdir(tmp_path) == ["model"]
    new.write().overwrite().save(str(path))
    assert saved(path) == fingerprint(new)


def test_the_writer_tries_again_after_a_passing_error(spark, tmp_path):
    model = SparkBoostClassificationModel.load(SAMPLES / "spark-model-v2")
    with failing("write", OSError("timed out"), 2, on="metadata"):
        model.save(str(tmp_path / "model"))
    assert saved(tmp_path / "model") == fingerprint(model)
    assert os.listdir(tmp_path) == ["model"]


def test_the_writer_keeps_a_model_that_another_saved_meanwhile(spark, tmp_path):
    path, theirs = tmp_path / "model", SAMPLES / "release-0.1.0/binary"

    def write(*arguments, real=DiskPath.write):
        shutil.copytree(theirs, path, dirs_exist_ok=True)
        real(*arguments)

    model = SparkBoostClassificationModel.load(SAMPLES / "spark-model-v2")
    with (
        mock.patch.object(DiskPath, "write", write),
        pytest.raises(InputError, match="exists"),
    ):
        model.save(str(path))
    assert saved(path) == saved(theirs)


@pytest.mark.newest_spark_only
def test_the_train_command_keeps_the_old_model(spark, undisturbed, tmp_path):
    rows(spark).write.parquet(str(tmp_path / "rows"))
    output = tmp_path / "out"
    command = [
        *("train", "--input", str(tmp_path / "rows"), "--output", str(output), "--overwrite"),
        *("--label", "label", "--features", ",".join(FEATURES), "--set", "maxDepth=3"),
    ]
    assert main([*command, "maxIter=1"]) == 0
    for fault in (writes_half(), fails_to_move()):
        with no_waits(), fault:
            assert main([*command, "maxIter=2"]) == 1
        assert saved(output / "model") == undisturbed(maxIter=1)
    [kept] = tmp_path.glob("out.kept-*")  # the first fault let no model be written
    assert saved(kept / "model") == undisturbed(maxIter=2)
    assert sorted(os.listdir(tmp_path)) == ["out", kept.name, "rows"]
