"""Care of the Python worker process, where three things each cost more than the rest of a job."""

import gc
import inspect
import socket
import sys
from contextlib import suppress
from functools import cache, partial
from zipimport import zipimporter

_MANY_OBJECTS = 10_000
_FULL_COLLECTION = 2


def settle() -> None:
    """Make this worker's next tasks cheap."""
    _freeze_libraries()
    _forget_zip_importers()
    _end_tcp_stalls()


def _freeze_libraries() -> None:
    """Spark collects garbage after every task, which takes 40 ms with numba loaded."""
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.collect()
        gc.freeze()


def _forget_zip_importers() -> None:
    """Before each task, Spark 3.5 has each of them read its archive again, in 80 ms.

    Python makes them anew when it next imports.
    """
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            del sys.path_importer_cache[path]


@cache
def _end_tcp_stalls() -> None:
    """Each end of Spark's TCP connection holds back a small write until its last is acknowledged,
    and the other end delays that by 40 ms.

    Linux goes back to delaying whenever the worker has written. The collection after each task
    is the one moment after its last write at which our code can run.
    """
    connection = _connection_to_jvm()
    if connection is not None and connection.family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "linux":
            gc.callbacks.append(partial(_acknowledge_at_once, connection))


def _acknowledge_at_once(connection: socket.socket, phase: str, collection: dict[str, int]) -> None:
    if phase == "stop" and collection["generation"] == _FULL_COLLECTION:
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def _connection_to_jvm() -> socket.socket | None:
    """The argument of `pyspark.daemon.worker`, which is among this task's callers."""
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        if code.co_name == "worker" and code.co_filename.endswith("pyspark/daemon.py"):
            found = frame.f_locals.get("sock")
            return found if isinstance(found, socket.socket) else None
        frame = frame.f_back
    return None
