"""The ranker and its model. This module's path is part of the saved format."""

from pyspark.sql import DataFrame

from sparkboost.core.ensemble import Ensemble
from sparkboost.core.errors import InputError
from sparkboost.core.labels import LabelRange
from sparkboost.core.objectives import Objective
from sparkboost.core.ranking import PairwiseRanking
from sparkboost.core.survey import Survey
from sparkboost.ml.configuring import RANKING, Values, make_objective
from sparkboost.ml.estimator import SparkBoostEstimator
from sparkboost.ml.generated_params import RankerParams, RankerSettings
from sparkboost.ml.model import SparkBoostModel


class SparkBoostRankingModel(RankerParams, SparkBoostModel):
    """Adds `prediction`, a score by which a query's rows are sorted, the highest first."""

    @staticmethod
    def _suits(ensemble: Ensemble) -> bool:
        return ensemble.link == "identity"

    def _evaluation(self) -> tuple[LabelRange, list[str]]:
        return PairwiseRanking.label_range, ["ndcg@10", "map@10"]


class SparkBoostRanker(RankerSettings, SparkBoostEstimator[SparkBoostRankingModel]):
    """LambdaMART. The rows of a query share a value of `groupCol`, and may lie anywhere."""

    _objectives = RANKING
    _model_class = SparkBoostRankingModel

    def _objective(self, values: Values) -> Objective:
        if isinstance(values["objective"], dict):
            raise InputError(
                "A ranker cannot take your own objective, which sees single rows and not queries. "
                f"Use one of {', '.join(RANKING)}, or SparkBoostRegressor."
            )
        return make_objective(values["objective"] or "rank:ndcg", RANKING, values)

    def _label_range(self, values: Values) -> LabelRange:
        return self._objective(values).label_range

    def _task(self, values: Values, df: DataFrame, survey: Survey) -> tuple[Objective, int]:
        return self._objective(values), 1
