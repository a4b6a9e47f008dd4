"""``skinnb lab``: JupyterLab on the reader's own copy of the course."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager
from packaging.version import Version

from skinnb._runtime.paths import (
    expand_path,
    get_course_directory,
    get_data_directory,
    write_atomically,
)
from skinnb.teaching.snapshot import drop_widgets

_COURSE_DIRECTORY = get_course_directory()
_IS_INSTALLED = _COURSE_DIRECTORY.parent == Path(__file__).parents[1]
# The lessons, and the pages that they link to.
_COURSE_PATTERNS = ("notebooks/*.ipynb", "docs/**/*.*", "data/README.md")
# An explorer's upload travels as one message, and Jupyter's default cuts off at 10 MB.
_MAX_MESSAGE_BYTES = 200 * 2**20
_LAB_DEFAULTS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension:plugin": {"defaultViewers": {"markdown": "Markdown Preview"}},
}


class OwnKernelSpecManager(KernelSpecManager):
    """Offers only this Python. A reader's own ``python3`` kernel would lack skinnb."""

    def _kernel_dirs_default(self) -> list[str]:
        return []


class WidgetDroppingContentsManager(AsyncLargeFileManager):
    """Opens a notebook without widgets whose kernel is gone, which could show only an error."""

    async def get(self, path: str, *arguments: Any, **options: Any) -> dict[str, Any]:
        model = await super().get(path, *arguments, **options)
        if model["type"] == "notebook" and (notebook := model["content"]):
            server: Any = self.parent
            is_running = await server.session_manager.session_exists(model["path"])
            if not is_running and "widgets" not in notebook.metadata:
                drop_widgets(notebook)
        return model


def prepare_course_directory(directory: Path | None = None) -> Path:
    """Return the directory that holds ``notebooks/``, after copying any missing course file to it.

    ``directory`` defaults to the clone, or else to ``skinnb-course``. No existing file is changed.
    """
    directory = _find_default_directory() if directory is None else expand_path(directory)
    for file in (file for pattern in _COURSE_PATTERNS for file in _COURSE_DIRECTORY.glob(pattern)):
        _copy_if_missing(file, directory / file.relative_to(_COURSE_DIRECTORY))
    return directory.absolute()


def add_newer_lessons(directory: Path) -> list[tuple[Path, Path]]:
    """Copy this release's lesson beside each older one in ``directory``, and return the pairs.

    Each is copied once, so that the reader is free to rename or delete it.
    """
    log_path = directory / "notebooks" / ".skinnb-given"
    delivered = log_path.read_text("utf-8").splitlines() if log_path.exists() else []
    pairs = []
    for lesson in sorted(_COURSE_DIRECTORY.glob("notebooks/*.ipynb")):
        existing, release = log_path.with_name(lesson.name), _read_release(lesson)
        new_copy = existing.with_stem(f"{existing.stem}-{release}")
        if new_copy.name not in delivered and _read_release(existing) < release:
            _copy_if_missing(lesson, new_copy)
            with log_path.open("a", encoding="utf-8") as stream:
                print(new_copy.name, file=stream)
            pairs.append((existing, new_copy))
    return pairs


def open_lab(directory: Path | None = None, *, port: int = 8888, browser: bool = True) -> None:
    """Serve the course on the loopback address, behind Jupyter's token, until interrupted."""
    from jupyterlab.labapp import LabApp

    root = prepare_course_directory(directory)
    data_directory = _choose_data_directory(root)
    # Kernels and terminals inherit both, so `skinnb fetch` works there and the lessons see it.
    os.environ["SKINNB_DATA"] = str(data_directory)
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    for existing, new_copy in add_newer_lessons(root):
        print(
            f"Your {existing.name} is from an older release. "
            f"The new one is beside it: {new_copy.name}"
        )
    print(f"The course is in {root}, and reads real images from {data_directory}.", flush=True)

    limits = {"websocket_max_message_size": _MAX_MESSAGE_BYTES}
    with tempfile.TemporaryDirectory() as settings, _warm_up_cache():
        Path(settings, "overrides.json").write_text(json.dumps(_LAB_DEFAULTS))
        LabApp.launch_instance(
            [
                "--ip=127.0.0.1",
                f"--port={port}",
                f"--ServerApp.root_dir={root}",
                f"--ServerApp.tornado_settings={limits}",
                f"--ServerApp.kernel_spec_manager_class={__name__}.OwnKernelSpecManager",
                f"--ServerApp.contents_manager_class={__name__}.WidgetDroppingContentsManager",
                "--ServerApp.allow_root=True",
                "--LabApp.default_url=/lab/tree/notebooks/00_overview.ipynb",
                f"--LabApp.app_settings_dir={settings}",
                # These three would call the network.
                "--LabApp.news_url=None",
                "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
                "--LabApp.extension_manager=readonly",
                *([] if browser else ["--no-browser"]),
            ]
        )


def _find_default_directory() -> Path:
    if not _IS_INSTALLED:
        return _COURSE_DIRECTORY
    for candidate in (Path.cwd(), Path.cwd().parent):
        if (candidate / "notebooks/00_overview.ipynb").exists():
            return candidate
    return Path.cwd() / "skinnb-course"


@contextmanager
def _warm_up_cache() -> Iterator[None]:
    """Run ``warm_up`` during the block. If it fails, a lesson raises the same error later."""
    command = [sys.executable, "-P", "-m", "skinnb.teaching.warm_up"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        threading.Thread(target=process.wait, daemon=True).start()  # Reap it on exit.
        try:
            yield
        finally:
            process.terminate()


def _copy_if_missing(file: Path, copy: Path) -> None:
    if not copy.exists():
        with write_atomically(copy) as temporary_path:
            shutil.copyfile(file, temporary_path)


def _read_release(lesson: Path) -> Version:
    """Return the release in ``lesson``'s metadata, or 0 if it has none."""
    try:
        return Version(json.loads(lesson.read_bytes())["metadata"]["skinnb"]["release"])
    except (OSError, ValueError, LookupError, TypeError):
        return Version("0")


def _choose_data_directory(root: Path) -> Path:
    """Return ``$SKINNB_DATA``, else ``root``'s ``data/``, unless only ``./data`` holds data."""
    course_data, default_data = root / "data", get_data_directory().absolute()
    has_data = any(path.is_dir() for path in course_data.glob("*"))
    uses_default = os.environ.get("SKINNB_DATA") or (default_data.is_dir() and not has_data)
    return default_data if uses_default else course_data
