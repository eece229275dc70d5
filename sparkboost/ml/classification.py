"""The classifier and its model. This module's path is part of the saved format."""

from typing import Any

import numpy as np
from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.param.shared import HasRawPredictionCol
from pyspark.sql import DataFrame

from sparkboost.core.config import MAX_CLASSES
from sparkboost.core.ensemble import Ensemble
from sparkboost.core.errors import InputError
from sparkboost.core.labels import LabelRange
from sparkboost.core.objectives import Objective
from sparkboost.core.survey import Survey
from sparkboost.ml import columns
from sparkboost.ml.configuring import CLASSIFICATION, PROBABILITY_LINKS, Values, make_objective
from sparkboost.ml.estimator import SparkBoostEstimator
from sparkboost.ml.generated_params import ClassifierParams, ClassifierSettings
from sparkboost.ml.model import SparkBoostModel
from sparkboost.worker.scoring import class_probabilities, predicted_classes


def _class_numbers(classes: int, fix: str = "") -> LabelRange:
    wording = "0 and 1" if classes == 2 else f"whole numbers from 0 to {classes - 1:,}"
    return LabelRange(
        0, classes - 1, True, wording, f"Number the classes from 0, as StringIndexer does.{fix}"
    )


def _check_thresholds(thresholds: list[float] | None, classes: int) -> None:
    if thresholds is not None and len(thresholds) != classes:
        raise InputError(
            f"thresholds is {thresholds}, but there are {classes} classes. Give one for each."
        )


class SparkBoostClassificationModel(ClassifierParams, SparkBoostModel):
    """Adds `prediction`, `probability` and `rawPrediction`."""

    _is_classifier = True

    @staticmethod
    def _suits(ensemble: Ensemble) -> bool:
        return ensemble.link in PROBABILITY_LINKS

    @property
    def numClasses(self) -> int:
        return max(self.booster.ensemble.num_outputs, 2)

    def predictRaw(self, value: Any) -> Vector:
        margins = self._margins(value)[0]
        return DenseVector(np.array([-margins[0], margins[0]]) if len(margins) == 1 else margins)

    def predictProbability(self, value: Any) -> Vector:
        linked = self.booster.ensemble.predictions(self._margins(value))
        return DenseVector(class_probabilities(linked)[0])

    def predict(self, value: Any) -> float:
        _check_thresholds(self.getThresholds(), self.numClasses)
        probabilities = self.predictProbability(value).toArray()[None]
        return float(predicted_classes(probabilities, self.getThresholds())[0])

    def _transform(self, dataset: DataFrame) -> DataFrame:
        _check_thresholds(self.getThresholds(), self.numClasses)
        return super()._transform(dataset)

    def _evaluation(self) -> tuple[LabelRange, list[str]]:
        is_binary = self.booster.ensemble.link == "logit"
        metrics = ["logloss", "error", "auc", "aucpr"] if is_binary else ["mlogloss", "merror"]
        return _class_numbers(self.numClasses), metrics


class SparkBoostClassifier(
    ClassifierSettings, SparkBoostEstimator[SparkBoostClassificationModel], HasRawPredictionCol
):
    """Gradient-boosted trees for two or more classes, numbered from 0."""

    _objectives = CLASSIFICATION
    _model_class = SparkBoostClassificationModel
    _by_class = True

    def _label_range(self, values: Values) -> LabelRange:
        other = " For a numeric target, use SparkBoostRegressor."
        if values["objective"] is None:
            return _class_numbers(MAX_CLASSES, other)
        link = make_objective(values["objective"], CLASSIFICATION, values).link
        if link not in PROBABILITY_LINKS:
            raise InputError(
                f"The objective has the link {link!r}, but a classifier needs probabilities. "
                "Set its link to 'logit' or 'softmax'."
            )
        return _class_numbers(2 if link == "logit" else MAX_CLASSES, other)

    def _task(self, values: Values, df: DataFrame, survey: Survey) -> tuple[Objective, int]:
        # StringIndexer's count holds even when a fold lacks the last class.
        attribute = columns.ml_attribute(columns.find(df, values["labelCol"], "labelCol"))
        declared = min(columns.nominal_count(attribute), MAX_CLASSES)
        known = 0 if self._initial is None else self._initial.num_outputs
        classes = max(int(survey.largest_label) + 1, declared, known, 2)
        choice = values["objective"] or ("binary:logistic" if classes == 2 else "multi:softprob")
        objective = make_objective(choice, CLASSIFICATION, values)
        outputs = 1 if objective.link == "logit" else classes
        _check_thresholds(values["thresholds"], max(outputs, 2))
        return objective, outputs
