"""The work that users wait for, beside the last release from the clone's history."""

import io
import itertools
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import baseline
from benchmarks.timing import Row, format_seconds, run_python, time_call

RELEASE, COMMIT = "0.3.0", "d1f98b4"
ROOT = Path(__file__).parents[1]
SCORED_ROW_COUNT, RUN_COUNT = 200, 5


class Version(NamedTuple):
    """An interpreter and the ``source`` that it imports. It writes only in ``directory``."""

    python: str
    source: Path
    directory: Path

    def time_command(self, *arguments, keep_cache=False):
        """Return the seconds of a command. Unless ``keep_cache``, the cache starts empty."""
        cache = self.directory / "cache"
        if not keep_cache:
            shutil.rmtree(cache, ignore_errors=True)
        environment = {"PYTHONPATH": str(self.source), "SKINNB_CACHE": str(cache)}
        output = Path(tempfile.mkdtemp(dir=self.directory)) / "output.csv"
        command = ("-P", "-m", "skinnb", *arguments, "--out", output)
        return run_python(*command, python=self.python, **environment).seconds

    def time_function(self, name, cases):
        """Return the seconds for one image, from ``calls.py``."""
        script, paths = Path(__file__).with_name("calls.py"), [case.path for case in cases]
        environment = {
            "PYTHONPATH": str(self.source),
            "SKINNB_CACHE": str(self.directory / "cache"),
        }
        command = [self.python, script, name, *paths]
        return float(subprocess.check_output(command, env=os.environ | environment))


def compare_with_release(inputs):
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        versions = (
            Version(sys.executable, ROOT, directory / "current"),
            Version(inputs.release_python, _extract_release(), directory / "release"),
        )
        image, sample = inputs.ph2[0].path, inputs.ph2.cases[7::25]
        data = _find_data_directory(inputs.ph2)
        small_data = _copy_small_study(inputs.ph2, directory / "small")
        # These compile the kernels and download the networks, so that no row pays for that.
        for version in versions:
            version.directory.mkdir()
            version.time_command("evaluate", small_data, "--folds", 2)
            version.time_command("predict", image)

        def time_commands(*arguments, run_count=RUN_COUNT, **options):
            return _alternate(
                versions, lambda each: each.time_command(*arguments, **options), run_count
            )

        def time_functions(name):
            return _alternate(versions, lambda each: each.time_function(name, sample))

        yield _compare("`predict`, one image", *time_commands("predict", image))
        yield _compare("`sk.predict`, each further image", *time_functions("predict"))
        durations = time_commands("evaluate", data, run_count=1)
        yield _compare("`evaluate` on PH2, default methods", *durations)
        durations = time_commands("evaluate", data, keep_cache=True)
        yield _compare("The same again, from the cache", *durations)
        durations = time_commands("replicate", "ph2", data, run_count=3)
        yield _compare("`replicate ph2`", *durations)
        predictions, labels = _write_predictions(directory)
        durations = time_commands("score", predictions, "--labels", labels)
        yield _compare(f"`score`, {SCORED_ROW_COUNT} rows", *durations)
        durations = time_commands("features", data)
        yield _compare("`features` on PH2", *durations, _time_library_stack(inputs.ph2))
        durations = time_functions("features")
        stack_seconds = versions[0].time_function("baseline", sample)
        yield _compare("One image's features, on one core", *durations, stack_seconds)


def _alternate(versions, measure, run_count=RUN_COUNT):
    """Return each version's median. They take turns, since the machine's speed drifts."""
    return np.median([list(map(measure, versions)) for _ in range(run_count)], axis=0)


def _compare(work, seconds, release_seconds, stack_seconds=None):
    text = f"{RELEASE}: {format_seconds(release_seconds)} ({release_seconds / seconds:.1f}x)"
    if stack_seconds:
        text += f"; library stack: {format_seconds(stack_seconds)} ({stack_seconds / seconds:.0f}x)"
    return Row(work, format_seconds(seconds), text)


def _extract_release():
    if not (source := ROOT / "build" / COMMIT).exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "skinnb"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(source, filter="data")
    return source


def _find_data_directory(dataset):
    if dataset.name != "PH2":
        sys.exit("The part `release` needs PH2 in the data directory. See data/README.md.")
    return Path(os.path.commonpath([case.path for case in dataset])).parent


def _copy_small_study(dataset, directory):
    for label in ("common_nevus", "melanoma"):
        (directory / label).mkdir(parents=True)
        cases = (case for case in dataset if case.label == label and not case.groups)
        for case in itertools.islice(cases, 6):
            shutil.copy(case.path, directory / label)
    return directory


def _write_predictions(directory):
    """Write simulated probabilities and their labels, and return the two paths."""
    rng, classes = np.random.default_rng(0), ["MEL", "NV", "BKL"]
    truth = np.eye(len(classes))[rng.integers(len(classes), size=SCORED_ROW_COUNT)]
    odds = np.exp(rng.normal(size=truth.shape) + 1.5 * truth)
    ids = pd.Index([f"ISIC_{number:07}" for number in range(SCORED_ROW_COUNT)], name="image")
    paths = directory / "predictions.csv", directory / "labels.csv"
    for path, rows in zip(paths, (odds / odds.sum(axis=1)[:, None], truth), strict=True):
        pd.DataFrame(rows, ids, classes).to_csv(path)
    return paths


def _time_library_stack(dataset):
    """Return the baseline's seconds for ``dataset`` on all cores, from every tenth image."""
    jobs = [delayed(baseline.features_of_file)(case.path) for case in dataset.cases[::10]]
    with Parallel(n_jobs=-1) as parallel:
        parallel(jobs[:2])
        return time_call(parallel, jobs) * len(dataset) / len(jobs)
