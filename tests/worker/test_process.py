"""What a fit does to Spark's Python workers."""

import os
import socket
import subprocess
import sys
import textwrap
import zipfile

import pytest

from sparkboost.cluster.sessions import shared_worker_context
from sparkboost.worker import process


@pytest.mark.classic_only
def test_a_task_finds_its_connection_to_the_jvm(spark):
    def family(_):
        return [process.connection_to_jvm().family]

    [found] = spark.sparkContext.parallelize([0], 1).mapPartitions(family).collect()
    assert found in (socket.AF_UNIX, socket.AF_INET)


@pytest.mark.classic_only
def test_local_jobs_run_in_the_pool_of_workers_that_reads(spark):
    def daemon_of_udf(batches):
        import pyarrow as pa

        for _ in batches:
            yield pa.record_batch([[os.getppid()]], ["daemon"])

    reading = spark.range(1, numPartitions=1).mapInArrow(daemon_of_udf, "daemon long").first()[0]
    environment = dict(spark.sparkContext.environment)
    tasks = shared_worker_context(spark).parallelize([0], 1).map(lambda _: os.getppid())
    assert tasks.collect() == [reading]
    assert spark.sparkContext.environment == environment


@pytest.mark.skipif(sys.platform != "linux", reason="TCP_QUICKACK is Linux's")
def test_a_settled_worker_answers_at_once_and_still_imports_from_archives(tmp_path):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("early.py", "")
        archive.writestr("late.py", "")
    script = """
        import gc, socket, sys, zipimport
        sys.path.append("code.zip")
        import early
        from sparkboost.worker import process

        server = socket.create_server(("127.0.0.1", 0))
        connection = socket.create_connection(server.getsockname())
        process.connection_to_jvm = lambda: connection
        process.tune_worker()
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
        gc.collect()
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK)
        importers = sys.path_importer_cache.values()
        assert not any(isinstance(importer, zipimport.zipimporter) for importer in importers)
        import late
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path, check=True)
