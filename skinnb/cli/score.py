"""The command that evaluates predictions or masks from elsewhere."""

from argparse import Namespace

import skinnb as sk
from skinnb.cli import arguments
from skinnb.cli.arguments import (
    COLUMN_OPTIONS,
    DIAGNOSTIC_OPTIONS,
    Commands,
    Errors,
    add_command,
    get_options,
    parse_path,
    print_summary,
)
from skinnb.cli.study import publish_report, require_report_outputs
from skinnb.errors import InputError, format_option


def add_commands(commands: Commands) -> None:
    score = add_command(commands, "score", run_score, "evaluate anyone's predictions or masks")
    score.add_argument(
        "predictions",
        type=parse_path,
        nargs="+",
        metavar="FILE",
        help="tables, or mask directories",
    )
    score.add_argument("--out", type=parse_path, metavar="DIR", required=True)
    arguments.add_labels(score)
    arguments.add_label_map(score)
    score.add_argument("--images", type=parse_path, metavar="DIR", help="for shortcuts and errors")
    score.add_argument("--reference", type=parse_path, metavar="DIR", help="the true masks")
    score.add_argument("--score-column", metavar="NAME", help="the column of predictions in FILE")
    score.add_argument(
        "--subset", action="store_true", help="exclude unpredicted and in_training images"
    )
    arguments.add_diagnostics(score)


def run_score(args: Namespace) -> Errors:
    require_report_outputs(args, [args.labels, args.label_map, *args.predictions])
    names = ("labels", "images", "subset", "score_column", *COLUMN_OPTIONS, *DIAGNOSTIC_OPTIONS)
    options = get_options(args, *names)
    if args.label_map:
        options["label_map"] = arguments.load_label_map(args)
    study: sk.Study | sk.MaskStudy
    if args.reference:
        if unused := options.keys() - {"subset", "by"}:
            raise InputError(f"{format_option(min(unused))} does not apply to masks. Omit it.")
        study = sk.score_masks(args.predictions, args.reference, progress=True, **options)
    elif any(path.is_dir() for path in args.predictions):
        raise InputError("To score a directory of masks, pass the true masks as --reference.")
    else:
        study = sk.score(args.predictions, progress=True, **options)
        print_summary(study.dataset)
    publish_report(study, args.out)
    return []
