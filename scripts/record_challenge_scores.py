"""Record the metrics of the ISIC challenges' own scorer on seeded files, for tests/evaluation.

It needs an environment of its own, with ``isic-challenge-scoring`` and ``pandas<3``.
"""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

RECORD = Path(__file__).parents[1] / "tests" / "evaluation" / "challenge_scores.json"
CLASSES = ("MEL", "NV", "BCC", "UNK")


def write_inputs(directory: Path) -> None:
    """Write random scores with many ties, and masks whose overlap decreases to none."""
    rng = np.random.default_rng(0)
    truth = np.eye(4)[rng.integers(7, size=200) % 4]
    scores = (0.3 * truth + 0.7 * rng.random(truth.shape)).round(1)
    weights = (np.arange(200)[:, None] % 9 > 0) * [1.0, 1.0]
    for name, header, rows in (
        ("truth", (*CLASSES, "score_weight", "validation_weight"), np.hstack([truth, weights])),
        ("submission", CLASSES, scores),
    ):
        lines = [",".join([f"ISIC_{n:07}", *map(str, row)]) for n, row in enumerate(rows.tolist())]
        (directory / f"{name}.csv").write_text("\n".join([",".join(["image", *header]), *lines]))

    for name in ("truth", "submission"):
        (directory / name).mkdir()
        for number in range(12):
            mask, shift = Image.new("L", (96, 64)), 2 * number * (name == "submission")
            if shift < 22:
                ImageDraw.Draw(mask).ellipse((20 + shift, 15, 60 + shift, 40 + number), 255)
            mask.save(directory / name / f"ISIC_{number:07}_segmentation.png")


if __name__ == "__main__":
    import isic_challenge_scoring as isic

    with tempfile.TemporaryDirectory() as name:
        write_inputs(directory := Path(name))
        metric = isic.ClassificationMetric.BALANCED_ACCURACY
        tables = (directory / "truth.csv", directory / "submission.csv")
        classes = isic.ClassificationScore.from_file(*tables, metric)
        masks = isic.SegmentationScore.from_dir(directory / "truth", directory / "submission")
    record = {
        "version": version("isic-challenge-scoring"),
        "balanced_accuracy": classes.overall,
        "classes": classes.per_category.to_dict("index"),
        "masks": masks.macro_average.to_dict(),
    }
    RECORD.write_text(json.dumps(record) + "\n")
