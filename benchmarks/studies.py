"""A researcher's and a lecturer's work, on synthetic data of a usual size and of ten times that."""

import functools
import os
import tempfile
from pathlib import Path
from unittest import mock

import nbformat
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import skinnb as sk
from benchmarks.timing import Row, format_seconds, run_skinnb, time_call
from skinnb._runtime.parallel import map_parallel
from skinnb.teaching.exercises import load_exercises

IMAGE_COUNT, CALIBRATION_COUNT, STUDENT_COUNT = 200, 50, 30
EMBEDDING_WIDTH, TUNED_WIDTH = 768, 50
FOLDS, SCALE = 5, 10


def time_studies(inputs):
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        mock.patch.dict(os.environ, SKINNB_CACHE=f"{temporary_directory}/cache"),
    ):
        directory = Path(temporary_directory)
        training = _draw_dataset(directory / "training", range(10**6, 10**6 + 60))
        sk.fit(training, "paper_a").save(model := directory / "model")
        for time_work, count in (
            (_time_comparisons, IMAGE_COUNT),
            (functools.partial(_time_calibration, model=model), CALIBRATION_COUNT),
            (_time_marking, STUDENT_COUNT),
        ):
            usual, large = (
                time_work(Path(tempfile.mkdtemp(dir=directory)), scale * count)
                for scale in (1, SCALE)
            )
            for (work, seconds), large_seconds in zip(usual.items(), large.values(), strict=True):
                comparison = f"{SCALE} times as many: {format_seconds(large_seconds)}"
                yield Row(work, format_seconds(seconds), comparison)


def _time_comparisons(directory, image_count):
    """The first study puts the features, duplicates and shortcut tests in the cache."""
    dataset = _draw_dataset(directory / "images", range(image_count))
    rng = np.random.default_rng(0)
    signal = (dataset.labels == "melanoma")[:, None] * rng.normal(0, 0.05, EMBEDDING_WIDTH)
    ids = pd.Index([case.image_id for case in dataset], name="image_id")
    embeddings = pd.DataFrame(signal + rng.normal(size=signal.shape), ids).add_prefix("x")
    embeddings.round(4).to_csv(table_path := directory / "embeddings.csv")
    metadata = sk.MetadataFeatures(["age", "sex"])

    def compare(method, methods=("paper_a_logistic",), **options):
        return sk.compare(dataset, methods=methods, extra={"Mine": method}, folds=FOLDS, **options)

    compare(sk.Method(metadata))
    study = compare(sk.Method(metadata), methods=[], repeats=10)
    claims = [sk.Claim("accuracy", 0.9), sk.Claim("auc", beats="majority")]
    classifier = make_pipeline(StandardScaler(), SVC())
    search = GridSearchCV(classifier, {"svc__C": [0.1, 1, 10]}, cv=3)
    tuned = sk.Method(embeddings.iloc[:, :TUNED_WIDTH], search)
    options = ["--methods", "paper_a_logistic", "--folds", FOLDS, "--feature-table", table_path]
    options += ["--metadata-column", "age", "--metadata-column", "sex"]
    command = ["evaluate", directory / "images", *options, "--out", directory / "report"]
    return {
        f"`sk.compare`, three stacked blocks, {image_count} images": time_call(
            compare, sk.Method(["paper_a", metadata, embeddings])
        ),
        "The same by `evaluate`, with its report": run_skinnb(
            *command, SKINNB_CACHE=os.environ["SKINNB_CACHE"]
        ).seconds,
        f"`sk.compare`, an SVM with nested tuning, {image_count} images": time_call(compare, tuned),
        f"`sk.check_claims` and its report, {image_count} images": time_call(
            lambda: sk.write_report(sk.check_claims(study, claims), directory / "claims")
        ),
    }


def _time_calibration(directory, image_count, model):
    dataset = _draw_dataset(directory / "images", range(image_count))
    with mock.patch.dict(os.environ, SKINNB_CACHE=str(directory / "cache")):
        seconds = time_call(sk.load_model(model).recalibrate, dataset)
    cost = run_skinnb("calibrate", model, directory / "images", "--out", directory / "model")
    return {
        f"`Model.recalibrate`, a `paper_a` model, {image_count} images": seconds,
        "The same by `calibrate`": cost.seconds,
    }


def _time_marking(directory, student_count):
    """Each submission of lesson 5 has the right answers, and no two have the same function."""
    run_skinnb("assign", 5, "--out", directory)
    notebook = nbformat.read(next(directory.glob("*.ipynb")), 4)
    cells = {cell.metadata.get("nbgrader", {}).get("grade_id"): cell for cell in notebook.cells}
    (returned := directory / "returned").mkdir()
    for student in range(student_count):
        for exercise in load_exercises(5):
            cell = cells[f"exercise-{exercise.number.replace('.', '-')}"]
            cell.source = exercise.solution.replace("):\n", f"):\n    student = {student}\n")
        nbformat.write(notebook, returned / f"{student}.ipynb")
    cost = run_skinnb("mark", returned, "--lessons", 5, "--out", directory / "marks")
    return {f"`mark` in the sandbox, {student_count} students": cost.seconds}


def _draw_dataset(directory, seeds):
    """Write a small synthetic image for each of ``seeds``, with two for each patient."""
    directory.mkdir(parents=True)

    def draw_image(seed):
        label = "nevus" if seed % 3 else "melanoma"
        _render_lesion(label, seed).save(directory / f"image{seed}.jpg")
        return f"image{seed}", label, f"P{seed // 2}", 20 + seed // 2 % 61, "FM"[seed // 2 % 2]

    columns = ["image_id", "diagnosis", "patient_id", "age", "sex"]
    table = pd.DataFrame(map_parallel(draw_image, seeds), columns=columns)
    table.to_csv(directory / "labels.csv", index=False)
    return sk.open_dataset(directory)


@functools.cache
def _render_lesion(label, seed):
    image, _ = sk.synthetic.render(sk.synthetic.sample(label, seed), size=(96, 128))
    return Image.fromarray(image)
