"""Print a summary of a model. One on this machine's disk needs neither Spark nor Java."""

import argparse
import os
from pathlib import Path
from urllib.parse import urlsplit

from sparkboost.cli.inputs.manifest import Manifest, find_manifest
from sparkboost.cli.launching import find_spark
from sparkboost.cli.outputs.saved_inputs import metadata_beside, read_manifest
from sparkboost.core.errors import InputError
from sparkboost.core.model.booster import Booster
from sparkboost.core.model.formats import native
from sparkboost.core.model.formats.files import per_key_error
from sparkboost.files.names import listed
from sparkboost.report.terminal import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        required=True,
        metavar="DIR",
        help="the output of train, or a saved model's folder",
    )
    parser.set_defaults(master=None, conf=[])


def run(args: argparse.Namespace) -> None:
    booster, manifest = load_model(args, "inspect")
    if manifest is not None:
        classes = f" as {listed(manifest.classes, 30)}" if manifest.classes else ""
        labels = listed(manifest.labels, 30) if manifest.labels else repr(manifest.label)
        print(f"Trained to {manifest.task} {labels}{classes}\n")
    print(describe(booster))


def load_model(args: argparse.Namespace, command: str) -> tuple[Booster, Manifest | None]:
    """The trees of `--model`, and how `train` read their input if it made them."""
    is_remote = urlsplit(args.model).scheme and not Path(args.model).exists()
    return _load_through_spark(args, command) if is_remote else _load(Path(args.model))


def _load(path: Path) -> tuple[Booster, Manifest | None]:
    booster, file = Booster.load(path), find_manifest(os.path.abspath(path), os.path.isfile)
    if file is None:
        return booster, None
    parts = [part.read_bytes() for part in sorted(Path(metadata_beside(file)).glob("part-*"))]
    return booster, read_manifest(Path(file).read_bytes(), file, b"".join(parts) if parts else None)


def _load_through_spark(args: argparse.Namespace, command: str) -> tuple[Booster, Manifest | None]:
    find_spark()
    from sparkboost.cli.session import spark_session
    from sparkboost.ml.saving.model_files import model_files

    with spark_session(args, command) as spark:
        files, folder = model_files(spark), args.model.rstrip("/")
        trees = next(filter(files.exists, [f"{folder}/booster", f"{folder}/model/booster"]), None)
        if trees is None and any(map(files.exists, [f"{folder}/models", f"{folder}/model/models"])):
            raise per_key_error(args.model)
        if trees is None:
            raise InputError(
                f"--model {args.model} is not a folder with a model. Give the folder that a model "
                "was saved to, or the output of `sparkboost train`. A file from Booster.save "
                "needs a local path, without a scheme."
            )
        try:
            booster = Booster(native.loads(files.read_parts(trees)))
        except InputError as error:
            raise InputError(f"Cannot load {args.model}. {error}") from None
        file = find_manifest(folder, files.exists)
        if file is None:
            return booster, None
        beside = metadata_beside(file)
        metadata = files.read_parts(beside) if files.exists(beside) else None
        return booster, read_manifest(files.read(file), file, metadata)
