"""A model in other vocabularies: larger ones to train on, and the least that it needs to score.

A fit numbers every category that its rows have. The model that it returns keeps only those of
several observations, and nothing of a column that no tree uses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from sparkboost.core.data.matrix import Features, feature_columns, with_columns
from sparkboost.core.features.categories import Category
from sparkboost.core.features.derived import DerivedFeatures
from sparkboost.core.features.kinds import RARE, Categorical, Feature
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.features.target_statistics import slots_of
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.tree import Tree, used_features


@dataclass(frozen=True, eq=False)
class FitCategories:
    """What one fit has made of the categories (`training.category_encoding`)."""

    derived: DerivedFeatures = field(default_factory=DerivedFeatures)
    kept: dict[int, np.ndarray] = field(default_factory=dict)  # by column, a flag for each code
    sets: dict[int, np.ndarray] = field(default_factory=dict)  # by column, the codes in halves

    def model_of(self, start: Ensemble, trees: Sequence[Tree]) -> Ensemble:
        """`start`, and then trees as that fit has grown them."""
        if not self.kept:
            return replace(start, trees=(*start.trees, *trees))
        return joined(start, [self._unhalved(tree) for tree in trees], self.derived)

    def _unhalved(self, tree: Tree) -> Tree:
        columns = {at: int(tree.nodes["feature"][at]) for at in tree.categories}
        sets = {
            at: self.sets[column][tree.categories[at][::2] // 2 - 1].astype(np.int32)
            for at, column in columns.items()
            if column in self.sets
        }
        return replace(tree, categories=tree.categories | sets)


def joined(start: Ensemble, trees: Sequence[Tree], derived: DerivedFeatures) -> Ensemble:
    """With more trees, which have derived features of their own."""
    places = start.schema.width + len(start.derived) + np.arange(len(derived))
    added = (renumbered(tree, start.schema.width, places) for tree in trees)
    groups = DerivedFeatures(start.derived.groups + derived.groups)
    return replace(start, trees=(*start.trees, *added), derived=groups)


def published(model: Ensemble, kept: dict[int, np.ndarray]) -> Ensemble:
    """With only the categories that are `kept`, or that it needs to predict as it does."""
    unused = (at for at in model.schema.origins if at not in model.used_columns)
    if origins := dict.fromkeys(unused, 0.0):
        model = replace(model, schema=model.schema.with_origins(origins))
    model = _with_used_groups(model) if model.derived else model
    if not (kept := {at: flags for at, flags in kept.items() if at < model.schema.width}):
        return model
    needed = {at: flags & (at in model.used_columns) for at, flags in kept.items()}
    for group in model.derived.groups:
        for position, column in enumerate(group.sources):
            if (values := group.by_category(position)) is not None:
                needed[column] |= values[:-1] != 0
    for tree in model.trees:
        for at, codes in tree.categories.items():
            if (flags := needed.get(int(tree.nodes["feature"][at]))) is not None:
                flags[codes[codes < len(flags)]] = True
                flags |= not tree.nodes["default_left"][at]  # then any other code goes its own way
    features = {at: _with_only(model.schema[at], flags) for at, flags in needed.items()}
    return recoded(model, model.schema.with_features(features))


def _with_only(feature: Feature, flags: np.ndarray) -> Feature:
    if isinstance(feature, Category):
        return replace(feature, categories=tuple(compress(feature.categories, flags.tolist())))
    names = (name if flag else RARE for name, flag in zip(feature.categories, flags, strict=False))
    return replace(feature, categories=tuple(names) if flags.any() else ())


def _with_used_groups(model: Ensemble) -> Ensemble:
    """In the order of their columns. Of equal ones, from two fits on the same rows, one stays."""
    width, groups = model.schema.width, model.derived.groups
    used = set(used_features(model.forest).tolist())
    starts = np.cumsum([0, *(len(group.sources) for group in groups)]).tolist()
    places, chosen = np.zeros(len(model.derived), np.int64), DerivedFeatures()
    firsts: dict[str, int] = {}
    for at in sorted(range(len(groups)), key=lambda at: groups[at].sources[0]):
        own = np.arange(starts[at], starts[at + 1])
        if used.isdisjoint((width + own).tolist()):
            continue
        if (content := repr(groups[at].to_json())) not in firsts:
            firsts[content], chosen = len(chosen), DerivedFeatures((*chosen.groups, groups[at]))
        places[own] = width + firsts[content] + np.arange(len(own))
    return replace(
        model, trees=tuple(renumbered(t, width, places) for t in model.trees), derived=chosen
    )


def renumbered(tree: Tree, width: int, places: np.ndarray) -> Tree:
    """`places` has the new number of each derived feature."""
    nodes = tree.nodes.copy()
    is_derived = nodes["feature"] >= width
    nodes["feature"][is_derived] = places[nodes["feature"][is_derived] - width]
    return replace(tree, nodes=nodes)


def code_origins(old: FeatureSchema, new: FeatureSchema) -> dict[int, np.ndarray]:
    """By column where they differ: the old code of each new one, or -1."""
    origins, before = {}, old.of_kind(Categorical)
    for at, feature in new.of_kind(Categorical).items():
        known = before[at]
        if isinstance(known, Category) and isinstance(feature, Category):
            if known.categories != feature.categories:
                origins[at] = known.codes_of(feature.arrow_names)
        elif known.count < feature.count:
            origins[at] = np.append(
                np.arange(known.count), np.full(feature.count - known.count, -1)
            )
    return origins


def in_codes_of(smaller: FeatureSchema, features: Features, larger: FeatureSchema) -> Features:
    """Rows that were read with the larger vocabularies."""
    for at, origins in code_origins(smaller, larger).items():
        unseen, columns = smaller.of_kind(Categorical)[at].unseen_code, np.array([at])
        table = np.append(np.where(origins < 0, unseen, origins), [np.nan, unseen])
        codes = table[slots_of(feature_columns(features, columns)[0], len(origins))]
        features = with_columns(features, columns, codes[:, None], smaller.absent)
    return features


def recoded(model: Ensemble, schema: FeatureSchema) -> Ensemble:
    """The same predictions, if `schema` lacks only categories that the model treats as unseen."""
    origins, old = code_origins(model.schema, schema), model.schema.of_kind(Category)
    targets = {at: np.full(old[at].count, -1) for at in origins.keys() & old.keys()}
    for at, codes in targets.items():
        codes[origins[at][origins[at] >= 0]] = np.flatnonzero(origins[at] >= 0)

    def recoded_set(node: np.void, codes: np.ndarray) -> np.ndarray:
        if (column := int(node["feature"])) not in targets:
            return codes
        codes = targets[column][codes[codes < old[column].count]]
        if not (node["default_left"] or old[column].by_target):  # unseen values went right
            codes = np.append(codes, np.flatnonzero(origins[column] < 0))
        return np.sort(codes[codes >= 0]).astype(np.int32)

    trees = tuple(
        replace(t, categories={at: recoded_set(t.nodes[at], c) for at, c in t.categories.items()})
        for t in model.trees
    )
    derived = DerivedFeatures(tuple(group.recoded(origins) for group in model.derived.groups))
    return replace(model, schema=schema, trees=trees, derived=derived)
