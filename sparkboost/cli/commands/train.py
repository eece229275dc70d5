"""Fit a model, and write it to a folder with its metrics and a report."""

import argparse
import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

import sparkboost
from sparkboost.cli.inputs.labels import add_label_arguments, refuse_unused_renamings
from sparkboost.cli.inputs.manifest import TASKS, Manifest
from sparkboost.cli.inputs.model_input import ModelInput, append_validation
from sparkboost.cli.inputs.parameters import combine, parse_assignments, parse_config
from sparkboost.cli.inputs.roles import read_training_input
from sparkboost.cli.outputs.folder import (
    add_output_arguments,
    estimator_class,
    load_model,
    output_draft,
)
from sparkboost.cli.outputs.training import train_one, train_per_key
from sparkboost.cli.session import add_spark_arguments, spark_session
from sparkboost.cluster.sessions import session_of
from sparkboost.cluster.storing.locating import locate
from sparkboost.core.errors import InputError
from sparkboost.core.features.times import UTC
from sparkboost.core.model.ensemble import Ensemble
from sparkboost.files.opening import check_reading_flags
from sparkboost.files.options import ReadOptions, add_reading_arguments, comma_list
from sparkboost.files.table import column, find_name, listed, replaced, unused_name
from sparkboost.ml.inputs.categories import ALL_CATEGORIES, Encoding
from sparkboost.ml.inputs.columns import ZONE_NOTE
from sparkboost.ml.inputs.unseen import learn_categories
from sparkboost.ml.params.configuring import with_preset
from sparkboost.ml.params.values import ParamValues
from sparkboost.ml.summary import recording

log = logging.getLogger("sparkboost")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_arguments(parser)
    add_output_arguments(parser)

    columns = parser.add_argument_group("columns")
    add = columns.add_argument
    names: dict[str, Any] = {"type": comma_list, "action": "extend", "metavar": "A,B"}
    choice = columns.add_mutually_exclusive_group()
    choice.add_argument("--label", metavar="COL", help="the column to predict; LIBSVM needs none")
    choice.add_argument("--labels", **names, default=[], help="several targets, or 0/1 labels")
    add("--censor", metavar="COL", help="for survival: 1 if the event was seen, and 0 if not yet")
    add("--task", choices=TASKS, help="default: judged from the objective or the labels")
    choice = columns.add_mutually_exclusive_group()
    choice.add_argument("--features", **names, help="default: every column without another role")
    choice.add_argument("--exclude", **names, default=[], help="columns that are not features")
    add("--categorical", **names, default=[], help="columns whose numbers are codes")
    add("--per", **names, default=[], help="train a model for each value of these columns")
    add("--group", metavar="COL", help="the query id, for ranking")
    add("--time", metavar="COL", help="orders the rows; a feature only if --features names it")
    add("--weight", metavar="COL", help="each row's weight")
    add("--base-margin", metavar="COL", help="each row's offset, on the margin scale")
    add("--exposure", metavar="COL", help="or its exposure, for an objective such as count:poisson")
    add_label_arguments(parser)

    validation = parser.add_argument_group("validation")
    add = validation.add_mutually_exclusive_group().add_argument
    add("--validation", metavar="PATH", help="rows to measure on, laid out like the input")
    add("--validation-fraction", type=_fraction, metavar="F", help="a share of the input instead")
    validation.add_argument("--validation-group-sizes", metavar="FILE", help="as --group-sizes")

    add = parser.add_argument_group("parameters").add_argument
    add("--config", metavar="FILE", help="a JSON object of estimator parameters")
    add("--set", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="maxDepth=8")
    add("--initial-model", metavar="DIR", help="add trees to this model, with its columns")
    add_spark_arguments(parser)


