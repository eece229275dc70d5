"""A real Spark Connect server on loopback: local, or in front of a master with two executors."""

import os
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyspark

from tests.cluster.standalone import Standalone, standalone_cluster
from tests.support.processes import kill_tree, wait_until

SERVER = "org.apache.spark.sql.connect.service.SparkConnectServer"


@dataclass(frozen=True)
class Server:
    address: str
    cluster: Standalone | None = None


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def connect_server(folder, settings, **variables):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = settings | {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.local.dir": folder,
        "spark.ui.enabled": "false",
    }
    home, log = Path(pyspark.__file__).parent, folder / "server.log"
    options = [f"--conf={name}={value}" for name, value in settings.items()]
    with log.open("w") as stream:
        process = subprocess.Popen(
            [home / "bin/spark-submit", "--class", SERVER, *options, "spark-internal"],
            cwd=folder,
            env=os.environ | {"SPARK_HOME": str(home)} | variables,
            stdout=stream,
            stderr=stream,
        )
    try:
        wait_until(lambda: _is_listening(port) or process.poll() is not None, "the server")
        assert process.poll() is None, log.read_text()
        yield f"sc://127.0.0.1:{port}"
    finally:
        if process.poll() is None:
            kill_tree(psutil.Process(process.pid))
        process.wait()


@contextmanager
def local_server(folder):
    settings = {
        "spark.master": "local[2,4]",
        "spark.driver.memory": "3g",
        "spark.log.level": "WARN",
        "spark.sql.shuffle.partitions": 2,
        "spark.python.unix.domain.socket.enabled": "true",
    }
    with connect_server(folder, settings) as address:
        yield Server(address)


@contextmanager
def server_with_executors(folder):
    with standalone_cluster(folder / "cluster") as cluster:
        settings = cluster.settings() | {"spark.sql.shuffle.partitions": 2}
        with connect_server(folder, settings) as address:
            yield Server(address, cluster)
