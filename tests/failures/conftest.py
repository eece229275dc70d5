from functools import cache
from pathlib import Path

import pytest

from tests.failures.workload import estimator, fingerprint, rows


@pytest.fixture(scope="session")
def undisturbed(spark):
    """The fingerprint of a variant's model when nothing goes wrong."""

    @cache
    def fit(variant="hist", **changes):
        model = estimator(variant, execution="single", **changes).fit(rows(spark))
        return fingerprint(model)

    return fit


@pytest.fixture
def scratch(spark):
    """The local directory of the shared session."""
    return Path(spark.sparkContext.getConf().get("spark.local.dir"))