def run(args: argparse.Namespace) -> None:
    assignments = parse_assignments(args.set)
    _check_group_sizes(args)
    with spark_session(args, "train") as spark, ExitStack() as cleanup, recording():
        parameters = _with_fraction(combine(_read_config(spark, args.config), assignments), args)
        train: Callable[..., str] = train_one
        if args.per:
            memory = parameters.pop("maxKeyMemoryInMB", None)
            train = partial(train_per_key, sparkboost.SparkBoostPerKey(maxKeyMemoryInMB=memory))
        _check_early(parameters, args.task)
        if args.per and not session_of(spark).can_name_files:
            raise InputError(
                "--per cannot work over Spark Connect, where --output is on this machine and the "
                "models stay on the executors. Use SparkBoostPerKey from Python, or spark-submit."
            )
        needed = [args.config, args.group_sizes, args.validation_group_sizes]
        with output_draft(
            spark, args, "folder", [*needed, parameters.get("checkpointPath")]
        ) as draft:
            check_reading_flags(
                spark, ReadOptions.from_arguments(args), args.input, args.validation
            )
            frame, manifest, initial = _read(spark, args, parameters, cleanup)
            frame = _in_utc(frame, manifest)
            parameters = _with_threshold_of(initial, parameters)
            estimator = estimator_class(manifest.task)(**parameters, **_column_params(manifest))
            _name_outputs(estimator.setInitialModel(initial), frame)
            frame = _with_validation(spark, frame, manifest, estimator, args, cleanup)
            refuse_unused_renamings(args)
            summary = train(draft, estimator, frame, manifest, parameters)
        print(summary)
        extra = "keys" if manifest.per else "report.html"
        log.info("Wrote model, metrics.json and %s to %s", extra, args.output)


