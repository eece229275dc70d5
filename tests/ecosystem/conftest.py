import pytest

from tests.people import FEATURES, people


@pytest.fixture(scope="session")
def frame(spark):
    return spark.createDataFrame(people())


@pytest.fixture(scope="session")
def model(frame):
    from sparkboost import SparkBoostClassifier

    return SparkBoostClassifier(featuresCols=FEATURES, maxIter=4, contribCol="shap").fit(frame)
