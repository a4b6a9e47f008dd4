"""Arguments and helpers that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import skinnb as sk
from skinnb._runtime.paths import expand_path

type Commands = _SubParsersAction[ArgumentParser]
type Errors = Sequence[str]

MASK_SOURCES = ("kmeans", "otsu", "learned", "reference")
COLUMN_OPTIONS = ("id_column", "label_column", "group_column", "split_column")
DIAGNOSTIC_OPTIONS = ("positive", "by", "sensitivity", "prevalence")
FEATURE_OPTIONS = {
    "region": (str, "lesion (default), box, image or surroundings"),
    "detail": (int, "first reduce the longer side to this many pixels (768)"),
    "frame": (int, "pixels to ignore along the image's edges (4)"),
    "wavelet": (str, "a PyWavelets name (db4)"),
    "levels": (int, "1 to 4 (3)"),
    "channels": (str, "for wavelets: grey (default) or rgb"),
    "scan": (str, "rows (default) or columns"),
    "gate": (str, "gaussian (default), excess_3 or none"),
    "points": (int, "DRLBP's P (8)"),
    "radius": (float, "DRLBP's R (1)"),
    "sampling": (str, "nearest (default) or bilinear"),
}


def add_command(
    commands: Commands, name: str, run: Callable[[Namespace], Errors], summary: str
) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run, command=parser.prog.removeprefix("skinnb "))
    return parser


def add_data(parser: ArgumentParser, *, out: str = "", scheduler: bool = False) -> None:
    """Add the DATA argument, ``--out`` with the metavar ``out``, and ``--scheduler``."""
    parser.add_argument("data", type=parse_path, metavar="DATA", help="a directory, or one image")
    if out:
        parser.add_argument("--out", type=parse_path, metavar=out, required=True)
    if scheduler:
        parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", type=parse_path, metavar="DIR", help="from `fit` or `train`")


def add_labels(parser: ArgumentParser) -> None:
    parser.add_argument("--labels", type=parse_path, metavar="TABLE", help="a CSV or Excel table")
    parser.add_argument("--id-column", metavar="NAME", help="its column of image ids")
    parser.add_argument("--label-column", metavar="NAME", help="its column of classes")
    parser.add_argument("--group-column", metavar="NAME", help="its column of patients or lesions")
    parser.add_argument("--split-column", metavar="NAME", help="its column of splits")


def add_label_map(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--label-map",
        type=parse_path,
        metavar="FILE",
        help="a table with the columns from and to, which renames and merges classes; "
        "an empty to excludes the class",
    )


def add_folds(parser: ArgumentParser) -> None:
    parser.add_argument("--folds", type=make_integer_parser(2), default=10, help="to split in (10)")
    parser.add_argument("--seed", type=make_integer_parser(0), default=0, help="of the split (0)")


def add_diagnostics(parser: ArgumentParser) -> None:
    parser.add_argument("--positive", metavar="CLASS", help="the positive class (melanoma)")
    parser.add_argument("--by", action="append", metavar="COLUMN", help="a column of subgroups")
    parser.add_argument("--sensitivity", type=float, help="that the threshold should reach (0.95)")
    parser.add_argument("--prevalence", type=float, help="at which to give the precision (0.01)")


def add_harmonise(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-harmonise",
        dest="harmonise",
        action="store_false",
        help="keep the images' differences in size and JPEG quality",
    )


def add_feature_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("options for paper A's features")
    for name, (value_type, description) in FEATURE_OPTIONS.items():
        group.add_argument(f"--{name}", type=value_type, help=description)


def parse_path(text: str) -> Path:
    """Return an absolute path, which means the same to a cluster's workers."""
    return expand_path(text).absolute()


def make_integer_parser(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:  # argparse shows this name in its errors
        if not minimum <= int(text) < 2**31:
            raise ArgumentTypeError(f"must be from {minimum} to {2**31 - 1}")
        return int(text)

    return integer


def get_options(args: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the options ``names`` that the user gave."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def open_labelled(args: Namespace, *, require_labels: bool = True) -> "sk.Dataset":
    """Open DATA with the options of :func:`add_labels`."""
    options = get_options(args, "labels", *COLUMN_OPTIONS)
    return sk.open_dataset(args.data, require_labels=require_labels, **options)


def load_label_map(args: Namespace) -> dict[str, str | None]:
    """Return the mapping in the file of :func:`add_label_map`, which is empty without one."""
    from skinnb.data.label_maps import read_label_map

    return read_label_map(args.label_map) if args.label_map else {}


def open_mapped(args: Namespace) -> "sk.Dataset":
    """Open DATA with the options of :func:`add_labels` and :func:`add_label_map`.

    The file may also list classes of another data set, as it does for ``evaluate --test``.
    """
    return open_labelled(args).map_labels(load_label_map(args), strict=False)


def print_summary(dataset: "sk.Dataset") -> "sk.Dataset":
    """Print how ``dataset`` was interpreted, and return it."""
    print(dataset.summary(), flush=True)
    return dataset
