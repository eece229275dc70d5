"""Trees in words."""

import numpy as np

from sparkboost.core.data.features import ABOVE_ALL
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.tree import LEAF, Tree

_SECONDS = {"date": 86_400, "timestamp": 1}


def conditions(
    ensemble: Ensemble, tree: Tree, index: int, max_categories: int | None = None
) -> tuple[str, str]:
    """What holds of the values that go left at an inner node, and of those that go right."""
    node = tree.nodes[index]
    feature, schema = int(node["feature"]), ensemble.schema
    if ensemble.tables and feature >= schema.width:
        name = ensemble.tables.name(feature - schema.width, schema, ensemble.output_names)
    else:
        name = schema.name(feature)
    if node["categorical"]:
        words = schema.vocabularies.get(feature, ())
        codes = tree.categories[index]
        shown = [words[code] if code < len(words) else str(code) for code in codes[:max_categories]]
        if len(shown) < len(codes):
            shown.append(f"+{len(codes) - len(shown)}")
        return f"{name} not in {{{', '.join(shown)}}}", f"{name} in {{{', '.join(shown)}}}"
    if node["threshold"] == ABOVE_ALL and not node["default_left"]:
        return f"{name} is present", f"{name} is missing"
    threshold = _threshold(node["threshold"], schema.temporal.get(feature))
    return f"{name} < {threshold}", f"{name} >= {threshold}"


def debug_string(ensemble: Ensemble) -> str:
    """Every tree as nested conditions, laid out as MLlib's `toDebugString` is."""
    lines, names = [], ensemble.output_names
    for number, tree in enumerate(ensemble.trees):
        output = f" ({names[tree.output]})" if ensemble.num_outputs > 1 else ""
        lines.append(f"  Tree {number}{output}:")
        pending = [(0, 4, "")]  # a stack, because a tree may be deeper than Python's recursion
        while pending:
            index, indent, heading = pending.pop()
            if heading:
                lines.append(" " * (indent - 1) + heading)
            node = tree.nodes[index]
            if node["left"] == LEAF:
                lines.append(" " * indent + f"Predict: {float(node['value'])!r}")
                continue
            sides = list(conditions(ensemble, tree, index))
            default = 0 if node["default_left"] else 1
            may_lack = node["feature"] < ensemble.schema.width  # a statistic never does
            if may_lack and not sides[default].endswith(" is missing"):
                sides[default] += " or missing"
            pending.append((int(node["left"]) + 1, indent + 1, f"Else ({sides[1]})"))
            pending.append((int(node["left"]), indent + 1, f"If ({sides[0]})"))
    return "".join(f"{line}\n" for line in lines)


def moments(values: np.ndarray, kind: str) -> np.ndarray:
    """The values of a date or timestamp feature as datetime64, in UTC. NaN becomes NaT."""
    seconds = np.round(np.asarray(values, np.float64) * _SECONDS[kind])
    return seconds.astype("datetime64[s]")


def _threshold(value: np.float32, kind: str | None) -> str:
    if kind is None or abs(float(value)) * _SECONDS[kind] > 1e12:
        return str(value)
    # Rounded up, since a whole day is below 3.5 exactly when it is below 4.
    whole = int(np.ceil(value))
    return str(np.datetime64(whole, "D") if kind == "date" else np.datetime64(whole, "s"))
