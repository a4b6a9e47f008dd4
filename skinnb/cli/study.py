"""The commands that fit methods to labelled images: evaluate and train."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable
from pathlib import Path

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
from skinnb.cli.fitting import METHOD_NAMES, add_blocks, list_failures, read_blocks
from skinnb.errors import InputError


def add_commands(commands: Commands) -> None:
    evaluate = add_command(commands, "evaluate", run_evaluate, "compare the methods on your images")
    arguments.add_data(evaluate, out="DIR", scheduler=True)
    arguments.add_labels(evaluate)
    arguments.add_label_map(evaluate)
    evaluate.add_argument("--test", type=parse_path, metavar="DATA", help="another clinic's images")
    evaluate.add_argument("--test-labels", type=parse_path, metavar="TABLE", help="their table")
    evaluate.add_argument("--test-label-column", metavar="NAME", help="its column of classes")
    evaluate.add_argument(
        "--shared-ids",
        action=BooleanOptionalAction,
        help="whether a patient id in both DATA and --test means the same patient",
    )
    evaluate.add_argument("--pool", action="store_true", help="ignore the data's own split")
    arguments.add_folds(evaluate)
    evaluate.add_argument(
        "--repeats", type=make_integer_parser(1), help="of the cross-validation, to average (1)"
    )
    evaluate.add_argument(
        "--learning-curve", action="store_true", help="also train on parts of the images"
    )
    evaluate.add_argument("--methods", nargs="+", choices=METHOD_NAMES, help="(all but vgg)")
    evaluate.add_argument("--no-cnn", action="store_true", help="skip the pretrained networks")
    add_blocks(evaluate)
    evaluate.add_argument(
        "--masks",
        choices=arguments.MASK_SOURCES,
        help="in place of each method's own segmenter; reference is the masks that you supply",
    )
    evaluate.add_argument("--epochs", type=make_integer_parser(1), help="for vgg (20)")
    arguments.add_harmonise(evaluate)
    arguments.add_diagnostics(evaluate)

    train = add_command(commands, "train", run_train, "retrain the shipped models")
    add_sources(train)
    train.add_argument(
        "--epochs",
        type=make_integer_parser(0),
        default=60,
        help="of the segmenter (60); 0 keeps the shipped one",
    )
    train.add_argument(
        "--tuning-epochs", type=make_integer_parser(1), help="of the classifier (15)"
    )


def run_evaluate(args: Namespace) -> Errors:
    dataset, test = print_summary(arguments.open_labelled(args)), _open_test_set(args)
    require_report_outputs(
        args, [args.labels, args.test_labels, args.label_map, args.feature_table]
    )
    study = sk.compare(
        dataset,
        test=test,
        label_map=arguments.load_label_map(args),
        extra=_build_stacked_method(args, dataset),
        cnn=not args.no_cnn,
        progress=True,
        **get_options(args, "methods", "masks", "harmonise", "epochs", "scheduler"),
        **get_options(args, "shared_ids", "pool", "folds", "repeats", "seed", "learning_curve"),
        **get_options(args, *arguments.DIAGNOSTIC_OPTIONS),
    )
    publish_report(study, args.out)
    return list_failures(study.failures)


def run_train(args: Namespace) -> Errors:
    from skinnb.models.training import train
    from skinnb.recipe import TuningRecipe

    recipe = TuningRecipe(epochs=args.tuning_epochs or TuningRecipe.epochs)
    train(open_sources(args), args.out, epochs=args.epochs, recipe=recipe, progress=True)
    print(f"Wrote the segmenter and the classifier. Use them with --model {args.out}")
    return []


def add_sources(parser: ArgumentParser) -> None:
    """Add DATA for ISIC-2017, and an option for each further source of the shipped model."""
    arguments.add_data(parser, out="DIR")
    descriptions = {
        "ham10000": "HAM10000",
        "milk10k": "MILK10k, whose close-up photographs train the modality classifier",
        "acral": "melanomas and nevi of hands and feet, with a lesion_id or patient_id for each",
    }
    for name, description in descriptions.items():
        parser.add_argument(f"--{name}", type=parse_path, metavar="DIR", help=f"add {description}")


def open_sources(args: Namespace) -> "sk.Dataset":
    from skinnb.models import sources

    directories = {"isic2017": args.data} | get_options(args, "ham10000", "milk10k", "acral")
    return print_summary(sources.open_sources(directories))


def require_report_outputs(args: Namespace, inputs: Iterable[Path | None]) -> None:
    """Check before the long work that the report can be written, and replaces no input."""
    from skinnb.report.writing import FILES, make_report_outputs

    outputs = {(args.out / name).resolve() for name in FILES}
    for path in (path for path in inputs if path and path.resolve() in outputs):
        raise InputError(f"Writing {path} would replace an input. Choose another --out.")
    make_report_outputs(args.command, args.out)


def publish_report(study: "sk.Study | sk.MaskStudy", directory: Path) -> None:
    """Write a study's report, and print its notes and conclusion."""
    from skinnb.report.writing import summarise_study

    print(*study.notes, sep="\n")
    page = sk.write_report(study, directory)
    print(summarise_study(study))
    print(f"The report is {page}, and its numbers are in results.json.")


def _build_stacked_method(args: Namespace, dataset: "sk.Dataset") -> dict[str, "sk.Method"]:
    """Stack any metadata and feature table with modern if it runs, or else with paper_a."""
    if not (blocks := read_blocks(args, dataset)):
        return {}
    has_modern = not args.no_cnn and "modern" in (args.methods or METHOD_NAMES)
    method = sk.Method(["modern" if has_modern else "paper_a", *blocks])
    return {" + ".join(method.block_names): method}


def _open_test_set(args: Namespace) -> "sk.Dataset | None":
    if not args.test:
        if args.test_labels or args.test_label_column:
            raise InputError("--test-labels and --test-label-column need --test.")
        return None
    try:
        options = {"labels": args.test_labels, "label_column": args.test_label_column}
        test = sk.open_dataset(args.test, **options)
        if args.group_column and test.has_column(args.group_column):
            test = sk.open_dataset(args.test, group_column=args.group_column, **options)
    except InputError as error:
        raise InputError(
            f"{error}\nThis is about --test, whose options are --test-labels and "
            "--test-label-column."
        ) from error
    return print_summary(test)
