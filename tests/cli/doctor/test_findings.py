"""Each fault that the doctor knows gets its status and a fix."""

import math
import sys
from unittest import mock

import numpy as np
import pytest

from sparkboost.cli.deploy import findings, probe
from sparkboost.cli.deploy.findings import FAILURE, OK, WARNING
from sparkboost.cluster.resources import MIB, Resources

DRIVER = {"versions": {"numpy": "2.1"}, "errors": {}}


def executor(host="a", **changes):
    disk = {"free": 2**40, "in_memory": False}
    return {**DRIVER, "host": host, "scratch": {"/d": disk}, "kernel_cache": "/c", **changes}


def statuses(found):
    assert all(bool(one.fix) == (one.status != OK) for one in found)
    return [one.status for one in found]


def test_one_fault_on_many_hosts_is_one_finding():
    seen = [executor(host, errors={"numba": "no module"}) for host in "abcde"] + [executor("f")]
    [found] = findings.about_packages(DRIVER, seen)
    assert statuses([found]) == [FAILURE]
    assert found.text == "numba cannot be used: no module (on a, b, c and 2 more)"


def test_another_version_is_a_warning():
    [found] = findings.about_packages(DRIVER, [executor(versions={"numpy": "2.0"})])
    assert (found.status, found.text[:12]) == (WARNING, "numpy is 2.0")


@pytest.mark.parametrize(
    ("disks", "status"),
    [
        ([{"free": 0}, {"free": 2**40}], OK),
        ([{"free": 2**30}], WARNING),
        ([{"free": 2**40, "in_memory": True}], WARNING),
        ([{"free": 2**20}], FAILURE),
        ([{"error": "No locks available"}], FAILURE),
    ],
)
def test_scratch_needs_one_disk_with_room(disks, status):
    assert statuses(findings.about_scratch([executor(scratch=dict(enumerate(disks)))])) == [status]


def test_kernels_without_a_cache_are_a_warning():
    assert statuses(findings.about_kernels([executor(kernel_cache=None)])) == [WARNING]
    assert statuses(findings.about_kernels([executor()])) == [OK]


def test_too_little_overhead_is_told_how_much_to_ask_for():
    def judged(overhead):
        return findings.about_memory(Resources(False, 8, 8, 4, 1, overhead, 2**30))

    assert "memoryOverhead=2600m" in judged(384 * MIB).fix
    assert statuses([judged(2600 * MIB), judged(math.inf)]) == [OK] * 2


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("spark.io.encryption.enabled", "TRUE", FAILURE),
        ("spark.python.worker.reuse", "false", WARNING),
        ("spark.locality.wait", "0ms", WARNING),
        ("spark.locality.wait", "10s", OK),
        ("spark.executor.pyspark.memory", "2g", WARNING),
        ("spark.task.maxFailures", "1", WARNING),
    ],
)
def test_a_harmful_setting_is_named(name, value, status):
    [found] = findings.about_settings({name: value}.get, has_unix_sockets=False)
    assert statuses([found]) == [status]
    assert (name in found.text) == (status != OK)


def test_unix_sockets_are_a_warning_unless_their_folder_is_private(tmp_path):
    def judged(settings):
        return statuses(findings.about_settings(settings.get, has_unix_sockets=True))

    enabled = {"spark.python.unix.domain.socket.enabled": "true"}
    in_folder = enabled | {"spark.python.unix.domain.socket.dir": str(tmp_path)}
    tmp_path.chmod(0o700)
    assert judged({}) == judged(in_folder) == [OK]
    tmp_path.chmod(0o750)
    assert judged(enabled) == judged(in_folder) == [WARNING]


def test_slow_jobs_are_a_warning_with_their_cost():
    assert statuses([findings.about_jobs(0.02), slow := findings.about_jobs(0.5)]) == [
        OK,
        WARNING,
    ]
    assert "adds 300 s" in slow.text


def test_the_probe_reports_a_missing_package_and_a_missing_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("SPARK_LOCAL_DIRS", f"{tmp_path},{tmp_path}/absent")
    with mock.patch.dict(sys.modules, scipy=None):
        seen = probe.report()
    assert list(seen["errors"]) == ["scipy"]
    assert ["error" in disk for disk in seen["scratch"].values()] == [False, True]


def test_a_package_that_is_absent_or_too_old_fails_with_the_line_that_installs_it():
    met = ["numpy>=1.23", "pyspark>=99", "absent; extra == 'test'", "old; python_version < '3'"]
    assert statuses(findings.about_requirements(met)) == [OK]
    found = findings.about_requirements([*met, "numpy>=99", "not-installed>=2"])
    assert [(one.status, one.text, one.fix) for one in found] == [
        (FAILURE, f"the driver has numpy {np.__version__}", "pip install 'numpy>=99'"),
        (FAILURE, "the driver has no not-installed", "pip install 'not-installed>=2'"),
    ]


def test_a_connect_server_on_yarn_is_told_of_arrows_allocator():
    def judged(settings, has_rdds):
        return statuses(findings.about_settings(settings.get, False, has_rdds))

    yarn = {"spark.master": "yarn"}
    told = yarn | {"spark.executorEnv.ARROW_DEFAULT_MEMORY_POOL": "system"}
    assert [judged(yarn, True), judged(yarn, False), judged(told, False)] == [[OK], [WARNING], [OK]]
