"""Our model format: one line of JSON, with the nodes as base64 columns. See docs/format.md."""

import base64
import zlib
from itertools import pairwise
from typing import Any

import numpy as np

from sparkboost.core.data.matrix import starts_of
from sparkboost.core.document import (
    Field,
    checksum,
    compact_json,
    damaged,
    parse,
    verify_checksum,
    with_checksum,
)
from sparkboost.core.errors import InputError
from sparkboost.core.features.crosses import Arithmetic, DatePart, PairTable
from sparkboost.core.features.derived import DerivedFeatures
from sparkboost.core.features.projections import Projection
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.features.target_statistics import TargetStatistics
from sparkboost.core.losses.objectives import Parameters
from sparkboost.core.model.calibration import Calibration
from sparkboost.core.model.ensemble import ROLES, EarlyStop, Ensemble
from sparkboost.core.model.formats.checks import check_ensemble
from sparkboost.core.model.formats.migrations import hashed_features, upgraded
from sparkboost.core.model.profile import Profile
from sparkboost.core.model.tree import NODE, Tree, join_nodes

FORMAT = "sparkboost"
VERSION = 3
DERIVED_KINDS = (TargetStatistics, Arithmetic, DatePart, PairTable, Projection)

_NODE_COLUMNS = {
    "left": "<i4",
    "feature": "<i4",
    "threshold": "<f4",
    "default_left": "u1",
    "categorical": "u1",
    "value": "<f8",
    "gain": "<f8",
    "cover": "<f8",
}
_COLUMNS = {"size": "<i4", **_NODE_COLUMNS, "category_count": "<i4", "category": "<i4"}
# The parameter that lists a level for each output.
LEVELS_BY_LINK = {"sorted": "quantile_alpha", "gaps": "expectile_alpha"}


def dumps(ensemble: Ensemble) -> str:
    return "".join(compact_json(to_document(ensemble), allow_nan=False))


def loads(text: str | bytes) -> Ensemble:
    if text[:5] in ("tree\n", "tree\r", b"tree\n", b"tree\r"):
        raise InputError("This is a LightGBM model. Open it with Booster.load_lightgbm(path).")
    return from_document(parse(text))


def identity(ensemble: Ensemble, derived: dict[str, Any]) -> str:
    """The hash that checkpoints keep. No new field changes it, unless a model uses that field.

    `derived` stands for its derived features, which each format version has written otherwise.
    """
    content = _essentials(ensemble) | {"version": 1, "features": hashed_features(ensemble.schema)}
    return checksum(content | derived)


def to_document(ensemble: Ensemble) -> dict[str, Any]:
    stop, calibration = ensemble.early_stop, ensemble.calibration
    optional = {
        "derived": ensemble.derived.to_json(),
        "targets": ensemble.targets,
        "calibration": calibration and calibration.to_json(),
        "early_stop": stop and stop.to_json(),
        "is_never_negative": ensemble.is_never_negative,
        "profile": ensemble.profile and ensemble.profile.to_json(),
        "roles": ensemble.roles,
    }
    present = {name: value for name, value in optional.items() if value}
    return with_checksum(_essentials(ensemble) | present)


def _essentials(ensemble: Ensemble) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "objective": ensemble.objective,
        "objective_parameters": write_parameters(ensemble.objective_parameters),
        "link": ensemble.link,
        "base_margins": [float(margin) for margin in ensemble.base_margins],
        "needs_offsets": bool(ensemble.needs_offsets),
        "parallel_trees": int(ensemble.parallel_trees),
        "features": ensemble.schema.to_json(),
        "trees": write_trees(ensemble.trees),
    }


def from_document(document: Field) -> Ensemble:
    if _checked_version(document) < VERSION:
        document = upgraded(document)
    base_margins = tuple(margin.number() for margin in document["base_margins"].elements())
    outputs, parallel_trees = len(base_margins), document["parallel_trees"].integer(1)
    schema, link = FeatureSchema.from_json(document["features"]), document["link"].text()
    classes = outputs if link == "softmax" else None
    readers: dict[str, Any] = {
        "derived": lambda stored: DerivedFeatures.from_json(stored, DERIVED_KINDS, schema, outputs),
        "targets": Field.texts,
        "calibration": lambda stored: Calibration.from_json(stored, link, outputs),
        "early_stop": EarlyStop.from_json,
        "is_never_negative": Field.flag,
        "profile": lambda stored: Profile.from_json(stored, schema, classes),
        "roles": lambda stored: {role: stored[role].text() for role in ROLES if role in stored},
    }
    ensemble = Ensemble(
        schema=schema,
        objective=document["objective"].text(),
        link=link,
        base_margins=base_margins,
        trees=read_trees(document["trees"], max(outputs, 1), parallel_trees),
        parallel_trees=parallel_trees,
        objective_parameters=_read_parameters(document["objective_parameters"], link),
        needs_offsets=document["needs_offsets"].flag(),
        **{name: read(document[name]) for name, read in readers.items() if name in document},
    )
    check_ensemble(ensemble)
    return ensemble


