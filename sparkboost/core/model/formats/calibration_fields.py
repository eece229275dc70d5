"""A `Calibration` as JSON, in our own format."""

from typing import Any

import numpy as np

from sparkboost.core.model.calibration import Calibration, Conformal, Isotonic, Sigmoid
from sparkboost.core.model.formats.document import Field

KEY = "calibration"


def write_calibration(calibration: Calibration | None) -> dict[str, Any]:
    """The fields to add to a model's document: none for most models."""
    if calibration is None:
        return {}
    fields: dict[str, Any]
    if isinstance(calibration, Isotonic):
        fields = {"curves": [curve.tolist() for curve in calibration.curves]}
    else:
        fields = {name: np.asarray(own).tolist() for name, own in vars(calibration).items()}
    return {KEY: {"method": calibration.method, **fields}}


def read_calibration(document: Field, link: str, outputs: int) -> Calibration | None:
    if KEY not in document:
        return None
    stored = document[KEY]
    method, of_classes = stored["method"].text(), link in ("logit", "softmax")
    if method == Conformal.method and link in ("identity", "sorted"):
        first_upper = stored["first_upper"].integer(0, outputs - 1)
        return Conformal(_finite(stored["shifts"], outputs), first_upper)
    if method == Sigmoid.method and of_classes:
        return Sigmoid(_finite(stored["slopes"], outputs), _finite(stored["intercepts"], outputs))
    if method == Isotonic.method and of_classes:
        if len(curves := stored["curves"].elements()) != outputs:
            stored["curves"].reject(f"a list of {outputs} curves")
        return Isotonic(tuple(map(_curve, curves)))
    stored["method"].reject(f"a calibration that suits the link {link!r}")


def _finite(field: Field, length: int | None = None) -> np.ndarray:
    values = field.array(np.float64, length)
    if not np.isfinite(values).all():
        field.reject("a list of finite numbers")
    return values


def _curve(field: Field) -> np.ndarray:
    if len(lists := field.elements()) == 2 and len(scores := _finite(lists[0])):
        shares = _finite(lists[1], len(scores))
        rises = (np.diff(scores) > 0).all() and (np.diff(shares) >= 0).all()
        if rises and shares[0] > 0 and shares[-1] < 1:
            return np.array([scores, shares])
    field.reject("ascending log-odds, and as many rising probabilities between 0 and 1")
