"""What a fit leaves behind, and what it does to its neighbours."""

import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest
from py4j.protocol import Py4JJavaError

from tests.support import faults
from tests.support.processes import wait_until
from tests.support.workload import VARIANTS, estimator, fingerprint, rows

pytestmark = pytest.mark.classic_only


@contextmanager
def nothing_left(spark, scratch):
    cached = faults.cached_rdds(spark.sparkContext)
    yield
    assert faults.scratch_folders(scratch) == []
    assert faults.cached_rdds(spark.sparkContext) <= cached


def fit_in_group(spark, group):
    spark.sparkContext.setJobGroup(group, "a fit to cancel", interruptOnCancel=True)
    return estimator().fit(rows(spark))


def test_cancelling_the_job_group_stops_a_running_step(spark, scratch, tmp_path):
    flag = tmp_path / "flag"
    with (
        nothing_left(spark, scratch),
        faults.during_update(partial(time.sleep, 120), flag),
        ThreadPoolExecutor(1) as thread,
    ):
        fit = thread.submit(fit_in_group, spark, "running")
        wait_until(flag.exists, "the long step")
        spark.sparkContext.cancelJobGroup("running")
        with pytest.raises(Py4JJavaError, match="cancelled"):
            fit.result(timeout=30)


def test_a_group_cancelled_between_steps_stops_and_still_cleans_up(spark, scratch):
    """Only Spark 4 can cancel jobs that are yet to come. On 3.5 the request is repeated."""
    scala = spark.sparkContext._jsc.sc()
    with nothing_left(spark, scratch), ThreadPoolExecutor(1) as thread:
        if spark.version >= "4":
            cancel = partial(scala.cancelJobGroupAndFutureJobs, "between")
            with faults.before_step(faults.MID_TREE, cancel):
                error = thread.submit(fit_in_group, spark, "between").exception(timeout=60)
        else:
            fit = thread.submit(fit_in_group, spark, "between")
            wait_until(lambda: faults.shard_files(scratch), "the shards")
            wait_until(lambda: scala.cancelJobGroup("between") or fit.done(), "the end")
            error = fit.exception()
    assert "cancelled" in str(error)


def test_a_fit_that_fails_on_the_driver_leaves_nothing(spark, scratch):
    with (
        nothing_left(spark, scratch),
        faults.before_step(faults.MID_TREE, lambda: 1 / 0),
        pytest.raises(ZeroDivisionError),
    ):
        estimator().fit(rows(spark))


def test_scratch_files_are_private_to_the_user(spark, scratch):
    modes = []

    def look():
        paths = faults.scratch_folders(scratch) + faults.shard_files(scratch)
        modes.extend(stat.S_IMODE(path.stat().st_mode) for path in paths)

    with faults.before_step(2, look):
        estimator(maxIter=1).fit(rows(spark))
    assert modes == [0o700, 0o600, 0o600]


def test_fits_that_run_at_once_do_not_touch_each_other(spark, scratch, undisturbed):
    first = estimator()  # copies share its uid, and the shorter one cleans up first
    estimators = [first, first.copy({first.maxIter: 1}), *map(estimator, list(VARIANTS)[1:])]
    with nothing_left(spark, scratch), faults.logged() as log, ThreadPoolExecutor(5) as threads:
        models = list(threads.map(lambda one: one.fit(rows(spark)), estimators))
    expected = [undisturbed(), undisturbed(maxIter=1), *map(undisturbed, list(VARIANTS)[1:])]
    assert list(map(fingerprint, models)) == expected
    assert faults.rebuilds(log) == []


def _workers(spark):
    jvm = psutil.Process(spark.sparkContext._gateway.proc.pid)
    return [worker for daemon in jvm.children() for worker in daemon.children()]


def _mapped_scratch_bytes(worker):
    with suppress(psutil.NoSuchProcess):
        return sum(part.rss for part in worker.memory_maps() if "/shard-" in part.path)
    return 0


def test_thirty_fits_leave_files_blocks_and_memory_where_they_began(spark, scratch):
    frame, sizes = rows(spark, 200_000).cache(), []  # a leaked shard would be 4 MB
    frame.count()
    broadcasts = Path(spark.sparkContext._temp_dir)
    files = set(broadcasts.iterdir())
    with nothing_left(spark, scratch):
        for _ in range(30):
            estimator(maxIter=1, maxDepth=1).fit(frame)
            sizes.append({worker.pid: worker.memory_info().rss for worker in _workers(spark)})
    assert frame.is_cached
    frame.unpersist()
    assert set(broadcasts.iterdir()) <= files
    assert sum(map(_mapped_scratch_bytes, _workers(spark))) == 0
    growth = [size - sizes[14][pid] for pid, size in sizes[-1].items() if pid in sizes[14]]
    assert max(growth) < 30 * 2**20
