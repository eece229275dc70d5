"""An ensemble as one Spark SQL expression.

It names three things in turn, so that each is computed once for a row: `given`, the base
margins and then the features as doubles; `tested`, what the trees test of those; and `margins`.

The trees are one constant array. Spark takes milliseconds to plan each split of nested CASE
expressions, in every query, and a few hundred such trees fill the driver's memory.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparkboost.core.errors import InputError
from sparkboost.core.features.kinds import NUMBER
from sparkboost.core.features.schema import FeatureSchema
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.formats.raw_splits import (
    Operand,
    SetSplit,
    Split,
    distinct_names,
    export_feature,
    export_operand,
    raw_splits,
)
from sparkboost.core.model.formats.sql_operations import (
    SqlOperations,
    column,
    constant,
    double,
    let,
    text,
)
from sparkboost.core.model.tree import LEAF, tree_depths

# A query's plan holds several copies of the expression. These fit a driver of the default 1 GiB.
MAX_SPLITS = 32_000
MAX_CHARACTERS = 3_000_000
TESTED = "tested"  # the array of the base margins, and then of all that the trees test

# An operand, and whether it is negated, with its place in `TESTED`.
Places = dict[tuple[Operand, bool], int]


def dumps(ensemble: Ensemble, margin: bool, base_margin: str | None, array: str | None) -> str:
    """See `Booster.to_sql`."""
    if base_margin is None and ensemble.needs_offsets and "exposure" not in ensemble.roles:
        raise InputError(
            "The model was trained with baseMarginCol, so its output means nothing without each "
            "row's offset. Name their column with base_margin=..."
        )
    _check_size(int((ensemble.forest.nodes["left"] != LEAF).sum()), MAX_SPLITS, "splits")
    schema, places = ensemble.schema, Places()
    read = _by_name(schema) if array is None else _by_position(schema, array)
    operations, used = SqlOperations(schema, read), ensemble.used_columns.tolist()
    given = _base_margins(ensemble, base_margin)
    positions = {feature: f"given[{len(given) + at}]" for at, feature in enumerate(used)}
    given += [export_feature(operations, schema, feature) for feature in used]
    link = "margins" if margin else ensemble.export_predictions(operations, "margins")
    result = let("margins", margins(ensemble, places), link)
    tested = [f"given[{output}]" for output in range(ensemble.num_outputs)]
    tested += [
        "-" * negated + export_operand(operations, ensemble, operand, positions.__getitem__)
        for operand, negated in places
    ]
    # Spark generates no code for `zip_with`. The features' code would make the method that walks
    # the trees too long for the JVM to compile, and with many features too long to load.
    inputs, results = operations.stack(given), operations.stack(tested)
    row = f"zip_with(array({inputs}), array(0), (given, unused) -> {results})[0]"
    expression = let(TESTED, row, result)
    _check_size(len(expression), MAX_CHARACTERS, "characters as SQL, its categories included")
    return expression + "[0]" * (ensemble.num_outputs == 1)


def _by_name(schema: FeatureSchema) -> Callable[[int], str]:
    if schema.names is not None:
        distinct_names(schema, "SQL")

    def read(feature: int) -> str:
        if not schema.is_nested:
            return column(schema.name(feature))
        given = schema.input_of(feature)
        whole = ".".join(map(column, given.path))
        if not given.size:
            return whole
        entry = _element(given.name, feature - given.start, given.size, "values", whole)
        return f"IF({whole} IS NULL, NULL, {entry})"

    return read


def _by_position(schema: FeatureSchema, array: str) -> Callable[[int], str]:
    for at, feature in schema.features.items():
        if feature.column_kinds != NUMBER.column_kinds:
            raise InputError(
                f"{schema.name(at)!r} is of the kind {feature.kind!r}, which the array {array!r} "
                "cannot hold. Leave out the array, and give a column for each feature."
            )
    return lambda feature: _element(array, feature, schema.width, "features")


def _base_margins(ensemble: Ensemble, name: str | None) -> list[str]:
    outputs = ensemble.num_outputs
    if name is not None:
        message = text(f"Column {name!r} must hold finite offsets. Correct or drop the other rows.")
        offsets = [
            f"double({column(name) if outputs == 1 else _element(name, at, outputs, 'offsets')})"
            for at in range(outputs)
        ]
    elif name := ensemble.roles.get("exposure"):
        message = text(f"Column {name!r} must hold exposures above 0. Drop the other rows.")
        offsets = [f"ln(double({column(name)}))"] * outputs
    else:
        return list(map(double, ensemble.base_margins))
    intercepts = ensemble.starting_margins(np.zeros(outputs))
    return [
        f"IF(abs({offset}) < {double(math.inf)}, {offset} + {double(intercept)}, "
        f"raise_error({message}))"
        for offset, intercept in zip(offsets, intercepts.tolist(), strict=True)
    ]


def _element(array: str, position: int, size: int, what: str, source: str = "") -> str:
    source = source or column(array)
    message = text(f"Column {array!r} must hold an array of {size} {what} in every row.")
    return f"IF(size({source}) = {size}, {source}[{position}], raise_error({message}))"


def _check_size(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(
            f"The model has {size:,} {unit}, and an expression of more than {limit:,} can fill "
            "the memory of Spark's driver. Score it with model.transform or "
            "model.registerFunction, or without Python through save_onnx."
        )


class _Node(NamedTuple):
    """A row passes if its value at `place` is below `bound`, or else if it is among `slots`."""

    place: int
    if_passed: int  # a leaf leads to itself
    if_failed: int
    bound: float | None = 0
    slots: list[int] | None = None
    value: float = 0


def margins(ensemble: Ensemble, places: Places) -> str:
    """An array with the margin of each output. `places` gains what the trees test."""
    nodes: list[_Node] = []
    trees: list[list[dict[str, object]]] = [[] for _ in range(ensemble.num_outputs)]
    depths = tree_depths(ensemble.forest.nodes, ensemble.forest.roots).tolist()
    for tree, splits, depth in zip(ensemble.trees, raw_splits(ensemble), depths, strict=True):
        root = len(nodes)
        trees[tree.output].append({"root": root, "steps": [0] * depth})
        for at, (left, value) in enumerate(tree.nodes[["left", "value"]].tolist()):
            if at in splits:
                nodes.append(_branch(splits[at], root + left, places, ensemble.num_outputs))
            else:
                nodes.append(_Node(0, root + at, root + at, value=value))

    fields: dict[str, str] = {}

    def field(name: str, kind: str, index: str = "node") -> str:
        fields[name] = constant([getattr(node, name) for node in nodes], f"array<{kind}>")
        return f"nodes.{name}[{index}]"

    tested = f"{TESTED}[{field('place', 'int')}]"
    passes = f"{tested} < {field('bound', 'double')}"
    if any(node.bound is None for node in nodes):
        passes = f"coalesce({passes}, array_contains({field('slots', 'array<double>')}, {tested}))"
    step = f"IF({passes}, {field('if_passed', 'int')}, {field('if_failed', 'int')})"
    leaf = field("value", "double", f"aggregate(tree.steps, tree.root, (node, step) -> {step})")
    total = f"aggregate(trees, {TESTED}[k], (total, tree) -> total + {leaf})"
    by_output = constant(trees, "array<array<struct<root:int,steps:array<int>>>>")
    # On rows that lie in the driver, Spark folds no constant. Unnamed, each step would parse them.
    arrays = ",\n".join(f"'{name}', {array}" for name, array in fields.items())
    walk = f"transform({by_output},\n(trees, k) -> {total})"
    return let("nodes", f"named_struct({arrays})", walk)


def _branch(split: Split, left: int, places: Places, first_place: int) -> _Node:
    """Spark puts NaN above every number, so a missing value fails, and all others are below NaN.

    Where missing values go left, the test is therefore turned round, by negating both its sides.
    """
    negated = not isinstance(split, SetSplit) and split.missing_left
    place = places.setdefault((split.operand, negated), first_place + len(places))
    if isinstance(split, SetSplit):
        return _Node(place, left + 1, left, None, split.right_slots)
    bound, inclusive = split.cut
    if negated:
        return _Node(place, left + 1, left, -bound if inclusive else _just_above(-bound))
    return _Node(place, left, left + 1, _just_above(bound) if inclusive else bound)


def _just_above(value: float) -> float:
    return math.nan if value == math.inf else math.nextafter(value, math.inf)
