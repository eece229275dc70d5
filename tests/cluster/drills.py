"""What the tests ask of a driver that has a process, and so a master, of its own."""

import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from sparkboost.cluster import backend, placement
from sparkboost.spark_internals import parallelize_at
from tests.cluster.standalone import HOSTS, Standalone
from tests.support import faults
from tests.support.processes import kill_tree, wait_until
from tests.support.workload import estimator, fingerprint, rows

COMMON_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
}


@dataclass
class Fit:
    model: str
    log: list[str]
    rebuilds: int
    moves: int


def start(settings: dict[str, str]) -> None:
    """Begin a new application. The JVM keeps the settings that it was launched with."""
    SparkContext._ensure_initialized(conf=SparkConf().setAll(list(COMMON_SETTINGS.items())))
    if SparkContext._active_spark_context is not None:
        SparkSession.active().stop()
    SparkSession.Builder().config(map=settings).getOrCreate()


def _context() -> SparkContext:
    return SparkSession.active().sparkContext


def fit(variant: str = "hist", partitions: int = 2, **changes: Any) -> Fit:
    with faults.logged() as log:
        model = estimator(variant, **changes).fit(rows(SparkSession.active(), 4000, partitions))
    return Fit(fingerprint(model), log, model.summary.rebuilds, model.summary.moves)


def await_executors() -> None:
    wait_until(lambda: len(placement.live_executors(_context())) == len(HOSTS), "the executors")


def _live_shards(cluster: Standalone) -> dict[Path, int]:
    return {file: file.stat().st_ino for file in faults.shard_files(cluster.folder)}


def fit_losing_an_executor(cluster: Standalone, variant: str) -> tuple[Fit, bool]:
    """Also says whether the other executor's shard was left alone."""
    await_executors()
    faults.delete_scratch(cluster.folder)  # of the executors that earlier drills killed
    kept: dict[Path, int] = {}
    survived = []

    def lose_one() -> None:
        shards = _live_shards(cluster)
        kept.update({file: n for file, n in shards.items() if HOSTS[0] in file.parts})
        assert (len(kept), len(shards)) == (1, 2), shards
        (executor,) = cluster.executors_on(HOSTS[1])
        kill_tree(executor)

    def look() -> None:
        survived.append(kept.items() <= _live_shards(cluster).items())

    with (
        faults.before_step(faults.MID_TREE, lose_one),
        faults.before_step(faults.MID_TREE + 2, look),
    ):
        return fit(variant), all(survived)


def fit_gaining_an_executor(cluster: Standalone) -> tuple[Fit, list[str]]:
    """Also returns the hosts that hold a shard near the end."""
    await_executors()
    faults.delete_scratch(cluster.folder)
    worker, hosts = psutil.Process(cluster.worker_ids[1]), []

    def admit() -> None:
        worker.resume()
        await_executors()

    def look() -> None:
        files = faults.shard_files(cluster.folder)
        hosts.extend(host for host in HOSTS if any(host in file.parts for file in files))

    worker.suspend()  # so that it cannot replace its executor yet
    try:
        kill_tree(*cluster.executors_on(HOSTS[1]))
        wait_until(lambda: len(placement.live_executors(_context())) == 1, "the loss")
        with (
            mock.patch.object(placement, "_REBALANCE_SECONDS", 0),
            faults.before_step(4, admit),
            faults.before_step(9, look),
        ):
            return fit(), hosts
    finally:
        worker.resume()


def fit_with_a_straggler(variant: str, flag: Path, **changes: Any) -> tuple[Fit, int]:
    """Also returns the number of speculative attempts."""
    await_executors()
    before = _speculative_attempts()
    with faults.during_update(partial(time.sleep, 1), flag):
        return fit(variant, **changes), _speculative_attempts() - before


def fit_with_a_slow_level(seconds: float, flag: Path, **changes: Any) -> Fit:
    await_executors()
    with faults.during_update(partial(time.sleep, seconds), flag):
        return fit(**changes)


def fit_beside_a_neighbour(flag: Path, seconds: float, patience: float) -> tuple[Fit, int]:
    """Another job holds one executor's core. Also returns how often a task landed elsewhere."""
    await_executors()
    done = flag.with_suffix(".done")

    def hog(specs: Any) -> None:
        flag.touch()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not done.exists():
            time.sleep(0.05)
        list(specs)

    def start() -> None:
        place = min(placement.live_executors(_context()))
        neighbour.submit(parallelize_at(_context(), [("", place)]).foreachPartition, hog)
        wait_until(flag.exists, "the neighbour")

    real = placement.RddPlacement.on_lost_executors
    with (
        ThreadPoolExecutor(1) as neighbour,
        mock.patch.object(backend, "_LEAST_WAIT_SECONDS", patience),
        mock.patch.object(
            placement.RddPlacement, "on_lost_executors", autospec=True, side_effect=real
        ) as away,
        faults.before_step(faults.MID_TREE, start),
    ):
        result = fit()
        done.touch()
    return result, away.call_count


def fit_with_a_full_disk(cluster: Standalone) -> Fit:
    """A limit on file size refuses one executor's shards as a full disk does."""
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit_workers(limits: tuple[int, int]) -> None:
        (executor,) = cluster.executors_on(HOSTS[1])
        for process in executor.children(recursive=True):
            process.rlimit(psutil.RLIMIT_FSIZE, limits)

    def fill_the_disk() -> None:
        faults.delete_scratch(cluster.folder / HOSTS[1])
        limit_workers((2**14, unlimited[1]))

    await_executors()
    try:
        with faults.before_step(faults.MID_TREE, fill_the_disk):
            return fit()
    finally:
        limit_workers(unlimited)


def fit_with_idle_executors(seconds: float) -> Fit:
    """The fit starts from no executor, and waits between two steps. Then they must all go."""
    with faults.before_step(faults.MID_TREE, partial(time.sleep, seconds)):
        result = fit(numShards=4)
    wait_until(lambda: not placement.live_executors(_context()), "the executors' release")
    return result


def threads_of_a_fit() -> tuple[Fit, list[tuple[int, int]]]:
    """For each task of a level: its shards, and the threads that it may use."""
    real, specs = placement.TaskSpec.text, []
    with mock.patch.object(
        placement.TaskSpec, "text", lambda spec: specs.append(spec) or real(spec)
    ):
        result = fit(partitions=8, numShards=None)
    return result, [(len(spec.shards), spec.cores) for spec in specs]


def _speculative_attempts() -> int:
    scala = _context()._jsc.sc()
    scala.listenerBus().waitUntilEmpty()
    store, count = scala.statusStore(), 0
    for stage in range(scala.dagScheduler().nextStageId()):
        with suppress(Exception):  # a skipped stage has no record
            summary = store.speculationSummary(stage, 0)
            count += summary.get().numTasks() if summary.isDefined() else 0
    return count


def _interrupt_and_hang(driver: int) -> None:
    os.kill(driver, signal.SIGINT)
    time.sleep(600)


def interrupt_a_fit(cluster: Standalone, flag: Path) -> tuple[float, list[Path], set[int]]:
    """The seconds from Ctrl-C to the end of the fit, its scratch folders and its cached RDDs."""
    await_executors()
    faults.delete_scratch(cluster.folder)
    try:
        with faults.during_update(partial(_interrupt_and_hang, os.getpid()), flag):
            fit()
    except KeyboardInterrupt:
        seconds = time.time() - flag.stat().st_mtime
        return seconds, faults.scratch_folders(cluster.folder), faults.cached_rdds(_context())
    raise AssertionError("The fit was not interrupted.")
