"""Faults on a cluster of two real executors.

python -m benchmarks.soak faults   # 1,000 faults at seeded moments; no model may change
python -m benchmarks.soak loss     # what one lost executor costs us, and xgboost.spark
"""

import argparse
import itertools
import logging
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

from tests.cluster import drills
from tests.cluster.standalone import Standalone, standalone_cluster
from tests.support import faults
from tests.support.processes import kill_tree, wait_until
from tests.support.workload import FEATURES, PRESETS, VARIANTS, estimator, fingerprint, rows

FAULT_SHARES = {"executor": 1, "Python worker": 2, "scratch files": 2}
LONGEST_FUSE = 0.5  # seconds; more than a round, so that every moment of one can be hit
PAIR_SHARE = 0.25  # of the strikes, which bring two faults at once
AFTERSHOCK_SHARE, AFTERSHOCK_FUSE = 0.4, 0.1  # of the rebuilds, which are struck in their turn


@contextmanager
def application() -> Iterator[tuple[SparkSession, Standalone]]:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with tempfile.TemporaryDirectory() as folder, standalone_cluster(Path(folder)) as cluster:
        drills.start(cluster.settings())
        drills.await_executors()
        with SparkSession.active() as spark:
            yield spark, cluster


class Saboteur(logging.Handler):
    """Lights a fuse of random length when a round ends, and sometimes when a rebuild begins.

    Only one rebuild is struck between two rounds: Spark itself fails a job when one task fails
    four times.
    """

    def __init__(self, cluster: Standalone, count: int, seed: int) -> None:
        super().__init__()
        self._cluster, self._random = cluster, random.Random(seed)
        kinds = itertools.cycle(Counter(FAULT_SHARES).elements())
        self.waiting = list(itertools.islice(kinds, count))
        self._random.shuffle(self.waiting)
        self.done: Counter[str] = Counter()
        self.occasions: Counter[str] = Counter()
        self._fuse: threading.Timer | None = None
        self._may_strike_again = False

    def light(self, progress: object = None) -> None:
        self._may_strike_again = True
        is_pair = self._random.random() < PAIR_SHARE
        self._light(LONGEST_FUSE, *(("in pairs", 2) if is_pair else ("alone", 1)))

    def emit(self, record: logging.LogRecord) -> None:
        is_rebuild = record.getMessage().startswith("Rebuilding")
        if is_rebuild and self._may_strike_again and self._random.random() < AFTERSHOCK_SHARE:
            self._may_strike_again = False
            self._light(AFTERSHOCK_FUSE, "during a rebuild", 1)

    def _light(self, longest: float, occasion: str, count: int) -> None:
        if self.waiting and not (self._fuse and self._fuse.is_alive()):
            choices = [self._random.random() for _ in self.waiting[:count]]
            delay = self._random.uniform(0, longest)
            self._fuse = threading.Timer(delay, self._strike, [occasion, choices])
            self._fuse.start()

    def stand_down(self) -> None:
        if self._fuse is not None:
            self._fuse.cancel()
            self._fuse.join()

    def _strike(self, occasion: str, choices: list[float]) -> None:
        hits = sum(map(self._harm, choices))
        self.occasions["alone" if hits < len(choices) else occasion] += hits

    def _harm(self, choice: float) -> bool:
        """A fault counts only if it had a target."""
        kind, cluster = self.waiting[-1], self._cluster
        with suppress(psutil.NoSuchProcess, FileNotFoundError):
            if kind == "scratch files":
                targets: list[Any] = self._live_shard_files()
                harm: Callable[[Any], None] = Path.unlink
            else:
                targets = cluster.executors() if kind == "executor" else cluster.python_workers()
                harm = kill_tree
            if targets:
                harm(targets[int(choice * len(targets))])
                self.done[self.waiting.pop()] += 1
                return True
        return False

    def _live_shard_files(self) -> list[Path]:
        """Killed executors leave theirs behind, and deleting one of those would harm nothing."""
        mapped = {part.path for one in self._cluster.python_workers() for part in one.memory_maps()}
        return [file for file in faults.shard_files(self._cluster.folder) if str(file) in mapped]