def write_parameters(parameters: Parameters) -> dict[str, Any]:
    return {
        name: value if isinstance(value, str | list) else float(value)
        for name, value in parameters.items()
    }


def _read_parameters(stored: Field, link: str) -> Parameters:
    """All are numbers, but for lists of levels and the name of a distribution."""

    def read(name: str, value: Field) -> Any:
        if name == LEVELS_BY_LINK.get(link):
            return [level.number() for level in value.elements()]
        return value.text() if name.endswith("_distribution") else value.number()

    return {name: read(name, value) for name, value in stored.members().items()}


def _checked_version(document: Field) -> int:
    if "learner" in document:
        raise InputError("This is an XGBoost model. Open it with Booster.load_xgboost(path).")
    if "format" not in document or document["format"].value != FORMAT:
        raise InputError("This is not a sparkboost model. Give the path that one was saved to.")
    version = check_version(document["version"], VERSION)
    verify_checksum(document, version, "text")
    return version


def check_version(field: Field, newest: int) -> int:
    version = field.integer(1)
    if version > newest:
        raise InputError(
            f"The model has format version {version}, and this sparkboost reads up to version "
            f"{newest}. Upgrade sparkboost."
        )
    return version


def write_trees(trees: tuple[Tree, ...]) -> dict[str, Any]:
    nodes = join_nodes(trees)
    sets = [codes for tree in trees for _, codes in sorted(tree.categories.items())]
    columns = {
        "size": [len(tree.nodes) for tree in trees],
        **{name: nodes[name] for name in _NODE_COLUMNS},
        "category_count": [len(codes) for codes in sets],
        "category": np.concatenate(sets) if sets else [],
    }
    encoded, crc = {}, 0
    for name, dtype in _COLUMNS.items():
        raw = np.ascontiguousarray(columns[name], dtype).data
        encoded[name], crc = base64.b64encode(raw).decode(), zlib.crc32(raw, crc)
    return {**encoded, "crc32": crc}


def read_trees(trees: Field, outputs: int, parallel_trees: int) -> tuple[Tree, ...]:
    nodes, columns = _read_columns(trees)
    counts = columns["category_count"]
    if len(counts) != nodes["categorical"].sum():
        raise damaged(f"it has {len(counts)} category sets for {nodes['categorical'].sum()} nodes")
    sets = iter(np.split(columns["category"].astype(np.int32), starts_of(counts)[1:-1]))
    return tuple(
        Tree(
            nodes[start:stop],
            index // parallel_trees % outputs,
            {int(node): next(sets) for node in np.flatnonzero(nodes["categorical"][start:stop])},
        )
        for index, (start, stop) in enumerate(pairwise(starts_of(columns["size"])))
    )


def _read_columns(trees: Field) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The nodes, and the other columns. Only one column of the nodes is in memory twice."""
    nodes, others, lengths, crc = np.zeros(0, NODE), {}, {}, 0
    for name, dtype in _COLUMNS.items():
        column = _read_column(trees[name], dtype)
        lengths[name], crc = len(column), zlib.crc32(column.data, crc)
        if name == "left":
            nodes = np.zeros(len(column), NODE)
        if name not in _NODE_COLUMNS:
            others[name] = column
        elif len(column) == len(nodes):
            nodes[name] = column
        del column
    if crc != trees["crc32"].integer(0, 2**32 - 1):
        raise damaged("its trees do not match their checksum")
    for runs, name in (*(("size", name) for name in _NODE_COLUMNS), ("category_count", "category")):
        if (others[runs] < 0).any() or others[runs].sum(dtype=np.int64) != lengths[name]:
            raise damaged(
                f"'trees.{runs}' does not add up to the {lengths[name]} values of 'trees.{name}'"
            )
    return nodes, others


def _read_column(column: Field, dtype: str) -> np.ndarray:
    text = column.text()
    try:
        return np.frombuffer(base64.b64decode(text, validate=True), dtype)
    except ValueError:
        column.reject(f"base64 of {np.dtype(dtype).name} values")
