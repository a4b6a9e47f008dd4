"""The command that checks a paper's reported values."""

from argparse import Namespace

from skinnb.cli.arguments import Commands, Errors, add_command, make_integer_parser


def add_commands(commands: Commands) -> None:
    review = add_command(commands, "review", run_review, "check that a paper's values are possible")
    review.add_argument("values", nargs="+", metavar="NAME=VALUE", help="such as accuracy=92.5%%")
    parse_count = make_integer_parser(1)
    for name in ("positives", "negatives"):
        review.add_argument(f"--{name}", type=parse_count, required=True, help="the class's size")
    review.add_argument(
        "--folds",
        type=parse_count,
        help="the values are means over this many folds; 1 is one matrix (default: 1, 5 and 10)",
    )
    review.add_argument(
        "--average",
        choices=("binary", "macro", "weighted"),
        help="of every value but the accuracies over the classes (default: all three)",
    )


def run_review(args: Namespace) -> Errors:
    from skinnb.evaluation.arithmetic import check_reported_values

    values = [value.partition("=")[::2] for value in args.values]
    print(check_reported_values(args.positives, args.negatives, values, args.folds, args.average))
    return []
