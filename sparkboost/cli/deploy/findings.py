"""What `doctor` makes of the settings, and of its reports on the executors."""

import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from packaging.requirements import Requirement

from sparkboost.cli.session import SOCKETS_ENABLED, SOCKETS_FOLDER
from sparkboost.cluster.plan import least_overhead
from sparkboost.cluster.resources import MIB, Resources, Setting
from sparkboost.cluster.sessions import ARROW_POOL, ENCRYPTION_SETTING, PLAIN_SCRATCH_SETTING
from sparkboost.cluster.versions import installed_version

Report = Mapping[str, Any]  # on one executor, from `probe.report`

OK, WARNING, FAILURE = "ok", "warning", "FAILS"  # with a warning, a fit may be slow or fail later
REPACK = (
    "Install the same on every node; or run `sparkboost pack` in the driver's environment, and "
    "give `submit` the archive as --environment."
)
_SCRATCH_FIX = (
    "Point spark.local.dir (on YARN, yarn.nodemanager.local-dirs) at a larger local disk."
)
_LEAST_FREE, _AMPLE_FREE = 64 * MIB, 2048 * MIB
_SLOW_JOB_SECONDS = 0.2
_USUAL_JOBS = 600  # 100 trees of depth 6


@dataclass(frozen=True)
class Finding:
    status: str
    topic: str
    text: str
    fix: str = ""

    def __str__(self) -> str:
        line = f"{self.status:8}{self.topic}: {self.text}"
        return f"{line}\n{'':8}Fix: {self.fix}" if self.fix else line


def _by_host(
    reports: Sequence[Report], faults: Callable[[Report], Iterator[Finding]]
) -> list[Finding]:
    """One finding for each fault, however many executors have it."""
    hosts: dict[Finding, set[str]] = {}
    for report in reports:
        for fault in faults(report):
            hosts.setdefault(fault, set()).add(report["host"])
    return [replace(fault, text=f"{fault.text} (on {_some(hosts[fault])})") for fault in hosts]


