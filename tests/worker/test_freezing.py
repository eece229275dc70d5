"""A worker freezes its libraries' objects, and none of an objective's."""

import gc
import subprocess
import sys
import textwrap

import pytest

from sparkboost import SparkBoostRegressor
from sparkboost.cluster.sessions import shared_worker_context
from tests.support.workload import FEATURES, rows
from tests.worker.knotted import Knotted


@pytest.mark.classic_only
def test_sparks_workers_freeze_libraries_and_no_objective(spark):
    def census(_):
        scanned = sum(type(found) is Knotted for found in gc.get_objects())
        return Knotted.copies, len(Knotted.alive) - scanned, gc.get_freeze_count()

    settings = {"maxIter": 1, "maxDepth": 2, "execution": "distributed", "numShards": 2}
    SparkBoostRegressor(featuresCols=FEATURES, objective=Knotted(), **settings).fit(rows(spark))
    workers = shared_worker_context(spark).parallelize(range(6), 6).map(census).collect()
    used = [worker for worker in workers if worker[0]]
    assert used
    for _, frozen_objectives, frozen_objects in used:
        assert frozen_objectives == 0
        assert frozen_objects > 50_000


def test_a_large_objective_is_freed_and_does_not_make_every_task_freeze(tmp_path):
    script = """
        import gc, os, pickle, sys
        from sparkboost.worker import process, store
        from tests.worker.knotted import Knotted

        os.environ["SPARK_LOCAL_DIRS"] = sys.argv[1]
        freezes, is_idle = [], False
        process.before_freezing(lambda: freezes.append(1))
        process.is_between_tasks = lambda: is_idle

        def task(fit):
            knotted = pickle.loads(pickle.dumps(Knotted()))
            with store.locked(fit, 0) as stored:
                assert stored.shard.itself is stored.shard
                process.tune_worker()
                gc.collect()  # as Python may at any time

        for fit in "abc":
            store.save(fit, 0, Knotted(), 0)
            for _ in range(6):
                task(fit)
                is_idle = True
                gc.collect()
                is_idle = False
            store.remove([fit])
            gc.collect()
            assert len(Knotted.alive) == 0, len(Knotted.alive)
        assert 1 <= len(freezes) <= 1 + 3, freezes  # the libraries, and at most once a fit
        assert len(gc.get_objects()) < 10_000
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script), str(tmp_path)], check=True)
