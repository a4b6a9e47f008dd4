"""The data that a lesson runs on: real images where the reader has them, else synthetic ones."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import matplotlib.style
import numpy as np
import pandas as pd
from IPython import get_ipython

from skinnb.data import synthetic
from skinnb.data.dataset import ISIC_CLASSES, PH2_CLASSES, Case, Dataset
from skinnb.data.decoding import Source
from skinnb.data.folders import find_isic2017, find_ph2
from skinnb.data.images import read_case_image, read_image, read_mask
from skinnb.features import FeatureOptions, extract
from skinnb.models.extraction import FeatureTable, feature_table
from skinnb.preprocessing import WORKING_SIDE, remove_frame, resize_mask, to_working_scale
from skinnb.replication.isic2017 import read_arrays
from skinnb.replication.stages import select_columns, select_stage
from skinnb.report import plots
from skinnb.report.page import Plot
from skinnb.segmentation import segment
from skinnb.teaching.display import show

# On ISIC-2017, paper A's stages are nevus against the rest, then keratosis against melanoma.
ISIC_ORDER = ("nevus", "seborrheic_keratosis", "melanoma")


@dataclass(frozen=True, eq=False)
class Sample:
    """One image at PH2's scale, without its frame. ``reference`` is its reference mask, if any.

    ``unscaled`` is the image as decoded, for models that do their own scaling.
    """

    name: str
    image: np.ndarray
    reference: np.ndarray | None = None
    label: str | None = None
    unscaled: np.ndarray | None = None

    @classmethod
    def of(cls, case: Case) -> "Sample":
        """Read the image and the mask of ``case``."""
        decoded = read_case_image(case)
        image = remove_frame(to_working_scale(decoded))
        reference = resize_mask(read_mask(case), image.shape) if case.mask_path else None
        return cls(case.image_id, image, reference, case.label, decoded)

    @classmethod
    def read(cls, file: Source, name: str) -> "Sample":
        """Read an image from ``file``, a path or a stream, and call it ``name``."""
        decoded = read_image(file, at_least=WORKING_SIDE)
        return cls(name, remove_frame(to_working_scale(decoded)), unscaled=decoded)

    @property
    def as_read(self) -> np.ndarray:
        return self.image if self.unscaled is None else self.unscaled

    @cached_property
    def mask(self) -> np.ndarray:
        """The reference mask, or else the one that k-means finds."""
        return segment(self.image) if self.reference is None else self.reference

    @cached_property
    def features(self) -> pd.Series:
        return pd.Series(extract(self.as_read), FeatureOptions().names())

    def patch(self, side: int = 128) -> np.ndarray:
        """Return a square of ``side`` pixels around the lesion's centroid."""
        side = min(side, *self.mask.shape)
        corner = np.argwhere(self.mask[::4, ::4]).mean(axis=0).astype(int) * 4 - side // 2
        top, left = np.clip(corner, 0, np.array(self.mask.shape) - side)
        return self.image[top : top + side, left : left + side].copy()


