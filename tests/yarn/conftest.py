"""One YARN and HDFS cluster, and one packed environment on it, for all of these tests."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.yarn.minicluster import jar_folder, running_cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    needed = ["javac"] if jar_folder().is_dir() else ["javac", "mvn"]
    if absent := [program for program in needed if shutil.which(program) is None]:
        reason = f"the YARN tests need a JDK and Maven: {' and '.join(absent)} not found"
        if os.environ.get("SPARKBOOST_REQUIRE_ALL"):
            pytest.fail(reason)
        pytest.skip(reason)
    folder = tmp_path_factory.mktemp("cluster")
    with running_cluster(folder) as running:
        yield running
    for bulky in [
        folder / "hdfs",
        *folder.glob("target/test/data/yarn/*/*-localDir-*"),
    ]:  # the logs stay
        shutil.rmtree(bulky, ignore_errors=True)


@pytest.fixture(scope="session")
def environment(cluster, tmp_path_factory):
    """On HDFS and readable by all, so that each node unpacks it once for all applications."""
    archive = tmp_path_factory.mktemp("packed") / "environment.tar"
    command = [sys.executable, "-m", "sparkboost.cli", "pack", "--output", archive]
    subprocess.run([*command, "--minimal"], check=True)
    cluster.dfs("-moveFromLocal", archive, "/environment.tar")
    return "hdfs:///environment.tar"
