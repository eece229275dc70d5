"""A report on an executor's packages and disks.

This module is pickled by value and needs only the standard library, since the executor may lack
sparkboost.
"""

import fcntl
import hashlib
import mmap
import os
import shlex
import shutil
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

PACKAGES = ("numpy", "scipy", "pandas", "pyarrow", "numba", "xxhash", "sparkboost")


def report() -> dict[str, Any]:
    scratch = {folder: _scratch(folder) for folder in os.environ["SPARK_LOCAL_DIRS"].split(",")}
    host = os.uname().nodename
    return {"host": host, **packages(), "scratch": scratch, "kernel_cache": _kernel_cache()}


def packages() -> dict[str, dict[str, str]]:
    """The version of each, or why it cannot be used."""
    versions, errors = {}, {}
    for name in PACKAGES:
        try:
            module = import_module(name)
            versions[name] = _version(module)
            if name in ("pandas", "pyarrow"):
                checks = import_module("pyspark.sql.pandas.utils")
                getattr(checks, f"require_minimum_{name}_version")()
        except Exception as error:
            errors[name] = str(error) or type(error).__name__
    return {"versions": versions, "errors": errors}


def _version(package: Any) -> str:
    """Ours is a digest, since two builds of one version may differ. It is empty in an archive."""
    if package.__name__ != "sparkboost":
        return getattr(package, "__version__", None) or package.VERSION
    sources = sorted(Path(package.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    return digest.hexdigest()[:8] if sources else ""


def _scratch(folder: str) -> dict[str, Any]:
    """Writes, locks and maps a small file, as a fit does a shard."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(bytes(mmap.PAGESIZE))
            fcntl.flock(file, fcntl.LOCK_EX)
            mmap.mmap(file.fileno(), 0).close()
        return {"free": shutil.disk_usage(folder).free, "in_memory": _is_in_memory(folder)}
    except OSError as error:
        return {"error": error.strerror}


def _is_in_memory(folder: str) -> bool:
    return subprocess.getoutput(f"stat -f -c %T {shlex.quote(folder)}") in ("tmpfs", "ramfs")


def _kernel_cache() -> str | None:
    try:
        folder = import_module("sparkboost.core.compiling").cache_folder()
    except Exception:  # `packages` names the cause
        return ""
    return None if folder is None else str(folder.parent)
