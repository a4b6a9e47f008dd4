import base64
import csv
import io
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import skinnb as sk
from skinnb.evaluation.results import save_results
from skinnb.evaluation.study_results import ChallengeMetrics
from skinnb.metrics import Estimate
from skinnb.replication import ledger
from skinnb.report import audit, writing
from skinnb.report.rendering import format_cells

IS_MELANOMA = np.arange(40) % 2 == 0
MAGENTA = (255, 0, 255)


def read_outputs(directory):
    """Return the content of every published file by relative path."""
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def has_patient_image(content):
    """Return whether a page or an SVG file embeds any of the magenta test images."""
    for encoded in re.findall(rb'data:image/\w+;base64,([^"]+)"', content):
        image = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
        if (np.asarray(image) == MAGENTA).all(axis=2).any():
            return True
    return False


@pytest.fixture
def image_paths(tmp_path):
    Image.new("RGB", (64, 48), MAGENTA).save(tmp_path / "patient.png")
    return [tmp_path / "patient.png"] * 40


@pytest.mark.parametrize("step", [1e-5, 1e-9, 2**-53])
def test_printed_threshold_reproduces_every_decision(make_study, tmp_path, step):
    scores = 0.99961 + step * (np.arange(40) - 2)  # The first melanoma's is the threshold.
    scores[1] = scores[0] - step
    results = make_study({"saturated": scores}).results()
    expected = scores >= scores[IS_MELANOMA].min()
    assert not expected.all()

    save_results(results, tmp_path / "results.json")
    document = json.loads((tmp_path / "results.json").read_text())
    stored = document["methods"]["saturated"]["operating_point"]["threshold"]
    saved = ledger.load(tmp_path / "results.json")
    printed = format_cells(audit.operating_table(saved)).loc["saturated", "Threshold"]
    for threshold in (stored, float(printed)):
        assert ((scores >= threshold) == expected).all()


@pytest.mark.slow
def test_patients_images_are_only_on_the_private_page(make_study, image_paths, tmp_path):
    sk.write_report(make_study(paths=image_paths), tmp_path / "out")
    outputs = read_outputs(tmp_path / "out")
    assert [name for name in outputs if has_patient_image(outputs[name])] == ["private.html"]
    assert b"<h1>Private" in outputs["private.html"]
    plot_count = outputs["report.html"].count(b"<img")
    assert plot_count == sum(name.endswith(".pdf") for name in outputs) > 0


@pytest.mark.slow
def test_isic2017_report_keeps_patients_images_private(make_study, image_paths, tmp_path):
    study, recorded = make_study(paths=image_paths), sk.recorded("isic2017")
    context = {
        "recorded": recorded,
        "test": study.dataset,
        "predictions": study.predictions["good"],
    }
    writing.write_results(tmp_path, recorded, "isic2017.html", **context)
    assert has_patient_image((tmp_path / "private.html").read_bytes())
    assert not has_patient_image((tmp_path / "report.html").read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "last_table"), [("ph2", "AUC for the sign"), ("beyond", "PH2, cross-validated")]
)
def test_replication_page_has_every_claim_and_optional_section(experiment, last_table, tmp_path):
    recorded = sk.recorded(experiment)
    writing.write_results(tmp_path, recorded, f"{experiment}.html", recorded=recorded)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(f"{claim.measured:.3f}" in page for claim in recorded.claims)
    assert last_table in page
    assert not (tmp_path / "private.html").exists()


@pytest.mark.slow
def test_users_text_stays_text_without_scores_or_probabilities(make_study, tmp_path):
    name = "=<script>alert(1)</script>"
    challenge = ChallengeMetrics(balanced_accuracy=Estimate(1, 0.9, 1), classes={})
    study = make_study(
        {name: 1.0 * IS_MELANOMA},
        label_only=[name],
        challenge={name: challenge},
        coverage={name: 0.5},
        excluded_test_classes={name: 1},
    )
    page = sk.write_report(replace(study, notes=[name]), tmp_path).read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "ROC curves" not in page and "Brier" not in page
    assert "ranking metric" in page
    with (tmp_path / "tables" / "01-metrics-by-method.csv").open(encoding="utf-8") as stream:
        (row,) = csv.DictReader(stream)
    assert (row["Method"], row["Accuracy"], row["AUC"]) == (f"'{name}", "1.0", "")


@pytest.fixture
def studies(make_study, image_paths, rng):
    """Two studies whose reports have different files."""
    return {
        "first": make_study({"first": rng.uniform(size=40)}, paths=image_paths),
        "second": make_study({"second": 1.0 * IS_MELANOMA}, label_only=["second"]),
    }


def assert_outputs_of_one_run(directory):
    outputs = read_outputs(directory)
    name = json.loads(outputs["results.json"])["main"]
    (other,) = {"first", "second"} - {name}
    assert f"“{name}”".encode() in outputs["report.html"]
    assert f"{name}_answer".encode() in outputs["scores.csv"]
    assert ("private.html" in outputs) == (name == "first")
    assert any(name in path for path in outputs) and not any(other in path for path in outputs)
    return name


@pytest.mark.slow
def test_second_run_replaces_the_whole_report(studies, tmp_path):
    for name, study in studies.items():
        sk.write_report(study, tmp_path / "out")
        assert assert_outputs_of_one_run(tmp_path / "out") == name


@pytest.mark.slow
def test_concurrent_runs_leave_one_runs_files(studies, tmp_path, monkeypatch):
    """Both runs stage all of their files, one after the other, and then publish at once."""
    drawing_lock, barrier = threading.Lock(), threading.Barrier(2, timeout=120)
    write_results = writing.write_results

    def write_then_wait(*args, **kwargs):
        with drawing_lock:  # Matplotlib is not thread-safe.
            write_results(*args, **kwargs)
        barrier.wait()

    monkeypatch.setattr(writing, "write_results", write_then_wait)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(sk.write_report, studies.values(), [tmp_path / "out"] * 2))
    assert_outputs_of_one_run(tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize("interrupted_method", ["write_text", "rename"])
def test_interrupted_run_leaves_the_earlier_report(
    studies, tmp_path, monkeypatch, interrupted_method
):
    sk.write_report(studies["first"], tmp_path / "out")
    expected = read_outputs(tmp_path / "out")
    original, interrupts = getattr(Path, interrupted_method), [KeyboardInterrupt]

    def interrupt_at_report(path, *args, **kwargs):
        if path.name == "report.html" and path.parent.name != "out" and interrupts:
            raise interrupts.pop()
        return original(path, *args, **kwargs)

    monkeypatch.setattr(Path, interrupted_method, interrupt_at_report)
    with pytest.raises(KeyboardInterrupt):
        sk.write_report(studies["second"], tmp_path / "out")
    assert read_outputs(tmp_path / "out") == expected
