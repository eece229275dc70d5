"""Starting, ending and awaiting a test's own processes."""

import time
from collections.abc import Callable
from contextlib import suppress

import psutil

# The tests' JVMs are short-lived, so the optimising compiler would cost more than it saves.
# Without it the JVM keeps only 48 MiB of compiled code, which Spark fills in minutes.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:+UseSerialGC"


def kill_tree(root: psutil.Process) -> None:
    """End a process and its descendants with no chance to clean up, as a lost machine would."""
    with suppress(psutil.NoSuchProcess):
        root.suspend()  # so that it starts nothing more
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def live_children(parent: psutil.Process) -> list[psutil.Process]:
    """`spark-class` may exec Java before it reaps its own subshell, which then stays a zombie."""
    found = []
    for child in parent.children():
        with suppress(psutil.NoSuchProcess):
            if child.status() != psutil.STATUS_ZOMBIE:
                found.append(child)
    return found


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120) -> object:
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}."
        time.sleep(0.05)
    return found
