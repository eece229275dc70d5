"""The regressor and its model. This module's path is part of the saved format."""

from pyspark.sql import DataFrame

from sparkboost.core.ensemble import Ensemble
from sparkboost.core.errors import InputError
from sparkboost.core.labels import LabelRange
from sparkboost.core.objectives import Objective
from sparkboost.core.survey import Survey
from sparkboost.ml.configuring import REGRESSION, Values, make_objective
from sparkboost.ml.estimator import SparkBoostEstimator
from sparkboost.ml.generated_params import RegressorParams, RegressorSettings
from sparkboost.ml.model import SparkBoostModel


class SparkBoostRegressionModel(RegressorParams, SparkBoostModel):
    """Adds `prediction`."""

    @staticmethod
    def _suits(ensemble: Ensemble) -> bool:
        return ensemble.num_outputs == 1

    def _evaluation(self) -> tuple[LabelRange, list[str]]:
        make = REGRESSION.get(self.booster.ensemble.objective, REGRESSION["reg:squarederror"])
        objective = make(self._checked_values())
        return objective.label_range, [objective.default_metric, "rmse", "mae"]


class SparkBoostRegressor(RegressorSettings, SparkBoostEstimator[SparkBoostRegressionModel]):
    """Gradient-boosted trees for a numeric target."""

    _objectives = REGRESSION
    _model_class = SparkBoostRegressionModel

    def _objective(self, values: Values) -> Objective:
        objective = make_objective(values["objective"] or "reg:squarederror", REGRESSION, values)
        if objective.link == "softmax":
            raise InputError("The objective has the link 'softmax'. Use SparkBoostClassifier.")
        return objective

    def _label_range(self, values: Values) -> LabelRange:
        return self._objective(values).label_range

    def _task(self, values: Values, df: DataFrame, survey: Survey) -> tuple[Objective, int]:
        return self._objective(values), 1
