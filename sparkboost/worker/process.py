"""Care of the Python worker process itself."""

import gc

_MANY_OBJECTS = 10_000


def settle() -> None:
    """Exempt the loaded libraries from garbage collection.

    Spark collects after every task, which takes 40 ms with numba loaded: more than a whole job
    otherwise costs.
    """
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.collect()
        gc.freeze()
