"""The commands that process each image by itself: check, segment, predict and features."""

import math
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import skinnb as sk
from skinnb.cli import arguments
from skinnb.cli.arguments import Commands, Errors, add_command, get_options, print_summary
from skinnb.cli.fitting import add_feature_table, read_table
from skinnb.errors import InputError


def add_commands(commands: Commands) -> None:
    check = add_command(commands, "check", run_check, "list counts, unreadable files, duplicates")
    arguments.add_data(check)
    arguments.add_labels(check)

    segment = add_command(commands, "segment", run_segment, "write a lesion mask for each image")
    arguments.add_data(segment, out="DIR", scheduler=True)
    segment.add_argument(
        "--method",
        choices=["learned", "otsu", "paper"],
        default="learned",
        help="a trained U-Net (default), Otsu's threshold, or paper A's k-means",
    )
    arguments.add_model(segment)

    predict = add_command(
        commands, "predict", run_predict, "write probabilities and decisions as CSV"
    )
    arguments.add_data(predict, out="FILE.csv")
    arguments.add_model(predict)
    predict.add_argument(
        "--metadata",
        type=arguments.parse_path,
        metavar="TABLE",
        help="the model's metadata columns, if DATA has no table with them",
    )
    predict.add_argument("--id-column", metavar="NAME", help="its column of image ids")
    add_feature_table(predict)

    features = add_command(commands, "features", run_features, "write paper A's features as CSV")
    arguments.add_data(features, out="FILE.csv", scheduler=True)
    arguments.add_labels(features)
    features.add_argument(
        "--masks",
        choices=arguments.MASK_SOURCES,
        help="a segmenter (kmeans), or the masks that came with the images",
    )
    arguments.add_harmonise(features)
    arguments.add_feature_options(features)


def run_check(args: Namespace) -> Errors:
    from skinnb.data.check import check

    findings = check(arguments.open_labelled(args), progress=True)
    print(findings.text())
    return [] if findings.ok else ["Some files cannot be read; they are listed above."]


def run_segment(args: Namespace) -> Errors:
    from skinnb.models.mask_files import write_masks
    from skinnb.models.segmenters import get_segmenter

    dataset = print_summary(sk.open_images(args.data))
    segmenter = get_segmenter(args.method, **get_options(args, "model"))
    failures = write_masks(dataset, args.data, args.out, segmenter, args.scheduler)
    print(f"Wrote {len(dataset) - len(failures)} of {len(dataset)} masks to {args.out}")
    return [failure.message for failure in failures]


def run_predict(args: Namespace) -> Errors:
    from skinnb._runtime.outputs import Outputs
    from skinnb.models.image_score import FLAGS, NOTICE, ImageScore
    from skinnb.models.model_files import SHIPPED

    model = sk.load_model(args.model or SHIPPED)
    if any(block.name != "table" for block in model.definition.table_blocks):
        options = {"labels": args.metadata, "id_column": args.id_column, "require_labels": False}
        dataset = sk.open_dataset(args.data, **options)
    elif args.metadata:
        raise InputError("The model would ignore --metadata. Omit it.")
    else:
        dataset = sk.open_images(args.data)
    print_summary(dataset)
    with Outputs(args.command, args.out.parent, [args.out.name]).stage() as staging:
        results = model.predict_dataset(dataset, read_table(args), progress=True)
        rows = (
            _format_row(each.row()) if isinstance(each, ImageScore) else each for each in results
        )
        errors = _write_rows(staging / args.out.name, [*model.classes, *FLAGS], dataset, rows)
    print(f"Wrote {len(dataset) - len(errors)} of {len(dataset)} rows to {args.out}")
    scores = [each for each in results if isinstance(each, ImageScore)]
    if unfamiliar_count := sum(score.unfamiliar for score in scores):
        print(
            f"Images unlike the model's training set: {unfamiliar_count}. These are "
            "not scored: their probabilities are empty, `unfamiliar` is 1, and `reason` says why."
        )
    if training_count := sum(score.in_training for score in scores):
        print(
            f"Images in the model's training set: {training_count}. They are no test "
            "of it. `in_training` is 1 for them, and `skinnb score --subset` excludes them."
        )
    if model.threshold:
        print(model.threshold.describe())
    print(NOTICE)
    return list(errors.values())


def run_features(args: Namespace) -> Errors:
    from skinnb._runtime.outputs import Outputs, write_csv
    from skinnb._runtime.parallel import start_in_background
    from skinnb.data.duplicates import find_groups
    from skinnb.data.failures import map_cases
    from skinnb.models.confounding import choose_harmonisation, warn_of_confounders
    from skinnb.models.extractors import FeatureBlock
    from skinnb.models.harmonisation import Harmonisation
    from skinnb.models.paper_a_features import PaperAFeatures

    extractor = PaperAFeatures(sk.FeatureOptions(**get_options(args, *arguments.FEATURE_OPTIONS)))
    dataset = print_summary(arguments.open_labelled(args, require_labels=False))
    groups_name = f"{args.out.stem[:240]}_groups.csv"
    outputs = Outputs(args.command, args.out.parent, [args.out.name, groups_name])
    masks = None if args.masks == extractor.default_masks else args.masks
    harmonisation = choose_harmonisation(dataset.cases) if args.harmonise else Harmonisation()
    print(harmonisation.describe(), flush=True)
    block = FeatureBlock(extractor, masks, harmonisation)
    # The search uses the cores that would idle while Numba and the compiled code load.
    search = start_in_background(lambda: find_groups(dataset))
    rows = map_cases(
        block.extract_case,
        dataset.cases,
        title="Features",
        progress=True,
        scheduler=args.scheduler,
        allow_processes=True,
    )
    with outputs.stage() as staging:
        errors = _write_rows(staging / args.out.name, extractor.get_names(), dataset, rows)
        pairs = zip(dataset, search.result().tolist(), strict=True)
        group_rows = (
            (case.image_id, group) for case, group in pairs if case.image_id not in errors
        )
        write_csv(staging / groups_name, ["image_id", "group"], group_rows)
    print(f"Wrote {len(dataset) - len(errors)} of {len(dataset)} rows to {args.out}")
    warn_of_confounders(dataset, search.result())
    print(f"Keep each group in {groups_name} within one fold when you cross-validate.")
    return list(errors.values())


def _format_row(row: list) -> list:
    return ["" if isinstance(cell, float) and math.isnan(cell) else cell for cell in row]


def _write_rows(
    path: Path, columns: Sequence[str], dataset: "sk.Dataset", results: Iterable
) -> dict[str, str]:
    """Write each case's id and result, and return the error message of each id that failed."""
    from skinnb._runtime.outputs import write_csv
    from skinnb.data.failures import Failure

    errors = {}

    def generate_rows() -> Iterator[list]:
        for case, result in zip(dataset, results, strict=True):
            if isinstance(result, Failure):
                errors[case.image_id] = result.message
            else:
                yield [case.image_id, *result]

    write_csv(path, ["image_id", *columns], generate_rows())
    if len(errors) == len(dataset):
        summary = f"No image could be processed, so {path.name} was not written."
        raise InputError("\nskinnb: ".join([*errors.values(), summary]))
    return errors
