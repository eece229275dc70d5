"""Print a summary of a model. One on this machine's disk needs neither Spark nor Java."""

import argparse
from pathlib import Path
from urllib.parse import urlsplit

from sparkboost.cli.files.names import listed
from sparkboost.cli.launching import find_spark
from sparkboost.cli.manifest import FILE_NAME, Manifest
from sparkboost.core.booster import Booster
from sparkboost.report.terminal import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", required=True, metavar="DIR", help="the output of train, or a saved model"
    )
    parser.set_defaults(master=None, conf=[])


def run(args: argparse.Namespace) -> None:
    is_remote = urlsplit(args.model).scheme and not Path(args.model).exists()
    booster, manifest = _load_through_spark(args) if is_remote else _load(Path(args.model))
    if manifest is not None:
        classes = f" as {listed(manifest.classes, 30)}" if manifest.classes else ""
        print(f"Trained to {manifest.task} {manifest.label!r}{classes}\n")
    print(describe(booster))


def _load(folder: Path) -> tuple[Booster, Manifest | None]:
    booster, file = Booster.load(folder), folder / FILE_NAME
    return booster, Manifest.loads(file.read_bytes(), str(file)) if file.is_file() else None


def _load_through_spark(args: argparse.Namespace) -> tuple[Booster, Manifest]:
    find_spark()
    from sparkboost.cli.model_folder import load_model
    from sparkboost.cli.session import spark_session

    with spark_session(args, "inspect") as spark:
        model, manifest = load_model(spark, args.model)
    return model.booster, manifest
