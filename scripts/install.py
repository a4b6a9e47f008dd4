"""Install skinnb and its pinned libraries into a virtual environment.

It runs under Python 3.8 or later, and has uv find or download the version that skinnb needs.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONSTRAINTS = "constraints.txt"
DEFAULT_PYTHON = (ROOT / ".python-version").read_text("utf-8").strip()
# The latest ONNX Runtime and OpenCV have no wheels for Intel Macs or macOS before 15. The older
# releases that do are pinned for this Python version.
OLDER_MAC_PYTHON = "3.13"


def select_python_version(machine, macos_version):
    """Return the Python version to install. ``macos_version`` is empty on other systems."""
    if macos_version and (machine == "x86_64" or int(macos_version.split(".")[0]) < 15):
        return OLDER_MAC_PYTHON
    return DEFAULT_PYTHON


def get_executable(environment, name):
    """Return the path of the program ``name`` in a virtual or conda ``environment``."""
    if os.name == "nt":
        return environment / "Scripts" / f"{name}.exe"
    return environment / "bin" / name


def read_python_version(environment):
    """Return the "major.minor" of the environment's interpreter, or None if it does not start."""
    code = "import sys; print(*sys.version_info[:2], sep='.')"
    try:
        command = [get_executable(environment, "python"), "-c", code]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def needs_creation(environment, python_version):
    """Return whether ``environment`` is absent, or is a virtual environment to rebuild.

    Only the clone's .venv and skinnb's own environments are ever deleted. A conda environment is
    used as it is.
    """
    if (environment / "pyvenv.cfg").is_file():
        if read_python_version(environment) == python_version:
            return False
        if environment == ROOT / ".venv" or get_executable(environment, "skinnb").exists():
            return True
        sys.exit(f"{environment} does not have Python {python_version}. Choose another --venv.")
    if (environment / "conda-meta").is_dir():
        return False
    if environment.is_file() or any(environment.glob("*")):
        sys.exit(f"{environment} is not a virtual environment. Choose another --venv.")
    return True


def run_command(*command):
    # From the clone, and by relative names, since uv splits a constraint file's path at spaces.
    if subprocess.call([str(part) for part in command], cwd=ROOT):
        sys.exit("The installation stopped, for the reason above. See docs/install.md.")


def bootstrap_uv(directory):
    """Install the pinned uv into the temporary ``directory``, and return its executable."""
    python = get_executable(directory, "python")
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-c", CONSTRAINTS]
    if find_spec("pip"):  # This interpreter's own pip saves the seconds that ensurepip takes.
        run_command(sys.executable, *install, "--no-user", "--target", directory, "uv")
        return directory / "bin" / get_executable(directory, "uv").name
    run_command(sys.executable, "-m", "venv", directory)
    run_command(python, *install, "uv")
    return get_executable(directory, "uv")


def install_project(uv, environment, extras):
    project = f".[{','.join(extras)}]" if extras else "."
    python = get_executable(environment, "python")
    pinned_wheels = ["--only-binary", ":all:", "--no-binary", "skinnb"]
    pinned_wheels += ["-c", CONSTRAINTS, "--build-constraints", CONSTRAINTS]
    install = [uv, "pip", "install", "--system-certs", "--python", python, *pinned_wheels]
    # Otherwise each command's first run compiles its libraries, or every run if they are read-only.
    run_command(*install, "--compile-bytecode", "--editable", project, "pip", "uv")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*", help="optional parts, such as teach or dev")
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv", help="where to install")
    args = parser.parse_args()
    environment = args.venv.absolute()
    python_version = select_python_version(platform.machine(), platform.mac_ver()[0])
    must_create = needs_creation(environment, python_version)
    # uv runs from outside the environment, which it may have to delete or upgrade.
    with tempfile.TemporaryDirectory() as directory:
        uv = bootstrap_uv(Path(directory))
        if must_create:
            create = [uv, "venv", "--system-certs", "--no-project", "--clear"]
            run_command(*create, "--python", python_version, environment)
        install_project(uv, environment, args.extras)
    print(f"Installed. To open the course, run: {get_executable(environment, 'skinnb')} lab")


if __name__ == "__main__":
    main()