@dataclass(frozen=True)
class Course:
    """A lesson's data set, with its classes in ``order`` from normal to malignant."""

    dataset: Dataset
    order: Sequence[str]

    @property
    def source(self) -> str:
        return f"{self.dataset.name} images"

    @cached_property
    def examples(self) -> list[Case]:
        """Five cases of each class, from the most malignant class to the least."""
        return [case for label in self.order for case in self.get_cases(label)[:5]][::-1]

    def get_cases(self, label: str) -> list[Case]:
        return [case for case in self.dataset if case.label == label]

    def sample(self, label: str = "melanoma", number: int = 0) -> Sample:
        """Read the image at the index ``number`` among those of the class ``label``."""
        return Sample.of(self.get_cases(label)[number])

    def open(self, path: Path | str) -> Sample:
        """Read an image of your own from ``path``."""
        return Sample.read(path, Path(path).name)

    @cached_property
    def table(self) -> FeatureTable:
        """Paper A's features with GARCH to level 4. An image with no lesion found is left out."""
        table = feature_table(self.dataset, FeatureOptions(levels=4))
        for failure in table.failures:
            print(f"Left out: {failure.message}")
        return table

    @property
    def features(self) -> pd.DataFrame:
        """Paper A's features with its own hyperparameters: GARCH to level 3."""
        return select_columns(self.table.features)

    @property
    def labels(self) -> np.ndarray:
        """The class of each row of ``features``."""
        return self.table.dataset.labels

    def stage(self, number: Literal[1, 2], *, levels: int = 3) -> tuple[pd.DataFrame, np.ndarray]:
        """Return a stage's features and labels: 1 is abnormal in stage 1, and malignant in 2."""
        features = select_columns(self.table.features, levels=levels)
        return select_stage(features, self.labels, f"stage{number}", self.order)

    def arrays(self, split: str, per_class: int, size: tuple[int, int]) -> tuple[np.ndarray, ...]:
        """Return ``per_class`` images of ``split`` as (n, *size, 3) uint8, and class indices."""
        return read_arrays(sample_balanced(self.dataset.split(split), per_class), size)

    def show(self, item: Plot | pd.DataFrame, *, caption: str = "") -> None:
        """Show a plot, or a table with its ``caption``, labelled with the data set's name."""
        show(item, source=self.source, caption=caption)


def start(paper: Literal["A", "B"] = "A", *, networks: bool = False) -> Course:
    """Set the plotting style, choose the data set for ``paper``'s lessons, and print its name.

    ``networks`` loads TensorFlow. Without it, the cells marked "# needs TensorFlow" are skipped.
    """
    matplotlib.style.use(plots.STYLE)
    np.set_printoptions(precision=3, suppress=True, legacy="1.25")
    if paper == "A" and (ph2 := find_ph2()):
        course = Course(ph2, PH2_CLASSES)
    elif isic := find_isic2017():
        course = Course(sample_balanced(isic, 60) if paper == "A" else isic, ISIC_ORDER)
    elif paper == "A":
        course = Course(synthetic.ph2_like(), PH2_CLASSES)
    else:
        course = Course(synthetic.isic_like(), ISIC_ORDER)

    description = f"{len(course.dataset)} {course.source}"
    if course.dataset.name.startswith("synthetic"):
        print(f"Data: {description}. Results on them say nothing about real skin.")
        print("For real images, run `skinnb fetch isic2017 --sample` and restart this kernel.")
    else:
        print(f"Data: {description}, all real. Classes: {', '.join(course.order)}.")
    if networks and find_spec("tensorflow"):
        import_module("skinnb.cnn")  # This silences the lesson's later `import keras`.
    elif networks and (shell := get_ipython()):
        print(
            "TensorFlow is not installed, most likely because it is not made for this computer or "
            "this Python.\nCells that run a network are skipped, and recorded results are shown."
        )
        shell.input_transformers_post.append(_skip_tensorflow_cell)
    if not gc.get_freeze_count():
        gc.freeze()  # A garbage collection over the libraries' objects would delay a redraw.
    return course


def _skip_tensorflow_cell(cell: list[str]) -> list[str]:
    needs_tensorflow = any("# needs TensorFlow" in line for line in cell)
    return ['print("Skipped: this cell needs TensorFlow.")\n'] if needs_tensorflow else cell


def sample_balanced(dataset: Dataset, per_class: int) -> Dataset:
    """Sample up to ``per_class`` cases of each ISIC class, preferring those with masks."""
    shuffled = [dataset[i] for i in np.random.default_rng(0).permutation(len(dataset))]
    shuffled.sort(key=lambda case: case.mask_path is None)
    cases_by_class = ([case for case in shuffled if case.label == name] for name in ISIC_CLASSES)
    selected = [case for cases in cases_by_class for case in cases[:per_class]]
    return replace(dataset, cases=sorted(selected, key=lambda case: case.image_id))
