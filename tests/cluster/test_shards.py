"""Shards that are damaged or lost while their executor lives."""

import resource
import shutil
from unittest import mock

import psutil
import pytest
from pyspark.sql import functions as F

from sparkboost.cluster.backend import SparkDataset
from sparkboost.cluster.blocks import BlockTable
from sparkboost.cluster.reducing import Reducer
from sparkboost.core.errors import InputError, TrainingError
from tests.support import faults
from tests.support.workload import VARIANTS, estimator, fingerprint, rows, with_columns

pytestmark = pytest.mark.spark35


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.newest_spark_only
@pytest.mark.classic_only
def test_a_killed_worker_costs_only_the_shards_that_its_two_threads_were_updating(
    spark, undisturbed, variant, tmp_path
):
    with faults.logged() as log, faults.during_update(faults.die, tmp_path / "flag"):
        model = estimator(variant, numShards=4).fit(rows(spark))
    assert fingerprint(model) == undisturbed(variant, numShards=4)
    assert model.summary.rebuilds in (1, 2)
    assert faults.rebuilds(log) == [f"Rebuilding {model.summary.rebuilds} of 4 shards."]


def test_a_level_is_one_task_and_the_counts_are_saved(spark, scratch, tmp_path):
    with (
        mock.patch.object(Reducer, "run", autospec=True, side_effect=Reducer.run) as run,
        faults.before_step(faults.MID_TREE, lambda: faults.delete_scratch(scratch)),
    ):
        model = estimator(numShards=5).fit(rows(spark))
    assert {call.args[1].getNumPartitions() for call in run.call_args_list} == {1}
    model.save(str(tmp_path / "model"))
    summary = type(model).load(str(tmp_path / "model")).summary
    assert (summary.rebuilds, summary.moves) == (5, 0)


@pytest.mark.parametrize(
    ("owner", "step", "changes"),
    [
        (SparkDataset, "fold", {}),
        (SparkDataset, "open", {}),
        (SparkDataset, "open", {"subsamplingRate": 0.7}),
        (SparkDataset, "fold_by_range", {"variant": "ids"}),
        (BlockTable, "collect", {"execution": "single"}),
    ],
)
@pytest.mark.classic_only
def test_a_partition_that_comes_back_with_other_rows_of_the_same_input_is_read_again(
    spark, undisturbed, tmp_path, owner, step, changes
):
    """So it is after a join, when an executor is lost before the shards are built."""
    flag, real = tmp_path / "flag", getattr(owner, step)
    shifted = F.udf(lambda row: (row + 500 * flag.exists()) % 4000, "long").asNondeterministic()
    ids = spark.range(4000, numPartitions=2).select(shifted("id").alias("id"))
    before = faults.cached_rdds(spark.sparkContext)

    def lose_a_partition(*arguments):
        if not flag.exists():
            flag.touch()
            (blocks,) = faults.cached_rdds(spark.sparkContext) - before
            faults.drop_partition(spark.sparkContext, blocks, 0)
        return real(*arguments)

    with faults.logged() as log, mock.patch.object(owner, step, lose_a_partition):
        model = estimator(**changes).fit(with_columns(ids))
    assert fingerprint(model) == undisturbed(
        **{k: changes[k] for k in changes.keys() - {"execution"}}
    )
    assert sum("reading all of it again" in message for message in log) == 1


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.newest_spark_only
def test_deleted_scratch_files_are_rebuilt_with_the_same_scores(spark, scratch, variant):
    expected = estimator(variant, execution="single").fit(rows(spark))
    with (
        faults.logged() as log,
        faults.before_step(faults.MID_TREE, lambda: faults.delete_scratch(scratch)),
    ):
        model = estimator(variant).fit(rows(spark))
    assert faults.rebuilds(log) == ["Rebuilding 2 of 2 shards."]
    assert fingerprint(model) == fingerprint(expected)
    assert model.summary.history.to_numpy() == pytest.approx(expected.summary.history.to_numpy())


def test_a_shard_that_fell_behind_catches_up_without_a_rebuild(
    spark, scratch, undisturbed, tmp_path
):
    def remember():
        shutil.copy(faults.shard_files(scratch)[0], tmp_path / "copy")

    def put_back():
        shutil.move(tmp_path / "copy", faults.shard_files(scratch)[0])

    with (
        faults.logged() as log,
        faults.before_step(faults.MID_TREE - 1, remember),
        faults.before_step(faults.MID_TREE, put_back),
    ):
        model = estimator().fit(rows(spark))
    assert fingerprint(model) == undisturbed()
    assert faults.rebuilds(log) == []


def test_an_input_that_changes_before_a_rebuild_is_an_error(spark, scratch, tmp_path):
    changed = tmp_path / "changed"
    shift = F.udf(lambda: float(changed.exists()), "double").asNondeterministic()

    def lose_everything():
        changed.touch()
        faults.delete_scratch(scratch)
        for rdd in faults.cached_rdds(spark.sparkContext) - before:
            spark.sparkContext._jsc.sc().unpersistRDD(rdd, True)

    before = faults.cached_rdds(spark.sparkContext)
    with (
        faults.before_step(faults.MID_TREE, lose_everything),
        pytest.raises((InputError, TrainingError), match="deterministic"),
    ):
        estimator().fit(rows(spark).withColumn("a", F.col("a") + shift()))
    assert faults.scratch_folders(scratch) == []


def test_a_full_scratch_disk_is_named_with_the_space_needed(spark, scratch):
    """A limit on file size refuses the write as a full disk does, and needs no privileges."""
    jvm = psutil.Process(spark.sparkContext._gateway.proc.pid)
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit_workers(limits):
        for process in jvm.children(recursive=True):
            process.rlimit(psutil.RLIMIT_FSIZE, limits)

    def fill_the_disk():
        faults.delete_scratch(scratch)
        limit_workers((2**20, unlimited[1]))

    message = rf"scratch folder {scratch}\S+ on \S+ is full: a shard needs [2-9]\.\d MiB"
    try:
        with faults.before_step(2, fill_the_disk), pytest.raises(TrainingError, match=message):
            estimator().fit(rows(spark, 120_000))
    finally:
        limit_workers(unlimited)
    assert faults.scratch_folders(scratch) == []
