"""Commands import only the large libraries that they use."""

import subprocess
import sys

import pandas as pd
import pytest

pytestmark = pytest.mark.slow
LARGE_LIBRARIES = {
    "huggingface_hub",
    "joblib",
    "matplotlib",
    "numba",
    "pandas",
    "scipy.optimize",
    "scipy.stats",
    "sklearn",
    "tensorflow",
}
PROGRAM = """
import sys, skinnb.cli
assert skinnb.cli.main(sys.argv[1:]) == 0
print(*sys.modules)
"""


def find_large_imports(*arguments):
    command = [sys.executable, "-c", PROGRAM, *arguments]
    module_names = subprocess.check_output(command, encoding="utf-8").splitlines()[-1].split()
    return LARGE_LIBRARIES.intersection(module_names)


def test_score_imports_only_what_its_report_needs(tmp_path, rng):
    table = pd.DataFrame({"image": [f"image{number}" for number in range(40)]})
    predictions, labels = tmp_path / "predictions.csv", tmp_path / "labels.csv"
    table.assign(melanoma=rng.random(40)).to_csv(predictions, index=False)
    table.assign(diagnosis=["melanoma", "nevus"] * 20).to_csv(labels, index=False)
    arguments = "score", predictions, "--labels", labels, "--out", tmp_path / "report"
    assert find_large_imports(*arguments) == {"matplotlib", "pandas"}


def test_features_imports_numba_only_to_compute(study, tmp_path, empty_cache):
    arguments = "features", study / "melanoma" / "case20.png", "--out", tmp_path / "features.csv"
    assert find_large_imports(*arguments) == {"joblib", "numba"}
    assert find_large_imports(*arguments) == {"joblib"}


def test_predict_imports_nothing_that_fits_compiles_or_draws(study, tmp_path):
    arguments = "predict", study / "melanoma" / "case20.png", "--out", tmp_path / "scores.csv"
    assert find_large_imports(*arguments) == {"joblib", "pandas", "sklearn"}
