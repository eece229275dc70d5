"""`sparkboost submit`, run against the test cluster as a user would run it."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.processes import QUICK_JVM, kill_tree, wait_until
from tests.yarn.minicluster import SPARK_JARS, MiniCluster

# Executors are Spark's stock ones, in place of the larger ones of `submit`.
SETTINGS = {
    "spark.yarn.jars": f"local:{SPARK_JARS}/*",  # as where the nodes have Spark installed
    "spark.executor.cores": "1",
    "spark.executor.memory": "1g",
    "spark.executor.memoryOverhead": "384m",
    "spark.driver.memory": "1g",
    "spark.sql.shuffle.partitions": "2",
    "spark.ui.enabled": "false",
    "spark.yarn.report.interval": "300ms",
    "spark.yarn.scheduler.heartbeat.interval-ms": "500",
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.yarn.am.extraJavaOptions": QUICK_JVM,
}


@dataclass
class Application:
    cluster: MiniCluster
    process: subprocess.Popen[bytes]
    log: Path
    earlier_applications: int

    def output(self) -> str:
        """What the command and its containers have printed, wherever the driver is."""
        own = self.cluster.applications()[self.earlier_applications :]
        logs = [log for folder in own for log in self.cluster.logs(folder)]
        return "\n".join(path.read_text(errors="replace") for path in [self.log, *logs])

    def await_output(self, pattern: str) -> None:
        def has_appeared() -> bool:
            has_ended = self.process.poll() is not None
            output = self.output()
            found = re.search(pattern, output) is not None
            assert found or not has_ended, output[-6000:]
            return found

        wait_until(has_appeared, pattern, seconds=600)

    def succeed(self) -> str:
        assert self.process.wait(timeout=600) == 0, self.output()[-6000:]
        return self.output()


@contextmanager
def submitted(
    cluster: MiniCluster, log: Path, words: Sequence[str | Path]
) -> Iterator[Application]:
    settings = [word for key, value in SETTINGS.items() for word in ("--conf", f"{key}={value}")]
    inherited = {key: value for key, value in os.environ.items() if "PYTHON" not in key}
    earlier = len(cluster.applications())
    with log.open("w") as output:
        process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                "sparkboost.cli",
                "submit",
                "--queue",
                "training",
                *settings,
                *words,
            ],
            cwd=log.parent,
            env={**inherited, "HADOOP_CONF_DIR": str(cluster.conf)},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    with process:
        try:
            yield Application(cluster, process, log, earlier)
        finally:
            if process.poll() is None:
                kill_tree(psutil.Process(process.pid))
                # In cluster mode the application would outlive its client.
                for container in cluster.daemons.children():
                    kill_tree(container)
