"""The bubblewrap sandbox in which students' code runs.

It has no network and its own processes. Its file system is built from an allow list: Python, the
system's libraries and this package, all read-only, and an empty ``/tmp`` of limited size.
"""

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from skinnb.errors import InputError

PACKAGE_DIRECTORY = Path(__file__).parents[2]
MAX_TEMPORARY_BYTES = 512 * 2**20
START_TIMEOUT_SECONDS = 120
# A prefix may also be a teacher's working directory, so only these parts of it are mounted.
_PREFIX_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg")
_SYSTEM_PATHS = ("/etc/ld.so.cache", "/etc/alternatives", "/usr/share/zoneinfo")
# The package's directories that hold solutions.
_LESSONS, _EXERCISES = "course", "teaching/exercises"


def build_sandbox_prefix(private_directories: Iterable[Path]) -> list[str]:
    """Return the ``bwrap`` arguments that go before a command.

    ``private_directories`` stay hidden even if they lie inside a mounted directory.
    """
    executable = shutil.which("bwrap")
    if not executable:
        raise _make_sandbox_error("`bwrap` is not on the PATH")
    visible_paths = _list_visible_paths()
    packages = [
        PACKAGE_DIRECTORY,
        *(directory / "skinnb" for directory in _list_site_directories()),
    ]
    solutions = [package / name for package in packages for name in (_LESSONS, _EXERCISES)]
    private = {each.resolve() for each in (*private_directories, *solutions) if each.is_dir()}
    # Through symbolic links, one directory can be mounted at several paths.
    hidden_paths = {
        path / directory.relative_to(path.resolve())
        for path in visible_paths
        for directory in private
        if directory.is_relative_to(path.resolve())
    }
    visible_paths.add(PACKAGE_DIRECTORY / _EXERCISES / "__init__.py")

    arguments = [executable, "--unshare-all", "--die-with-parent", "--new-session"]
    arguments += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    arguments += ["--size", str(MAX_TEMPORARY_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    mounts = {path: ["--ro-bind", str(path), str(path)] for path in visible_paths}
    mounts |= {path: ["--tmpfs", str(path)] for path in hidden_paths}
    for path in sorted(mounts):  # A parent goes before its children.
        arguments += mounts[path]
    for path in (*hidden_paths, Path("/dev"), Path("/")):
        arguments += ["--remount-ro", str(path)]
    return [*arguments, "--"]


def build_sandbox_environment() -> dict[str, str]:
    """Return the environment for ``bwrap``, without the teacher's own variables."""
    import_paths = [PACKAGE_DIRECTORY.parent, *_list_site_directories()]
    return {
        "HOME": "/tmp",
        "PATH": os.defpath,
        "LANG": "C.UTF-8",
        "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
        "PYTHONPATH": os.pathsep.join(map(str, import_paths)),
    }


def require_sandbox(command: Sequence[str], environment: dict[str, str]) -> None:
    """Raise InputError unless the sandboxed ``command`` succeeds on empty input."""
    try:
        result = subprocess.run(
            command, env=environment, input=b"", capture_output=True, timeout=START_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _make_sandbox_error(type(error).__name__) from error
    if result.returncode:
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _make_sandbox_error(last_line or f"exit status {result.returncode}")


def _list_visible_paths() -> set[Path]:
    interpreter_prefix = Path(sys.executable).resolve().parents[1]
    prefixes = ("/", "/usr", sys.prefix, sys.base_prefix, interpreter_prefix)
    paths = {Path(prefix, part) for prefix in prefixes for part in _PREFIX_PARTS}
    paths |= {PACKAGE_DIRECTORY, *_list_site_directories(), *map(Path, _SYSTEM_PATHS)}
    return {path for path in paths if path.exists()}


def _list_site_directories() -> list[Path]:
    user_directories = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [Path(directory) for directory in (*user_directories, *site.getsitepackages())]


def _make_sandbox_error(cause: str) -> InputError:
    return InputError(
        f"The sandbox for students' code cannot start: {cause}. It needs Linux and bubblewrap 0.7 "
        "or later (`apt install bubblewrap`). Or pass --no-sandbox, in a container or an account "
        "that holds nothing of value: the code can then read and change all of your files."
    )
