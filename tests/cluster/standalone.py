"""A Spark master and two workers on loopback, whose executors are real and can be killed.

The workers have different host names, because Spark never runs a speculative copy of a task on
the host of the original.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from pyspark.find_spark_home import _find_spark_home

from tests.support.processes import QUICK_JVM, kill_tree, live_children

HOSTS = ("127.0.0.1", "127.0.0.2")


@dataclass(frozen=True)
class Standalone:
    master: str
    folder: Path
    worker_ids: tuple[int, ...]

    def settings(self) -> dict[str, str]:
        """For an application with one executor of one core on each host."""
        return {
            "spark.master": self.master,
            "spark.executor.cores": "1",
            "spark.executor.memory": "768m",
            "spark.executor.extraJavaOptions": QUICK_JVM,
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.cores.max": str(len(HOSTS)),
        }

    def executors(self) -> list[psutil.Process]:
        return [executor for host in HOSTS for executor in self.executors_on(host)]

    def executors_on(self, host: str) -> list[psutil.Process]:
        return live_children(psutil.Process(self.worker_ids[HOSTS.index(host)]))

    def python_workers(self) -> list[psutil.Process]:
        """An executor starts one Python daemon, which forks the workers."""
        workers = []
        for executor in self.executors():
            with suppress(psutil.NoSuchProcess):
                for daemon in executor.children():
                    workers += live_children(daemon)
        return workers


@contextmanager
def standalone_cluster(folder: Path) -> Iterator[Standalone]:
    with ExitStack() as running:
        running.enter_context(_daemon("master.Master", HOSTS[0], [], folder / "master"))
        master = _await_line(folder / "master", r"Starting Spark master at (\S+)")
        workers = []
        for host in HOSTS:
            options = ["--cores", "1", "--memory", "4g", "--work-dir", str(folder / host), master]
            workers.append(
                running.enter_context(_daemon("worker.Worker", host, options, folder / host))
            )
        for host in HOSTS:
            _await_line(folder / host, r"(Successfully registered)")
        yield Standalone(master, folder, tuple(workers))


@contextmanager
def _daemon(name: str, host: str, options: list[str], folder: Path) -> Iterator[int]:
    folder.mkdir(parents=True)
    home = Path(_find_spark_home())
    (core,) = (home / "jars").glob("spark-core_*.jar")
    environment = {
        **os.environ,
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": core.name.removeprefix("spark-core_").partition("-")[0],
        "SPARK_LOCAL_IP": host,
        "SPARK_LOCAL_DIRS": str(folder / "local"),
        "SPARK_DAEMON_MEMORY": "256m",
        "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false "
        "-Dspark.deploy.maxExecutorRetries=-1",
        "PYSPARK_PYTHON": sys.executable,
    }
    command = [str(home / "bin" / "spark-class"), f"org.apache.spark.deploy.{name}"]
    ports = ["--host", host, "--port", "0", "--webui-port", "0"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [*command, *ports, *options],
            env=environment,
            stdout=log,
            stderr=subprocess.STDOUT,
        )
    try:
        yield process.pid
    finally:
        kill_tree(psutil.Process(process.pid))
        process.wait()


def _await_line(folder: Path, pattern: str) -> str:
    deadline = time.monotonic() + 120
    while not (found := re.search(pattern, text := (folder / "log").read_text())):
        assert time.monotonic() < deadline, f"A Spark daemon did not start:\n{text[-4000:]}"
        time.sleep(0.1)
    return found[1]
