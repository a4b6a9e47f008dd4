"""A command's output files: built aside, then published together under a lock."""

import csv
import errno
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import filelock

from skinnb._runtime.hashing import compute_fingerprint
from skinnb._runtime.paths import write_atomically
from skinnb.errors import InputError

# In the output directory: hashes of each published name and content, with their command.
MANIFEST_FILENAME = ".skinnb-written"
LOCK_FILENAME = ".skinnb-lock"


class Outputs:
    """The files that ``command`` writes in ``directory``.

    A file is only ever replaced or deleted if the same command published it and nobody has
    changed it since. The constructor checks that for ``names``, before any long work.

    Parameters
    ----------
    command : str
        Such as ``"evaluate"``.
    directory : Path
    names : iterable of str
        Relative paths. An earlier run's file is deleted if this run does not write it.
    subdirectories : iterable of str
        Directories whose earlier files are deleted likewise, for names not known in advance.
    overwrite : bool
        False protects the command's own earlier files too.
    option : str
        How the user chooses ``directory``, for error messages.
    """

    def __init__(
        self,
        command: str,
        directory: Path,
        names: Iterable[str] = (),
        *,
        subdirectories: Iterable[str] = (),
        overwrite: bool = True,
        option: str = "--out",
    ) -> None:
        self.command, self.directory, self.overwrite = command, directory, overwrite
        self._option = option
        self._paths = [directory / name for name in names]
        self._subdirectories = [directory / name for name in subdirectories]
        self._lock = filelock.FileLock(directory / LOCK_FILENAME)
        try:
            existing = [path for path in self._paths if os.path.lexists(path)]
            # With a manifest, another run may be publishing.
            with self._lock if (directory / MANIFEST_FILENAME).exists() else nullcontext():
                self._require_replaceable(existing, self._read_manifest())
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
        except OSError as error:
            raise self._make_write_error(error) from error

    @contextmanager
    def stage(self) -> Iterator[Path]:
        """Yield an empty directory, whose files are published if the block finishes."""
        try:
            with tempfile.TemporaryDirectory(prefix=".skinnb-", dir=self.directory) as staging:
                yield Path(staging)
                self.publish(Path(staging))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise self._make_write_error(error) from error

    def publish(self, staging: Path) -> None:
        """Move every file below ``staging`` into the directory. On any error, move them back."""
        sources = sorted(path for path in staging.rglob("*") if path.is_file())
        targets = [self.directory / source.relative_to(staging) for source in sources]
        new_hashes = {*map(self._compute_hash, sources), *map(self._compute_name_hash, targets)}
        with (
            self._lock,
            tempfile.TemporaryDirectory(prefix=".skinnb-", dir=self.directory) as backup,
        ):
            manifest = self._read_manifest()
            self._require_replaceable(targets, manifest)  # again, since a run can take hours
            # A file that the user has renamed is theirs, though its content is unchanged.
            nested = (path for each in self._subdirectories for path in each.rglob("*"))
            published = (path for path in nested if self._compute_name_hash(path) in manifest)
            candidates = {*self._paths, *published}
            obsolete = [path for path in candidates - set(targets) if self._is_own(path, manifest)]
            earlier = [*obsolete, *filter(os.path.lexists, targets)]
            with write_atomically(self.directory / MANIFEST_FILENAME) as temporary_path:
                temporary_path.write_text("\n".join([*sorted(manifest | new_hashes), ""]), "ascii")
            # All the earlier files go first, so that not even a killed run leaves a mixture.
            removals = [(path, Path(backup, str(index))) for index, path in enumerate(earlier)]
            _move_all([*removals, *zip(sources, targets, strict=True)])

    def _compute_hash(self, path: Path) -> str:
        return compute_fingerprint([self.command, path])

    def _compute_name_hash(self, path: Path) -> str:
        name = os.fsencode(path.relative_to(self.directory).as_posix())
        return compute_fingerprint([self.command, "name", name])

    def _read_manifest(self) -> set[str]:
        path = self.directory / MANIFEST_FILENAME
        return set(path.read_text("ascii", "ignore").split()) if path.is_file() else set()

    def _is_own(self, path: Path, manifest: set[str]) -> bool:
        # Unlike Path's methods on Python 3.13, os.path accepts a name that is too long.
        is_file = os.path.isfile(path)  # noqa: PTH113
        return self.overwrite and is_file and self._compute_hash(path) in manifest

    def _require_replaceable(self, paths: Iterable[Path], manifest: set[str]) -> None:
        for path in filter(os.path.lexists, paths):
            is_empty = path.is_file() and not path.stat().st_size
            if not (is_empty or self._is_own(path, manifest)):
                raise self._make_overwrite_error(path)

    def _make_overwrite_error(self, path: Path) -> InputError:
        if path.is_dir():
            return InputError(f"{path} is a directory, not a file. Choose another {self._option}.")
        cause = "was not written by an earlier run of the same kind, or has been changed since"
        return InputError(
            f"{path} {cause if self.overwrite else 'already exists'}, so it is kept. "
            f"Move it away, or choose another {self._option}."
        )

    def _make_write_error(self, error: OSError) -> InputError:
        cause = "it is a file" if self.directory.is_file() else error.strerror
        return InputError(
            f"Cannot write to {self.directory}: {cause}. Choose another {self._option}."
        )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """Write a UTF-8 table in which no text can run as a spreadsheet formula."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(escape_csv_formula, header))
        writer.writerows(map(escape_csv_formula, row) for row in rows)


def escape_csv_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if is_formula else cell


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Rename each (source, target) in order. On any exception, undo the renames and re-raise."""
    started = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(started):
            if not os.path.lexists(source):
                target.rename(source)
        raise
