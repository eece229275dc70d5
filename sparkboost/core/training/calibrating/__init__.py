"""Fitting a calibration to the validation rows, wherever they lie, once the trees are final."""
