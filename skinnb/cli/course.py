"""The commands for students and teachers: lab, fetch, assign and mark."""

from argparse import Namespace

from skinnb._runtime.paths import get_data_directory
from skinnb.cli import homework
from skinnb.cli.arguments import Commands, Errors, add_command, parse_path


def add_commands(commands: Commands) -> None:
    lab = add_command(commands, "lab", run_lab, "open the course in JupyterLab")
    lab.add_argument(
        "directory", nargs="?", type=parse_path, help="the directory of your copy of the course"
    )
    lab.add_argument("--port", type=int, default=8888, help="the server's port")
    lab.add_argument("--no-browser", action="store_true", help="only print the address")

    fetch = commands.add_parser("fetch", help="download real images or the pretrained networks")
    downloads = fetch.add_subparsers(required=True)
    isic = add_command(downloads, "isic2017", run_fetch_isic2017, "download ISIC-2017 (12 GB)")
    extent = isic.add_mutually_exclusive_group()
    extent.add_argument("--sample", action="store_true", help="only 60 images (40 MB)")
    extent.add_argument("--small", action="store_true", help="all images at 256 pixels (46 MB)")
    isic.add_argument("--yes", action="store_true", help="download 12 GB without asking")
    add_command(downloads, "ph2", run_fetch_ph2, "say how to obtain PH2")
    models = add_command(downloads, "models", run_fetch_models, "download the pretrained networks")
    models.add_argument("--out", type=parse_path, metavar="DIRECTORY", help="for $SKINNB_MODELS")

    homework.add_commands(commands)


def run_lab(args: Namespace) -> Errors:
    from skinnb.teaching.launch import open_lab

    open_lab(args.directory, port=args.port, browser=not args.no_browser)
    return []


def run_fetch_isic2017(args: Namespace) -> Errors:
    from skinnb.data.fetch import fetch_isic2017, has_isic2017_originals

    directory = get_data_directory()
    if not (args.sample or args.small or args.yes or has_isic2017_originals(directory)):
        print(
            f"This downloads 12 GB into {directory}. The lessons need only --sample (40 MB) or "
            "--small (46 MB)."
        )
        try:
            reply = input("Download 12 GB? [y/N] ")
        except EOFError:
            reply = ""
        if reply.strip().lower() not in ("y", "yes"):
            return ["Nothing was downloaded. Add --yes to download 12 GB without this question."]
    print(f"ISIC-2017 is in {fetch_isic2017(directory, sample=args.sample, small=args.small)}")
    return []


def run_fetch_ph2(args: Namespace) -> Errors:
    from skinnb.data.fetch import format_ph2_instructions

    print(format_ph2_instructions(get_data_directory()))
    return []


def run_fetch_models(args: Namespace) -> Errors:
    from skinnb.data.pretrained import fetch_models

    print(*fetch_models(args.out), sep="\n")
    if args.out:
        print(f"To use these files, set SKINNB_MODELS to {args.out}")
    return []