def _fraction(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1, such as 0.2")


def _with_fraction(parameters: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    """Either flag wins over a config's validationFraction."""
    if args.validation is None and args.validation_fraction is None:
        return parameters
    others = {name: value for name, value in parameters.items() if name != "validationFraction"}
    return others if args.validation else others | {"validationFraction": args.validation_fraction}


def _check_group_sizes(args: argparse.Namespace) -> None:
    if args.validation is not None:
        if bool(args.group_sizes) != bool(args.validation_group_sizes):
            raise InputError("Give both --group-sizes and --validation-group-sizes, or neither.")
    elif args.validation_group_sizes is not None:
        raise InputError(
            f"--validation-group-sizes {args.validation_group_sizes} describes the rows of "
            "--validation, which is not given. Pass --validation PATH, or leave it out."
        )


def _read_config(spark: SparkSession, path: str | None) -> dict[str, Any]:
    if path is None:
        return {}
    # The driver's local disk comes first: that is where spark-submit's --files puts a file.
    if Path(path).exists() and not Path(path).is_dir():
        try:
            return parse_config(Path(path).read_bytes(), path)
        except OSError as error:
            raise InputError(f"Cannot read --config {path}: {error.strerror}.") from None
    if not path or Path(path).is_dir() or not locate(spark, path).exists():
        raise InputError(f"--config {path} is not a file. Check the path.")
    return parse_config(locate(spark, path).read(), path)


def _check_early(parameters: dict[str, Any], task: str | None) -> None:
    """Reading can take minutes, so first refuse what no estimator would take."""
    errors = []
    for candidate in [task] if task else TASKS:
        try:
            estimator_class(candidate)(**parameters)._values()
        except InputError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def _read(
    spark: SparkSession, args: argparse.Namespace, parameters: dict[str, Any], cleanup: ExitStack
) -> tuple[DataFrame, Manifest, Any]:
    """The labelled rows, how they were read, and the model to continue from if there is one."""
    if args.initial_model is None:
        return *read_training_input(spark, args, parameters, cleanup), None
    initial, manifest = load_model(spark, args.initial_model)
    if args.per or manifest.per:
        raise InputError("--initial-model cannot go with a model for each key. Train anew.")
    check_columns_are_kept(args, manifest)
    encoding = ReadOptions.from_arguments(args).encoding
    manifest = replace(manifest, encoding=encoding or manifest.encoding)
    source = ModelInput.of(spark, args, initial, manifest, cleanup)
    return source.read_labelled(args, manifest.time), manifest, initial


def check_columns_are_kept(args: argparse.Namespace, manifest: Manifest) -> None:
    """With --initial-model, a flag may only repeat what that model was trained with."""
    roles = ("label", "task", "group", "weight", "base_margin", "exposure", "censor", "time")
    kept = {name: [getattr(manifest, name)] if getattr(manifest, name) else [] for name in roles}
    kept |= {"features": list(manifest.features), "exclude": [], "categorical": []}
    kept["labels"] = manifest.labels or []
    for name, trained in kept.items():
        value = getattr(args, name)
        given = [value] if isinstance(value, str) else value
        if given and {find_name(item, trained) for item in given} != set(trained):
            flag = "--" + name.replace("_", "-")
            raise InputError(
                f"{flag} is {listed(given)}, but --initial-model fixes the task and the columns"
                f"{f', and has {listed(trained)}' if trained else ''}. Leave out {flag}."
            )


def _in_utc(frame: DataFrame, manifest: Manifest) -> DataFrame:
    """That is how the commands read a time without an offset, whatever the session's zone."""
    names = [name for name, kind in manifest.features.items() if kind in ("timestamp", "struct")]
    return replaced(frame, {name: column(name) for name in names}, {ZONE_NOTE: UTC})


def _with_threshold_of(initial: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    is_kept = initial and initial.hasParam("threshold") and initial.isSet("threshold")
    if not is_kept or "thresholds" in parameters:
        return parameters
    return {"threshold": initial.getThreshold()} | parameters


def _column_params(manifest: Manifest) -> dict[str, Any]:
    names = list(manifest.features)
    is_vector = manifest.features[names[0]] == "vector" and len(names) == 1
    params = {
        "featuresCol": names[0] if is_vector else None,
        "featuresCols": None if is_vector else names,
        "labelCol": None if manifest.labels else manifest.label,
        "labelCols": manifest.labels,
        "censorCol": manifest.censor,
        "timeCol": manifest.time,
        "weightCol": manifest.weight,
        "groupCol": manifest.group,
        "baseMarginCol": manifest.base_margin,
        "exposureCol": manifest.exposure,
    }
    return {name: value for name, value in params.items() if value is not None}


def _name_outputs(estimator: Any, frame: DataFrame) -> None:
    """A feature may be called `probability`, which the estimator would refuse to overwrite."""
    outputs, initial = ["predictionCol", "probabilityCol", "rawPredictionCol"], estimator._initial
    if isinstance(estimator._values().quantileAlpha, list) or (initial and initial.quantiles):
        outputs.append("quantilesCol")
    for name in filter(estimator.hasParam, outputs):
        estimator.setParams(**{name: unused_name(estimator.getOrDefault(name), frame)})


def _with_validation(
    spark: SparkSession,
    frame: DataFrame,
    manifest: Manifest,
    estimator: Any,
    args: argparse.Namespace,
    cleanup: ExitStack,
) -> DataFrame:
    """All rows for the fit."""
    if args.validation is not None:
        estimator.setValidationIndicatorCol(indicator := unused_name("validation", frame))
        options = replace(ReadOptions.from_arguments(args), group_sizes=args.validation_group_sizes)
        first = frame.select(column(next(iter(manifest.features)))).take(1)[0][0]
        width = len(first) if hasattr(first, "toArray") or type(first) is list else 0
        encoding = ALL_CATEGORIES if manifest.per else Encoding.of(estimator._values())
        known = learn_categories(frame, manifest.text_features, encoding)
        source = ModelInput(spark, args.validation, options, manifest, width, known, cleanup)
        return append_validation(
            frame, source.read_labelled(args, manifest.time), manifest, indicator
        )
    params = with_preset(estimator._values(), estimator._initial is not None)
    if params.validationFraction:  # perhaps a preset's, for its calibration
        estimator.setValidationFraction(params.validationFraction)
    elif needing := _needing_validation(params, estimator._initial):
        raise InputError(
            f"{needing} needs rows to measure on. Pass --validation-fraction 0.2, "
            "or --validation PATH."
        )
    return frame


def _needing_validation(params: ParamValues, initial: Ensemble | None) -> str | None:
    if initial and initial.calibration:
        return "The calibration of --initial-model"
    if params.earlyStoppingRounds and params.preset == "xgboost":  # the others hold rows out
        return "earlyStoppingRounds"
    return "calibration" if params.calibration else None
