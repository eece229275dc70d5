"""A trained model as plain data."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from sparkboost.core.data.matrix import Features
from sparkboost.core.document import Field
from sparkboost.core.features.derived import DerivedFeatures
from sparkboost.core.features.encoder import Encoder
from sparkboost.core.features.operations import Operations, Value
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.losses.links import LINKS
from sparkboost.core.losses.objectives import Parameters, stored_objective
from sparkboost.core.losses.prediction_kinds import PredictionKind, kind_of
from sparkboost.core.model.calibration import Calibration
from sparkboost.core.model.predictor import Predictor
from sparkboost.core.model.profile import Profile
from sparkboost.core.model.tree import Forest, Tree, pack, used_features

ROLES = ("label", "weight", "group", "censor", "margins", "exposure")


@dataclass(frozen=True)
class EarlyStop:
    """The best round, and what is kept of the trees that an import does not predict with."""

    best_iteration: int | None  # None if a range of rounds was chosen by hand
    # XGBoost's importance counts them too. By feature: the splits, their gain and their cover.
    unused_splits: dict[int, tuple[float, ...]] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        splits = [[feature, list(totals)] for feature, totals in sorted(self.unused_splits.items())]
        return {"best_iteration": self.best_iteration, "unused_splits": splits}

    @staticmethod
    def from_json(stored: Field) -> "EarlyStop":
        splits = {}
        for feature, totals in stored["unused_splits"].indexed():
            splits[feature] = tuple(total.number() for total in totals.elements())
            if len(splits[feature]) != 3 or splits[feature][0] < 1:
                totals.reject("a number of splits, a gain and a cover")
        best = stored["best_iteration"].integer(0) if "best_iteration" in stored else None
        return EarlyStop(best, splits)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The trees, and all that scoring needs beside them (eq. 1). `Booster` is its public face."""

    schema: FeatureSchema
    objective: str  # XGBoost's name, or "custom"
    link: str  # a key of LINKS, so that scoring never needs the objective's code
    base_margins: tuple[float, ...]  # one per output
    # Round after round; within a round output after output, each with its parallel trees.
    trees: tuple[Tree, ...] = ()
    parallel_trees: int = 1
    # The objective's own parameters under XGBoost's names, such as `huber_slope`.
    objective_parameters: Parameters = field(default_factory=dict)
    needs_offsets: bool = False  # trained on per-row offsets, to which the base margins are added
    early_stop: EarlyStop | None = None
    derived: DerivedFeatures = field(default_factory=DerivedFeatures)
    targets: tuple[str, ...] = ()  # the name of each output, if each has labels of its own
    calibration: Calibration | None = None
    is_never_negative: bool = False  # quantiles of such labels, which are held at 0
    profile: Profile | None = None
    roles: dict[str, str] = field(default_factory=dict)  # training's other columns, by `ROLES`

    @cached_property
    def kind(self) -> PredictionKind:
        loss = stored_objective(self.objective, self.link, self.objective_parameters)
        return kind_of(loss, self.num_outputs, self.targets)

    @property
    def num_outputs(self) -> int:
        return len(self.base_margins)

    @property
    def offset_parameter(self) -> str:
        return "exposureCol" if "exposure" in self.roles else "baseMarginCol"

    @property
    def trees_per_round(self) -> int:
        return self.num_outputs * self.parallel_trees

    @property
    def num_rounds(self) -> int:
        return len(self.trees) // self.trees_per_round

    @cached_property
    def forest(self) -> Forest:
        return pack(self.trees)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.forest)

    @cached_property
    def used_columns(self) -> np.ndarray:
        """The user's features that some node splits on, or on one derived from them; ascending."""
        tested = used_features(self.forest)
        is_derived = tested >= self.schema.width
        behind = [at for feature in tested[is_derived].tolist() for at in self.shares(feature)]
        return np.union1d(tested[~is_derived], np.array(behind, tested.dtype))

    def shares(self, feature: int) -> dict[int, float]:
        """The user's columns behind a feature, each with its share of the importance."""
        if feature < self.schema.width:
            return {feature: 1.0}
        group, position = self.derived[feature - self.schema.width]
        return group.shares(position)

    def feature_name(self, feature: int) -> str:
        if feature < self.schema.width:
            return self.schema.name(feature)
        group, position = self.derived[feature - self.schema.width]
        return group.name(position, self.schema, self.kind.output_names)

    def can_be_missing(self, feature: int) -> bool:
        width = self.schema.width
        return feature < width or self.derived[feature - width][0].can_be_missing

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.schema)

    def __getstate__(self) -> dict[str, Any]:
        """The cached layouts are quicker to rebuild than to ship."""
        return {member.name: getattr(self, member.name) for member in fields(self)}

    def expand(self, features: Features) -> Features:
        """The rows with every feature that the trees may test."""
        return self.derived.append_to(features, self.schema.absent)

    def leaves(self, features: Features) -> np.ndarray:
        return self.predictor.leaf_indices(self.expand(features))

    def starting_margins(self, offsets: np.ndarray | None) -> np.ndarray:
        """For a model that was trained without them, offsets replace the base, as in XGBoost."""
        if offsets is None:
            return np.array(self.base_margins)
        return offsets + self.base_margins if self.needs_offsets else offsets

    def margins(self, features: Features, offsets: np.ndarray | None = None) -> np.ndarray:
        """float64 [rows, outputs]."""
        margins = np.empty((len(features), self.num_outputs))
        margins[:] = self.starting_margins(offsets)
        if self.trees:
            self.predictor.add_margins(self.expand(features), margins)
        return margins

    def predictions(self, margins: np.ndarray) -> np.ndarray:
        return LINKS[self.link].to_prediction(self.calibrated(margins))

    def export_predictions(self, operations: Operations, margins: Value) -> Value:
        if self.calibration is None:
            found = LINKS[self.link].export(operations, margins, self.num_outputs)
        else:
            found = self.calibration.export(operations, margins, self.link)
        if not self.is_never_negative:
            return found
        return operations.each(lambda value: operations.apply("max", value, 0), found)

    def calibrated(self, margins: np.ndarray) -> np.ndarray:
        """The margins of which the predictions are the link."""
        if self.calibration is not None:
            margins = self.calibration.adjust(margins, self.link)
        return np.maximum(margins, 0) if self.is_never_negative else margins
