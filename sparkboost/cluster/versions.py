"""Mixes of versions that cannot work. This runs before anything that they would break."""

import logging
import os
from importlib import import_module, metadata
from pathlib import Path

import pyspark
from pyspark.util import VersionUtils

from sparkboost.core.errors import InputError

logger = logging.getLogger("sparkboost")


def check_classic(client: str, engine: str) -> None:
    """The versions of PySpark and of the Spark that it drives."""
    _require((3, 5), "Spark", client, engine)
    major, minor = VersionUtils.majorMinorVersion(engine)
    if VersionUtils.majorMinorVersion(client) != (major, minor):
        raise InputError(
            f"PySpark {client} cannot drive Spark {engine}. Unset SPARK_HOME, start the program "
            f"with that Spark's spark-submit, or run: pip install 'pyspark=={major}.{minor}.*'"
        )


def check_connect(client: str, engine: str) -> None:
    _require((4, 0), "Spark Connect", client, engine, ", or use a classic session")


def _require(least: tuple[int, int], kind: str, client: str, engine: str, other: str = "") -> None:
    if min(map(VersionUtils.majorMinorVersion, (client, engine))) < least:
        raise InputError(
            f"This is PySpark {client} on Spark {engine}, and sparkboost needs {kind} "
            f"{least[0]}.{least[1]} or later. Upgrade{other}."
        )


def check_installation() -> None:
    """pip lets these through, since neither PySpark nor pyarrow tells it what they need."""
    check_classic(pyspark.__version__, pyspark.__version__)
    try:
        import_module("pyarrow")
        needs = import_module("pyspark.sql.pandas.utils")
        needs.require_minimum_pandas_version()
        needs.require_minimum_pyarrow_version()
    except ImportError as error:
        names = ("numpy", "pandas", "pyarrow")
        found = ", ".join(f"{name} {installed_version(name) or '(absent)'}" for name in names)
        raise InputError(
            f"PySpark {pyspark.__version__} cannot work with {found}: {str(error).rstrip('.')}. "
            "Upgrade all three, or keep numpy 1 with: pip install 'pyspark==3.5.*' 'pyarrow<18'"
        ) from None
    _warn_of_other_spark()


def installed_version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None)


def _warn_of_other_spark() -> None:
    """Such a session fails as it starts, before any call of ours. A Connect client still works."""
    home = os.environ.get("SPARK_HOME")
    if not home or pyspark.TaskContext.get():
        return
    for jar in Path(home).glob("jars/spark-core_*-*.jar"):
        try:
            check_classic(pyspark.__version__, jar.stem.split("-", 2)[2])
        except InputError as error:
            logger.warning("No session will start from SPARK_HOME, %s. %s", home, error)
