"""Failures that need a master of their own. The driver is another process, which runs `drills`."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import psutil
import pytest

from sparkboost import InputError
from tests.cluster import drills
from tests.cluster.standalone import HOSTS, standalone_cluster
from tests.support.faults import rebuilds
from tests.support.processes import kill_tree
from tests.support.workload import KINDS, VARIANTS

pytestmark = [pytest.mark.executors, pytest.mark.spark]

EAGER_SPECULATION = {
    "spark.speculation": "true",
    "spark.speculation.interval": "10ms",
    "spark.speculation.multiplier": "0",
    "spark.speculation.quantile": "0.01",
    "spark.speculation.minTaskRuntime": "0",
    "spark.speculation.efficiency.enabled": "false",
    "spark.locality.wait": "0",
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with standalone_cluster(tmp_path_factory.mktemp("standalone")) as running:
        yield running


@pytest.fixture(scope="module")
def driver():
    """Calls a function in the driver's process, and returns or raises what it does."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:

        def call(function, *args, **kwargs):
            return pool.submit(function, *args, **kwargs).result(timeout=300)

        process = psutil.Process(call(os.getpid))
        yield call
        kill_tree(process)


class TestDefaultScheduling:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def application(cls, cluster, driver):
        driver(drills.start, cluster.settings())

    def test_ctrl_c_stops_promptly_and_leaves_nothing(self, cluster, driver, tmp_path):
        seconds, folders, cached = driver(drills.interrupt_a_fit, cluster, tmp_path / "flag")
        assert seconds < 30  # the task would have run for ten minutes
        assert (folders, cached) == ([], set())

    @pytest.mark.parametrize("variant", [*VARIANTS, *KINDS])
    def test_only_the_shard_of_a_killed_executor_is_rebuilt(
        self, cluster, driver, undisturbed, variant
    ):
        fit, other_shard_was_kept = driver(drills.fit_losing_an_executor, cluster, variant)
        assert fit.model == undisturbed(variant)
        assert set(rebuilds(fit.log)) == {"Rebuilding 1 of 2 shards."}
        assert other_shard_was_kept

    def test_an_executor_that_joins_late_is_given_a_shard(self, cluster, driver, undisturbed):
        fit, hosts = driver(drills.fit_gaining_an_executor, cluster)
        assert fit.model == undisturbed()
        assert hosts == list(HOSTS)
        assert (fit.rebuilds, fit.moves) == (0, 1)

    def test_a_slow_level_of_more_shards_than_cores_rebuilds_none(
        self, driver, undisturbed, tmp_path
    ):
        fit = driver(drills.fit_with_a_slow_level, 7, tmp_path / "flag", numShards=7)
        assert (fit.model, fit.rebuilds) == (undisturbed(), 0)

    def test_a_shard_waits_for_an_executor_that_is_busy_for_a_while(
        self, driver, undisturbed, tmp_path
    ):
        fit, strays = driver(drills.fit_beside_a_neighbour, tmp_path / "flag", 12, 30)
        assert strays > 0
        assert (fit.model, fit.rebuilds, fit.moves) == (undisturbed(), 0, 0)

    def test_a_shard_leaves_an_executor_that_stays_busy(self, driver, undisturbed, tmp_path):
        fit, _ = driver(drills.fit_beside_a_neighbour, tmp_path / "flag", 120, 0)
        assert (fit.model, fit.rebuilds, fit.moves) == (undisturbed(), 0, 1)

    def test_a_shard_leaves_an_executor_whose_disk_is_full(self, cluster, driver, undisturbed):
        fit = driver(drills.fit_with_a_full_disk, cluster)
        assert (fit.model, fit.rebuilds, fit.moves) == (undisturbed(), 1, 1)

    def test_a_small_fit_runs_in_one_task_between_checkpoints(self, driver, undisturbed, tmp_path):
        checkpoints = {"checkpointPath": str(tmp_path), "checkpointInterval": 2}
        fit = driver(drills.fit, execution="auto", **checkpoints)
        assert fit.model == undisturbed()
        assert any("single, in one task" in message for message in fit.log)
        assert sorted(path.stem[-1] for path in tmp_path.glob("round-*")) == ["2", "3"]


class TestSpeculationWithoutLocality:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def application(cls, cluster, driver):
        driver(drills.start, cluster.settings() | EAGER_SPECULATION)

    @pytest.mark.parametrize("variant", ["hist", "sampled", "ids"])
    def test_speculative_copies_do_not_change_the_model(
        self, driver, undisturbed, variant, tmp_path
    ):
        fit, copies = driver(drills.fit_with_a_straggler, variant, tmp_path / "flag")
        assert copies > 0
        assert fit.model == undisturbed(variant)


def test_dynamic_allocation_keeps_executors_that_hold_shards_until_the_fit_ends(
    cluster, driver, undisturbed
):
    names = {"enabled": "true", "executorIdleTimeout": "2s", "shuffleTracking.timeout": "2s"}
    dynamic = {f"spark.dynamicAllocation.{name}": value for name, value in names.items()}
    waits_for_none = {"spark.scheduler.minRegisteredResourcesRatio": "0"}
    driver(drills.start, cluster.settings() | dynamic | waits_for_none)
    fit = driver(drills.fit_with_idle_executors, 6)
    assert (fit.model, fit.rebuilds) == (undisturbed(), 0)


def test_all_cores_work_when_a_task_takes_them_all(driver, undisturbed):
    driver(drills.start, {"spark.master": "local[4]", "spark.task.cpus": "4"})
    fit, tasks = driver(drills.threads_of_a_fit)
    assert (fit.model, tasks) == (undisturbed(), [(4, 4)])


def test_with_io_encryption_plain_scratch_files_need_consent(driver, undisturbed):
    encrypted = {"spark.master": "local[2]", "spark.io.encryption.enabled": "true"}
    consent = "spark.sparkboost.allowUnencryptedScratch"
    driver(drills.start, encrypted)
    with pytest.raises(InputError, match=consent):
        driver(drills.fit)
    assert driver(drills.fit, execution="single").model == undisturbed()
    driver(drills.start, encrypted | {consent: "true"})
    assert driver(drills.fit).model == undisturbed()
