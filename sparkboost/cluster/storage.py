"""Small files on any Hadoop file system."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession


class Storage:
    def __init__(self, spark: SparkSession) -> None:
        self._jvm: Any = spark.sparkContext._jvm
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()

    def _open(self, path: str) -> tuple[Any, Any]:
        located = self._jvm.org.apache.hadoop.fs.Path(str(path))
        return located.getFileSystem(self._conf), located

    def exists(self, path: str) -> bool:
        system, located = self._open(path)
        return system.exists(located)

    def list_names(self, path: str) -> list[str]:
        system, located = self._open(path)
        if not system.exists(located):
            return []
        return sorted(status.getPath().getName() for status in system.listStatus(located))

    def read_bytes(self, path: str) -> bytes:
        system, located = self._open(path)
        stream = system.open(located)
        try:
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))
        finally:
            stream.close()

    def write_bytes(self, path: str, data: bytes) -> None:
        system, located = self._open(path)
        stream = system.create(located, True)
        try:
            stream.write(data)
        finally:
            stream.close()

    def delete(self, path: str) -> None:
        system, located = self._open(path)
        system.delete(located, True)

    @contextmanager
    def replacing(self, path: str) -> Iterator[str]:
        """A place to write, which takes the place of `path` only if the writing succeeds."""
        system, target = self._open(path)
        target = system.makeQualified(target)
        stem = f"{target.getParent().toString()}/.{target.getName()}.{uuid.uuid4().hex[:8]}"
        new, old = f"{stem}.new", f"{stem}.old"
        try:
            yield new
            if not system.exists(target):
                self._rename(new, target.toString())
                return
            self._rename(target.toString(), old)
            try:
                self._rename(new, target.toString())
            except BaseException:
                self._rename(old, target.toString())
                raise
            self.delete(old)
        finally:
            self.delete(new)

    def _rename(self, source: str, target: str) -> None:
        system, located = self._open(source)
        if not system.rename(located, self._open(target)[1]):
            raise OSError(f"Could not rename {source} to {target}.")
