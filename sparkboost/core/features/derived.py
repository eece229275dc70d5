"""Features that a model computes from the user's. Trees see them after the user's last."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sparkboost.core.data.matrix import (
    Features,
    dense_features,
    with_columns,
)
from sparkboost.core.document import Field
from sparkboost.core.features.operations import Operations, Value
from sparkboost.core.features.schema import FeatureSchema


class Derived(ABC):
    """One or more derived features of one kind. `position` counts among them."""

    kind: ClassVar[str]  # its name in a saved model
    can_be_missing: ClassVar[bool] = True

    @property
    @abstractmethod
    def sources(self) -> Sequence[int]:
        """The user's column behind each, as which sampling and constraints count it."""

    def shares(self, position: int) -> dict[int, float]:
        """All the columns behind one, each with its share of the importance."""
        return {self.sources[position]: 1.0}

    @property
    def entries(self) -> int:
        """Of the table that an export holds for each."""
        return 0

    @abstractmethod
    def name(self, position: int, schema: FeatureSchema, outputs: Sequence[str]) -> str: ...

    @abstractmethod
    def compute(self, features: Features) -> np.ndarray:
        """[rows, len(sources)], with NaN for missing."""

    @abstractmethod
    def export(
        self, position: int, operations: Operations, value_of: Callable[[int], Value]
    ) -> Value:
        """`value_of` gives a column's value as a float32."""

    def by_category(self, position: int) -> np.ndarray | None:
        """Its value for each code of its source and then for missing, if it is such a table."""
        return None

    def recoded(self, origins: dict[int, np.ndarray]) -> "Derived":
        """For other vocabularies. `origins` has each new code's old one by column, or -1."""
        return self

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_json(cls, stored: Field, schema: FeatureSchema, outputs: int) -> "Derived": ...


@dataclass(frozen=True)
class DerivedFeatures:
    """All of one model."""

    groups: tuple[Derived, ...] = ()

    def __len__(self) -> int:
        return sum(len(group.sources) for group in self.groups)

    def __getitem__(self, position: int) -> tuple[Derived, int]:
        """The group of one of them, and its position there."""
        for group in self.groups:
            if position < len(group.sources):
                return group, position
            position -= len(group.sources)
        raise IndexError

    @property
    def sources(self) -> np.ndarray:
        return np.array([at for group in self.groups for at in group.sources], np.int32)

    @property
    def crosses(self) -> list[int]:
        """The positions of those that are no table by one column's categories."""
        places = (range(len(group.sources)) for group in self.groups)
        pairs = ((group, at) for group, own in zip(self.groups, places, strict=True) for at in own)
        return [at for at, (group, own) in enumerate(pairs) if group.by_category(own) is None]

    def append_to(self, features: Features, absent: float) -> Features:
        return appended(features, [group.compute(features) for group in self.groups], absent)

    def to_json(self) -> list[dict[str, Any]]:
        return [{"kind": group.kind, **group.to_json()} for group in self.groups]

    @staticmethod
    def from_json(
        stored: Field, known: Sequence[type[Derived]], schema: FeatureSchema, outputs: int
    ) -> "DerivedFeatures":
        by_name = {kind.kind: kind for kind in known}
        kinds = ((by_name[group["kind"].one_of(by_name)], group) for group in stored.elements())
        derived = DerivedFeatures(tuple(k.from_json(group, schema, outputs) for k, group in kinds))
        if any(max(group.shares(0)) >= schema.width for group in derived.groups):
            stored.reject("a list of features that come from the model's")
        return derived


def appended(features: Features, derived: list[np.ndarray], absent: float) -> Features:
    if not derived:
        return features
    values = dense_features(np.hstack(derived)).values
    return with_columns(features, features.width + np.arange(values.shape[1]), values, absent)


def source_columns(features: np.ndarray, width: int, sources: np.ndarray) -> np.ndarray:
    """The user's column behind each feature. Those from `width` on are derived."""
    columns, is_derived = features.copy(), features >= width
    columns[is_derived] = sources[features[is_derived] - width]
    return columns
