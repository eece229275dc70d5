"""What a model's trees do: each feature's importance, and the trees as text."""

import numpy as np

from sparkboost.core.data.matrix import ABOVE_ALL
from sparkboost.core.errors import InputError
from sparkboost.core.features.categories import Category
from sparkboost.core.features.derived import source_columns
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.core.model.tree import LEAF, Tree

KINDS = ("gain", "total_gain", "cover", "total_cover", "weight")


def importance(ensemble: Ensemble, kind: str) -> np.ndarray:
    """float64 [width]. `weight` counts splits; `gain` and `cover` are means over them."""
    used, values = used_importance(ensemble, kind)
    result = np.zeros(ensemble.schema.width)
    result[used] = values
    return result


def used_importance(ensemble: Ensemble, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The features that the trees split on, ascending, and the importance of each."""
    if kind not in KINDS:
        raise InputError(f"There is no importance called {kind!r}. Use one of {', '.join(KINDS)}.")
    splits, width = ensemble.forest.nodes.copy(), ensemble.schema.width
    is_whole = ~np.isin(splits["feature"] - width, ensemble.derived.crosses)
    columns = source_columns(splits["feature"][is_whole], width, ensemble.derived.sources)
    splits["feature"][is_whole] = columns
    totals = split_totals(splits)
    for cross in [feature for feature in totals if feature >= width]:
        whole = np.array(totals.pop(cross))
        for at, share in ensemble.shares(cross).items():
            totals[at] = tuple(np.add(totals.get(at, 0), share * whole))
    for feature, unused in ensemble.early_stop.unused_splits.items() if ensemble.early_stop else ():
        totals[feature] = tuple(np.add(totals.get(feature, 0), unused))
    used = sorted(totals)
    counts, gains, covers = np.array([totals[feature] for feature in used]).reshape(-1, 3).T
    sums = {"weight": counts, "gain": gains, "cover": covers}[kind.removeprefix("total_")]
    return np.array(used, np.int32), sums / counts if kind in ("gain", "cover") else sums


def split_totals(nodes: np.ndarray) -> dict[int, tuple[float, ...]]:
    """For each feature that is split on: the number of its splits, their gain and their cover."""
    inner = nodes["left"] != LEAF
    used, slots = np.unique(nodes["feature"][inner], return_inverse=True)
    weights = (None, nodes["gain"][inner], nodes["cover"][inner])
    counts, gains, covers = (np.bincount(slots, w).astype(np.float64).tolist() for w in weights)
    return dict(zip(used.tolist(), zip(counts, gains, covers, strict=True), strict=True))


def ranked_features(ensemble: Ensemble, kind: str) -> list[tuple[str, float]]:
    """The name and importance of each feature that is used, the most important first."""
    used, values = used_importance(ensemble, kind)
    order = np.argsort(-values, kind="stable")
    return [(ensemble.schema.name(used[at]), float(values[at])) for at in order]


def conditions(
    ensemble: Ensemble, tree: Tree, index: int, max_categories: int | None = None
) -> tuple[str, str]:
    """What holds of the values that go left at an inner node, and of those that go right."""
    node = tree.nodes[index]
    name, feature = ensemble.feature_name(node["feature"]), ensemble.schema[int(node["feature"])]
    if node["categorical"]:
        names = feature.categories if isinstance(feature, Category) else ()
        codes = tree.categories[index]
        shown = [names[code] if code < len(names) else str(code) for code in codes[:max_categories]]
        if len(shown) < len(codes):
            shown.append(f"+{len(codes) - len(shown)}")
        return f"{name} not in {{{', '.join(shown)}}}", f"{name} in {{{', '.join(shown)}}}"
    if node["threshold"] == ABOVE_ALL and not node["default_left"]:
        return f"{name} is present", f"{name} is missing"
    threshold = feature.format_threshold(node["threshold"])
    return f"{name} < {threshold}", f"{name} >= {threshold}"


def debug_string(ensemble: Ensemble) -> str:
    """Every tree as nested conditions, laid out as MLlib's `toDebugString` is."""
    lines, names = [], ensemble.kind.output_names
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
            may_lack = ensemble.can_be_missing(node["feature"])
            if may_lack and not sides[default].endswith(" is missing"):
                sides[default] += " or missing"
            pending.append((int(node["left"]) + 1, indent + 1, f"Else ({sides[1]})"))
            pending.append((int(node["left"]), indent + 1, f"If ({sides[0]})"))
    return "".join(f"{line}\n" for line in lines)