def _some(names: set[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(sorted(names)[:3]) + more


def about_requirements(requirements: Sequence[str]) -> list[Finding]:
    """Ours, against the driver's packages. After `pip install --no-deps`, nothing has checked."""
    found = []
    for needed in map(Requirement, requirements):
        applies = needed.marker is None or needed.marker.evaluate({"extra": ""})
        if applies and needed.name != "pyspark":  # a platform hides its own from pip
            own = installed_version(needed.name)
            if own is None or not needed.specifier.contains(own, prereleases=True):
                text = f"the driver has {f'{needed.name} {own}' if own else f'no {needed.name}'}"
                fix = f"pip install '{needed.name}{needed.specifier}'"
                found.append(Finding(FAILURE, "Requirements", text, fix))
    return found or [Finding(OK, "Requirements", "the driver's packages meet them")]


def about_packages(driver: Report, executors: Sequence[Report]) -> list[Finding]:
    def faults(report: Report) -> Iterator[Finding]:
        for name, error in report["errors"].items():
            yield Finding(FAILURE, "Packages", f"{name} cannot be used: {error}", REPACK)
        for name, version in report["versions"].items():
            if version and (expected := driver["versions"].get(name)) and version != expected:
                text = f"{name} is {version}, and the driver's is {expected}"
                yield Finding(WARNING, "Packages", text, REPACK)

    versions = ", ".join(f"{name} {version}" for name, version in driver["versions"].items())
    found = _by_host([*executors, {**driver, "host": "the driver"}], faults)
    return found or [Finding(OK, "Packages", f"{versions} everywhere")]


def about_scratch(executors: Sequence[Report]) -> list[Finding]:
    def most_free(report: Report) -> int:
        return max(disk.get("free", 0) for disk in report["scratch"].values())

    def faults(report: Report) -> Iterator[Finding]:
        disks = report["scratch"].values()
        for error in {disk["error"] for disk in disks if "error" in disk}:
            text = f"a file cannot be written, locked and mapped: {error}"
            yield Finding(FAILURE, "Scratch", text, _SCRATCH_FIX)
        for limit, status in ((_LEAST_FREE, FAILURE), (_AMPLE_FREE, WARNING)):
            if any("free" in disk for disk in disks) and most_free(report) < limit:
                text = f"no disk has {limit // MIB:,} MiB free"
                yield Finding(status, "Scratch", text, _SCRATCH_FIX)
                break
        if any(disk.get("in_memory") for disk in disks):
            text = "the folder is kept in memory, so shards cannot spill to disk"
            yield Finding(WARNING, "Scratch", text, _SCRATCH_FIX)

    text = f"{min(map(most_free, executors)) / 2**30:,.0f} GiB or more is free"
    return _by_host(executors, faults) or [Finding(OK, "Scratch", text)]


def about_kernels(executors: Sequence[Report]) -> list[Finding]:
    def faults(report: Report) -> Iterator[Finding]:
        if report["kernel_cache"] is None:
            text = "no folder is writable, so every Python worker compiles them again"
            fix = "Set spark.executorEnv.NUMBA_CACHE_DIR to a writable folder."
            yield Finding(WARNING, "Kernels", text, fix)

    folders = {report["kernel_cache"] for report in executors if report["kernel_cache"]}
    kept = [Finding(OK, "Kernels", f"compiled code is kept in {_some(folders)}")] if folders else []
    return _by_host(executors, faults) or kept


def about_memory(resources: Resources) -> Finding:
    if resources.overhead == float("inf"):
        return Finding(OK, "Memory", "this master sets no limit on Python")
    needed = least_overhead(resources.executor_cores) // MIB
    text = (
        f"{resources.overhead // MIB:,.0f} MiB beside the heap for "
        f"{resources.executor_cores} of an executor's cores"
    )
    if resources.overhead >= needed * MIB:
        return Finding(OK, "Memory", text)
    fix = f"Set spark.executor.memoryOverhead={needed}m or more."
    return Finding(WARNING, "Memory", f"only {text}, which suits small data alone", fix)


def about_settings(get: Setting, has_unix_sockets: bool, has_rdds: bool = True) -> list[Finding]:
    faults = _setting_faults(get, has_unix_sockets, has_rdds)
    found = [Finding(status, "Settings", text, fix) for status, text, fix in faults]
    return found or [Finding(OK, "Settings", "none is known to harm a fit")]


def _setting_faults(
    get: Setting, has_unix_sockets: bool, has_rdds: bool
) -> Iterator[tuple[str, str, str]]:
    def value(name: str) -> str:
        return get(name, "").strip().lower()

    if value(ENCRYPTION_SETTING) == "true" and value(PLAIN_SCRATCH_SETTING) != "true":
        text = f"{ENCRYPTION_SETTING} does not cover the scratch files of a distributed fit"
        yield FAILURE, text, f"If the disks may hold plain rows, set {PLAIN_SCRATCH_SETTING}=true."
    if value("spark.python.worker.reuse") == "false":
        text = "spark.python.worker.reuse is false, so every task imports its libraries again"
        yield WARNING, text, "Set it to true."
    if value("spark.locality.wait").rstrip("ms") == "0":
        text = "spark.locality.wait is 0, so tasks often miss the executor with their shards"
        yield WARNING, text, "Leave it at 3s."
    if value("spark.executor.pyspark.memory"):
        text = "spark.executor.pyspark.memory limits address space, which mapped shards use up"
        yield WARNING, text, "Unset it, and add its size to spark.executor.memoryOverhead."
    if value("spark.task.maxFailures") == "1":
        text = "spark.task.maxFailures is 1, so one lost executor can end a fit"
        yield WARNING, text, "Leave it at 4."
    pool = f"spark.executorEnv.{ARROW_POOL}"  # a session with RDDs sets it by itself
    if not has_rdds and value("spark.master") == "yarn" and not value(pool):
        text = "Arrow reserves 1 GiB in each worker, which YARN's virtual-memory check counts"
        yield WARNING, text, f"Start Spark, or its Connect server, with {pool}=system."
    folder = get(SOCKETS_FOLDER, "/tmp")
    if has_unix_sockets and value(SOCKETS_ENABLED) == "true" and _is_shared(folder):
        text = f"{SOCKETS_ENABLED} is true, so other users may reach the workers in {folder}"
        fix = f"Turn it off, or set {SOCKETS_FOLDER} to a folder of mode 700 on every node."
        yield WARNING, text, fix


def _is_shared(folder: str) -> bool:
    """Whether other users can enter the folder, on the driver's machine."""
    return os.path.isdir(folder) and bool(os.stat(folder).st_mode & (stat.S_IXGRP | stat.S_IXOTH))


def about_jobs(seconds: float) -> Finding:
    text = (
        f"one takes {seconds * 1000:,.0f} ms, which adds {seconds * _USUAL_JOBS:,.0f} s to "
        "100 trees of depth 6"
    )
    if seconds < _SLOW_JOB_SECONDS:
        return Finding(OK, "Jobs", text)
    fix = "Use fewer, larger executors and cluster mode, or execution=single for small data."
    return Finding(WARNING, "Jobs", text, fix)
