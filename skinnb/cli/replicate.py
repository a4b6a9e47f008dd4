"""The commands that run the recorded experiments."""

from argparse import Namespace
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
from skinnb.cli.study import add_sources, open_sources


def add_commands(commands: Commands) -> None:
    replicate = commands.add_parser("replicate", help="test a paper's claims")
    experiments = replicate.add_subparsers(required=True)
    count = make_integer_parser(1)

    ph2 = add_command(experiments, "ph2", run_ph2, "paper A on PH2")
    arguments.add_data(ph2, out="DIR")
    arguments.add_folds(ph2)
    ph2.add_argument("--repeats", type=count, default=5, help="splits to average (5)")
    ph2.add_argument(
        "--sweep", action="store_true", help="add 240 other readings, mistakes and controls"
    )

    isic = add_command(experiments, "isic2017", run_isic2017, "paper B on ISIC-2017")
    arguments.add_data(isic, out="DIR")
    isic.add_argument("--epochs", type=count, default=20, help="of the main run (20)")
    isic.add_argument(
        "--depths",
        type=int,
        nargs="+",
        choices=range(6),
        default=[5, 4, 3, 2],
        help="numbers of frozen blocks to try (5 4 3 2)",
    )
    isic.add_argument("--trial-steps", type=count, default=125, help="batches a trial (125)")
    isic.add_argument("--seed", type=make_integer_parser(0), default=0)

    beyond = add_command(experiments, "beyond", run_beyond, "the shipped models, with an ablation")
    add_sources(beyond)
    beyond.add_argument("--ph2", type=parse_path, metavar="DIR", help="also score PH2")
    beyond.add_argument(
        "--ablation", action="store_true", help="also fine-tune 11 variants, for days on a CPU"
    )
    arguments.add_model(beyond)


def run_ph2(args: Namespace) -> Errors:
    from skinnb._runtime.outputs import Outputs
    from skinnb.replication import ph2, ph2_full
    from skinnb.replication.paper_a import HEADLINE_MODELS
    from skinnb.report import ph2 as report, tables, writing
    from skinnb.report.rendering import render_text

    dataset = print_summary(sk.open_ph2(args.data))
    outputs = Outputs(args.command, args.out, writing.BASE_FILES)
    protocol = ph2.Protocol(args.folds, args.repeats, args.seed)
    experiment = ph2_full if args.sweep else ph2
    results = experiment.replicate(dataset, protocol, progress=True)
    recorded = sk.recorded("ph2")
    with outputs.stage() as staging:
        saved = writing.write_results(staging, results, "ph2.html", recorded=recorded)
    _print_location(args.out)
    print(render_text(report.accuracy_table(saved, HEADLINE_MODELS)))
    print(tables.verdicts(saved))
    return []


def run_isic2017(args: Namespace) -> Errors:
    from skinnb._runtime.outputs import Outputs
    from skinnb.evaluation.study import build_score_columns
    from skinnb.replication import isic2017
    from skinnb.report import isic2017 as report, tables, writing
    from skinnb.report.rendering import render_text

    dataset = print_summary(sk.open_isic2017(args.data))
    outputs = Outputs(args.command, args.out, writing.FILES)
    plan = isic2017.Plan(
        epochs=args.epochs, depths=tuple(args.depths), trial_steps=args.trial_steps
    )
    results, predictions = isic2017.replicate(
        dataset, args.out / "checkpoints", plan, sk.Recipe(seed=args.seed), progress=True
    )
    test, recorded = dataset.split("test"), sk.recorded("isic2017")
    with outputs.stage() as staging:
        writing.write_scores(staging, build_score_columns(test, {"vgg16": predictions}))
        saved = writing.write_results(
            staging, results, "isic2017.html", recorded=recorded, test=test, predictions=predictions
        )
    _print_location(args.out)
    print(render_text(tables.claims(saved, recorded=recorded)))
    print(report.describe_single_run())
    return []


def run_beyond(args: Namespace) -> Errors:
    from skinnb._runtime.outputs import Outputs
    from skinnb.replication import beyond
    from skinnb.report import beyond as report, writing
    from skinnb.report.rendering import render_text

    sources = open_sources(args)
    outputs = Outputs(args.command, args.out, writing.BASE_FILES)
    checkpoints = args.out / "checkpoints" if args.ablation else None
    results = beyond.replicate(
        sources, args.ph2, checkpoints=checkpoints, progress=True, **get_options(args, "model")
    )
    recorded = sk.recorded("beyond")
    with outputs.stage() as staging:
        saved = writing.write_results(staging, results, "beyond.html", recorded=recorded)
    _print_location(args.out)
    print(render_text(report.target_table(saved)))
    return []


def _print_location(directory: Path) -> None:
    print(f"The report is {directory / 'report.html'}, and its numbers are in results.json.")
