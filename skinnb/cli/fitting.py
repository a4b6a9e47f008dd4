"""The commands that write a model: fit and calibrate."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import skinnb as sk
from skinnb.cli import arguments
from skinnb.cli.arguments import (
    Commands,
    Errors,
    add_command,
    get_options,
    make_integer_parser,
    parse_path,
    print_summary,
)
from skinnb.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# The registry's names, repeated here so that --help imports no library.
METHOD_NAMES = ("paper_a", "paper_a_logistic", "frozen_cnn", "vgg", "modern")
# The features of the methods whose classifier is also the default of that block in a stack.
_STACKABLE_FEATURES = {"modern": "modern", "paper_a_logistic": "paper_a"}
_MAX_LISTED_FAILURES = 20


def add_commands(commands: Commands) -> None:
    fit = add_command(commands, "fit", run_fit, "fit a method to your classes, and save the model")
    arguments.add_data(fit, out="MODEL", scheduler=True)
    arguments.add_labels(fit)
    arguments.add_label_map(fit)
    fit.add_argument("--method", choices=METHOD_NAMES, default="modern", help="(modern)")
    add_blocks(fit)
    fit.add_argument(
        "--masks",
        choices=arguments.MASK_SOURCES,
        help="in place of the method's own segmenter; with reference, `predict` needs masks too",
    )
    _add_threshold(fit, "melanoma")
    fit.add_argument("--source-column", metavar="NAME", help="for modern: each image's clinic")
    fit.add_argument("--epochs", type=make_integer_parser(1), help="for vgg (20)")
    fit.add_argument(
        "--allow-confounding",
        action="store_true",
        help="go on although the files' size, format or JPEG quality predicts the class",
    )
    arguments.add_harmonise(fit)
    arguments.add_feature_options(fit)

    summary = "refit a model's calibration and decision threshold on your labelled images"
    calibrate = add_command(commands, "calibrate", run_calibrate, summary)
    calibrate.add_argument(
        "model", metavar="MODEL", help="a model's directory, or the word shipped for skinnb's own"
    )
    arguments.add_data(calibrate, out="NEW")
    arguments.add_labels(calibrate)
    arguments.add_label_map(calibrate)
    add_feature_table(calibrate)
    _add_threshold(calibrate, "the model's")


def add_blocks(parser: ArgumentParser) -> None:
    """Add the options that :func:`read_blocks` reads."""
    parser.add_argument(
        "--metadata-column",
        action="append",
        metavar="NAME",
        help="a column such as age, to stack with the image's features; may be repeated",
    )
    add_feature_table(parser)


def add_feature_table(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--feature-table",
        type=parse_path,
        metavar="TABLE",
        help="your own features: a column of image ids, and a column for each feature",
    )


def read_blocks(args: Namespace, dataset: "sk.Dataset") -> list:
    """Return the feature blocks of ``--metadata-column`` and ``--feature-table``."""
    blocks: list = [sk.MetadataFeatures(args.metadata_column)] if args.metadata_column else []
    return [*blocks, read_table(args, dataset.label_columns)] if args.feature_table else blocks


def read_table(args: Namespace, label_columns: Sequence[str] = ()) -> "pd.DataFrame | None":
    """Return the table of ``--feature-table``, if there is one."""
    if not args.feature_table:
        return None
    from skinnb.models.table_features import read_feature_table

    return read_feature_table(args.feature_table, label_columns)


def run_fit(args: Namespace) -> Errors:
    from skinnb.models.model import make_model_outputs

    dataset, method = print_summary(arguments.open_mapped(args)), args.method
    make_model_outputs(args.out)
    if blocks := read_blocks(args, dataset):
        if method not in _STACKABLE_FEATURES:
            raise InputError(
                "--metadata-column and --feature-table need --method "
                f"{' or '.join(_STACKABLE_FEATURES)}, got {method}."
            )
        method = sk.Method([_STACKABLE_FEATURES[method], *blocks])
    feature_options = get_options(args, *arguments.FEATURE_OPTIONS)
    model = sk.fit(
        dataset,
        method,
        options=sk.FeatureOptions(**feature_options) if feature_options else None,
        progress=True,
        **get_options(args, "masks", "positive", "sensitivity", "epochs", "source_column"),
        **get_options(args, "harmonise", "allow_confounding", "scheduler"),
    )
    return _publish_model(model, args.out)


def run_calibrate(args: Namespace) -> Errors:
    from skinnb.models.model import make_model_outputs
    from skinnb.models.model_files import SHIPPED

    model = sk.load_model(SHIPPED if args.model == "shipped" else args.model)
    dataset = print_summary(arguments.open_mapped(args))
    make_model_outputs(args.out)
    options = get_options(args, "positive", "sensitivity")
    model = model.recalibrate(dataset, table=read_table(args), progress=True, **options)
    return _publish_model(model, args.out)


def list_failures(failures: Sequence) -> Errors:
    messages = [failure.message for failure in failures]
    if len(messages) > _MAX_LISTED_FAILURES:
        messages[_MAX_LISTED_FAILURES:] = [f"In all, {len(messages)} images were excluded."]
    return messages


def _add_threshold(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--positive",
        action="append",
        metavar="CLASS",
        help=f"a class on the positive side of the decision ({default}); may be repeated",
    )
    parser.add_argument("--sensitivity", type=float, help="that the threshold should reach (0.95)")


def _publish_model(model: "sk.Model", directory: Path) -> Errors:
    model.save(directory)
    print(f"\n{model.card}\nUse it with `skinnb predict IMAGES --out FILE.csv --model {directory}`")
    return list_failures(model.failures)