def _leftovers(spark: SparkSession, cluster: Standalone) -> int:
    """Cached RDDs, and the scratch files of living executors. Spark removes those of dead ones."""
    living = set()
    for worker in cluster.python_workers():
        with suppress(psutil.Error):
            living.update(worker.environ()["SPARK_LOCAL_DIRS"].split(","))
    folders = [one for one in faults.scratch_folders(cluster.folder) if str(one.parent) in living]
    return len(folders) + len(faults.cached_rdds(spark.sparkContext))


def soak(args: argparse.Namespace) -> None:
    totals: Counter[str] = Counter()
    with application() as (spark, cluster):
        frame, shape = rows(spark, 20_000), {"maxIter": 12, "maxDepth": 4}
        expected = {
            name: fingerprint(estimator(name, **shape).fit(frame)) for name in VARIANTS | PRESETS
        }
        saboteur = Saboteur(cluster, args.count, args.seed)
        logging.getLogger("sparkboost").addHandler(saboteur)
        for variant in itertools.cycle(expected):
            if not saboteur.waiting:
                break
            saboteur.light()
            try:
                model = estimator(variant, **shape).setProgressListener(saboteur.light).fit(frame)
            finally:
                saboteur.stand_down()
            totals.update(fits=1, rebuilds=model.summary.rebuilds, moves=model.summary.moves)
            totals.update(changed_models=int(fingerprint(model) != expected[variant]))
            totals.update(leftovers=_leftovers(spark, cluster))
            print(f"After {saboteur.done.total()} faults: {dict(totals)}", flush=True)
        spark.stop()
        wait_until(lambda: not faults.scratch_folders(cluster.folder), "Spark's own clean-up")
    print(f"Seed {args.seed}: {dict(saboteur.done)}, {dict(saboteur.occasions)}")
    sys.exit(1 if totals["changed_models"] or totals["leftovers"] else 0)


def loss(args: argparse.Namespace) -> None:
    from xgboost.spark import SparkXGBClassifier

    with application() as (spark, cluster):
        assembler = VectorAssembler(inputCols=FEATURES, outputCol="features", handleInvalid="keep")
        frame = assembler.transform(rows(spark, args.rows))
        fits = {
            "sparkboost": estimator(maxIter=args.rounds, maxDepth=6),
            "xgboost.spark": SparkXGBClassifier(
                num_workers=2, n_estimators=args.rounds, max_depth=6
            ),
        }
        for name, unfitted in fits.items():
            calm, disturbed = [], []
            for _ in range(args.repeats):
                drills.await_executors()
                unfitted.fit(frame)  # starts the Python workers of a replaced executor
                calm.append(_seconds_to_fit(unfitted, frame))
                fuse = threading.Timer(calm[-1] * 0.6, lambda: kill_tree(cluster.executors()[-1]))
                fuse.start()
                try:
                    disturbed.append(_seconds_to_fit(unfitted, frame))
                except Exception as error:
                    reason = next(
                        (line for line in str(error).splitlines() if "Job" in line), error
                    )
                    print(f"{name} fails: {str(reason)[:400]}", flush=True)
                fuse.join()
            print(f"{name}: {statistics.median(calm):.1f} s undisturbed", end="; ")
            print(f"{len(disturbed)} of {args.repeats} fits outlived a kill at 60% of that", end="")
            print(f", in {statistics.median(disturbed):.1f} s." if disturbed else ".", flush=True)


def _seconds_to_fit(unfitted: Any, frame: Any) -> float:
    began = time.perf_counter()
    unfitted.fit(frame)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("faults")
    command.add_argument("--count", type=int, default=1000)
    command.add_argument("--seed", type=int, default=0)
    command.set_defaults(run=soak)
    command = commands.add_parser("loss")
    command.add_argument("--rows", type=int, default=2_000_000)
    command.add_argument("--rounds", type=int, default=50)
    command.add_argument("--repeats", type=int, default=3)
    command.set_defaults(run=loss)
    args = parser.parse_args(sys.argv[1:] or ["faults"])
    args.run(args)


if __name__ == "__main__":
    main()
