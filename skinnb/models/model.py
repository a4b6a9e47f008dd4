"""A fitted method: predicting with it, saving it and loading it."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from skinnb._runtime.outputs import Outputs
from skinnb._runtime.paths import expand_path
from skinnb._runtime.tensor_files import Arrays
from skinnb._runtime.warning_filters import guard_warning_filters
from skinnb.data.dataset import Case, Dataset
from skinnb.data.failures import Failure, map_cases
from skinnb.data.images import read_case_image, read_mask
from skinnb.errors import InputError
from skinnb.models import model_files
from skinnb.models.decision import DecisionThreshold, apply_recalibration
from skinnb.models.embedding import Embedder, pool_views
from skinnb.models.extractors import FeatureBlock, get_function_name
from skinnb.models.fine_tuned_vgg import FineTunedVGG16
from skinnb.models.image_score import (
    CLINICAL_PHOTOGRAPH,
    OUT_OF_DISTRIBUTION,
    SENSITIVITY,
    ImageScore,
)
from skinnb.models.kernel_ridge import KernelRidgeClassifier
from skinnb.models.linear_head import LinearHead
from skinnb.models.methods import Method
from skinnb.models.model_files import CARD, CLASSIFIER, SEGMENTER, TRAINED_CLASSIFIER, Directory
from skinnb.models.novelty import NoveltyDetector
from skinnb.models.perceptual_hash import matches_any_hash
from skinnb.models.rows import Rows
from skinnb.models.serialization import decode_value, encode_value
from skinnb.models.table_features import MetadataFeatures, read_block_cells

type Metadata = Mapping[str, Any] | pd.Series | pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A classifier from :func:`skinnb.fit` or :func:`skinnb.load_model`.

    Attributes
    ----------
    method : str
        The name of a built-in method, or ``"custom"``.
    classes : list of str
    options : dict
        Every setting of its preprocessing and training.
    card : str
        What it is, what it was trained on, and its limits.
    definition : Method
        Its masks, extractors and harmonisation.
    estimator : scikit-learn classifier
        The fitted estimator.
    threshold : DecisionThreshold or None
        The ``positive`` classes, and the ``value`` of their summed probability from which
        ``predict`` decides for them.
    failures : list
        The images that ``fit`` could not use.
    """

    method: str
    classes: list[str]
    options: dict[str, Any]
    card: str
    definition: Method
    estimator: BaseEstimator
    detector: NoveltyDetector | None
    hashes: np.ndarray
    threshold: DecisionThreshold | None = None
    recalibration: np.ndarray | None = None
    # Predicts 1 for a clinical photograph, from the same vectors as `detector`.
    modality_classifier: BaseEstimator | None = None
    failures: Sequence[Failure] = ()

    def __repr__(self) -> str:
        return f"<Model {self.method!r} of {', '.join(self.classes)}>"

    def predict(
        self,
        image: np.ndarray,
        *,
        metadata: Metadata | None = None,
        mask: np.ndarray | None = None,
    ) -> ImageScore:
        """Score a (height, width, 3) uint8 RGB image, as :func:`skinnb.predict` does."""
        return self._score_image(image, self._extract_features(image, metadata, mask))

    def predict_dataset(
        self, dataset: Dataset, table: pd.DataFrame | None = None, *, progress: bool = False
    ) -> list[ImageScore | Failure]:
        """Return each image's score, or a Failure with the ``message`` of an unusable one.

        Metadata and reference masks come from ``dataset``. If the method had a DataFrame as a
        block, ``table`` has those columns, and is indexed by image id.
        """
        cells = read_block_cells(self.definition.table_blocks, dataset, table)
        for block in self.definition.table_blocks:
            block.parse(cells)  # refuses a wrong value before the long work
        row_indices = {case.image_id: index for index, case in enumerate(dataset)}

        def predict_case(case: Case) -> ImageScore:
            metadata = cells.take([row_indices[case.image_id]])
            mask = read_mask(case) if self.definition.masks == "reference" else None
            image = read_case_image(case)
            features = self._extract_features(image, metadata, mask, check_categories=False)
            return self._score_image(image, features)

        with guard_warning_filters():
            return list(map_cases(predict_case, dataset.cases, title="Scoring", progress=progress))

    def recalibrate(
        self,
        dataset: Dataset,
        *,
        table: pd.DataFrame | None = None,
        label_map: Mapping[str, str | None] | None = None,
        positive: str | Sequence[str] | None = None,
        sensitivity: float = SENSITIVITY,
        progress: bool = False,
    ) -> "Model":
        """Return a copy whose calibration and threshold are refitted on a clinic's own images.

        It fits one temperature and an intercept for each class, and leaves the classifier as it is.
        A test split, and images that the model has seen or does not score, are excluded. The copy
        marks the others as ``in_training``, so measure it on further images.

        Parameters
        ----------
        dataset : Dataset
            Labelled with the model's classes, in the proportions that the clinic sees. It needs 5
            positive and 5 negative lesions, and 19 positive ones to support a sensitivity of 0.95.
        table : DataFrame, optional
            As for :meth:`predict_dataset`.
        label_map : dict, optional
            Renames the classes of ``dataset`` first, as :meth:`Dataset.map_labels` does.
        positive : str or list of str, optional
            The classes on the positive side of the decision. By default, the model's.
        sensitivity : float
            What the threshold should reach on new images.
        progress : bool
            Show progress bars.
        """
        from skinnb.models.recalibration import recalibrate_model

        mapped = dataset.map_labels(label_map or {}, strict=False)
        return recalibrate_model(self, mapped, table, positive, sensitivity, progress)

    def explain(self, image: np.ndarray) -> tuple[ImageScore, dict[str, np.ndarray]]:
        """Score an image with a saliency map for each class, as :func:`skinnb.explain` does."""
        match self.definition.extractors, self.estimator:
            case [Embedder() as embedder], (KernelRidgeClassifier() | LinearHead()) as head if (
                self.definition.masks != "reference"
            ):
                prepared, given_mask = self.definition.blocks[0].prepare(image)
                views, mask = embedder.compute_view_maps(prepared, given_mask)
                features = pool_views(views)[None]
                gradients = head.compute_log_proba_gradients(features[0])
                maps = embedder.compute_saliency(prepared, views, mask, head.mean_, gradients)
                maps = [cv2.resize(each, image.shape[1::-1]) for each in maps]
            case _, FineTunedVGG16() as network:
                features = self._extract_features(image)
                maps = network.compute_saliency(features, image.shape)
            case _:
                raise InputError(f"The method {self.method!r} has no saliency map. Use `predict`.")
        score = self._score_image(image, features)
        saliency = dict(zip(self.estimator.classes_, maps, strict=True))
        factor = np.nan if score.unfamiliar else 1
        return score, {name: factor * saliency[name] for name in self.classes}

    def score_rows(self, X: Rows) -> list[ImageScore]:
        """Score (n, d) features ``X``. Without the images, ``in_training`` is always False."""
        probabilities, embeddings = self._predict_and_embed(X)
        novelty = self._compute_novelty(embeddings)
        reasons = np.where(novelty > 1, OUT_OF_DISTRIBUTION, "")
        if self.modality_classifier is not None:
            # Out of distribution, it would call a screenshot or a cat a photograph of skin.
            is_photograph = self.modality_classifier.predict(embeddings) == 1
            reasons = np.where(is_photograph & (novelty <= 1), CLINICAL_PHOTOGRAPH, reasons)
        return list(map(self._make_score, probabilities, novelty.tolist(), reasons.tolist()))

    def is_training_image(self, image: np.ndarray) -> bool:
        return matches_any_hash(image, self.hashes)

    def save(self, folder: Directory) -> None:
        """Write the model and its card to a directory that does not hold a model yet."""
        functions = self.definition.functions
        if len(set(map(get_function_name, functions))) < len(functions):
            raise InputError("A model's functions are stored by name. Give each a name of its own.")
        arrays: Arrays = {}
        stored_names = (field.name for field in fields(self) if field.name != "failures")
        description = {name: encode_value(getattr(self, name), arrays) for name in stored_names}
        with make_model_outputs(expand_path(folder)).stage() as staging:
            (staging / CARD).write_text(self.card, "utf-8", errors="backslashreplace")
            if "learned" in self.definition.mask_sources:  # A later release may ship another.
                shutil.copyfile(self.definition.segmenter / SEGMENTER, staging / SEGMENTER)
            model_files.write_file(staging, CLASSIFIER, arrays, description=json.dumps(description))

    def _extract_features(
        self,
        image: np.ndarray,
        metadata: Metadata | None = None,
        mask: np.ndarray | None = None,
        *,
        check_categories: bool = True,
    ) -> Rows:
        if (mask is None) == (self.definition.masks == "reference"):
            raise InputError("Pass `mask` if, and only if, the model's `masks` are 'reference'.")
        if isinstance(metadata, pd.DataFrame):
            cells = metadata
        else:
            cells = pd.DataFrame([{} if metadata is None else dict(metadata)])
        if len(cells) != 1:
            raise InputError(f"`metadata` must be this image's one row, got {len(cells)} rows.")

        def extract_block(block: FeatureBlock) -> tuple[Rows, list[str]]:
            extractor = block.extractor
            if isinstance(extractor, MetadataFeatures):
                row = extractor.parse(cells.rename(columns=str), check_categories=check_categories)
                return row, extractor.get_names()
            prepared, own_mask = block.prepare(image)
            features = extractor.extract(prepared, own_mask if mask is None else mask > 0)
            return features[None], extractor.get_names()

        return self.definition.join_blocks([*map(extract_block, self.definition.blocks)])[0]

    def _compute_novelty(self, embeddings: np.ndarray) -> np.ndarray:
        if self.detector is None:
            return np.full(len(embeddings), np.nan)
        if self.definition.functions:  # They may return NaN for a missing value.
            embeddings = np.where(np.isnan(embeddings), self.detector.mean_, embeddings)
        return self.detector.compute_novelty(embeddings)

    def _score_image(self, image: np.ndarray, features: Rows) -> ImageScore:
        (score,) = self.score_rows(features)
        return replace(score, in_training=self.is_training_image(image))

    def _predict_and_embed(self, X: Rows) -> tuple[np.ndarray, np.ndarray]:
        probabilities, embeddings = predict_and_embed(self.definition, self.estimator, X)
        order = [self.estimator.classes_.tolist().index(name) for name in self.classes]
        if self.recalibration is None:
            return probabilities[:, order], embeddings
        return apply_recalibration(probabilities[:, order], self.recalibration), embeddings

    def _make_score(self, probabilities: np.ndarray, novelty: float, reason: str) -> ImageScore:
        decision = None
        if reason:
            probabilities = np.full(len(self.classes), np.nan)
        elif self.threshold:
            decision = bool(self.threshold.apply(probabilities, self.classes))
        by_class = dict(zip(self.classes, probabilities.tolist(), strict=True))
        return ImageScore(by_class, bool(reason), novelty, decision=decision, reason=reason)


def load_model(folder: Directory, functions: Callable | Sequence[Callable] = ()) -> Model:
    """Open a model that ``fit``, ``calibrate`` or ``train`` made. No stored code is run.

    Estimators of other libraries are stored by skops. Under another version of scikit-learn than
    the one that fitted them, loading warns that their results may be invalid: fit them again. As
    skops warns, a tampered decision tree can still crash Python.

    Parameters
    ----------
    folder : path
    functions : callable or list of them, optional
        Your own functions and estimator classes that the method used, under the names that they
        had. The file holds only those names.

    Examples
    --------
    >>> import tempfile
    >>> import skinnb as sk
    >>> sk.fit(sk.synthetic.ph2_like(), "paper_a").save(directory := tempfile.mkdtemp())
    >>> load_model(directory)
    <Model 'paper_a' of atypical_nevus, common_nevus, melanoma>
    """
    names = (CLASSIFIER, TRAINED_CLASSIFIER)
    name = next((name for name in names if (expand_path(folder) / name).exists()), CLASSIFIER)
    functions = [functions] if callable(functions) else functions
    build = partial(_build_model, functions=functions) if functions else _build_model
    return model_files.load_file(folder, name, build)


def make_model_outputs(directory: Path) -> Outputs:
    """Check that ``directory`` is writable and holds no model, which is never replaced."""
    names = (CLASSIFIER, TRAINED_CLASSIFIER, SEGMENTER, CARD)
    return Outputs("fit", directory, names, overwrite=False)


def predict_and_embed(
    method: Method, estimator: BaseEstimator, X: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities for ``X``, and the vectors in which novelty is measured.

    Those leave out what comes from tables. Of an embedding they take only the first view, which is
    the whole image with its colours unchanged.
    """
    if hasattr(estimator, "predict_and_embed"):
        return estimator.predict_and_embed(X)
    if isinstance(X, pd.DataFrame):
        names = X.columns.get_level_values(-1)
        embedders = (each for each in method.extractors if isinstance(each, Embedder))
        is_view = names.isin(
            [name for each in embedders for name in each.get_names()[: each.widths[0]]]
        )
        vectors = X.loc[:, is_view if is_view.any() else ~names.isin(method.table_columns)]
        return estimator.predict_proba(X), vectors.to_numpy(float)
    has_views = isinstance(estimator, KernelRidgeClassifier) and estimator.widths
    return estimator.predict_proba(X), X[:, : estimator.widths[0]] if has_views else X


def _build_model(
    directory: Path, arrays: Arrays, metadata: dict[str, str], functions: Sequence[Callable] = ()
) -> Model:
    if metadata["format_version"] == "1":
        from skinnb.models.migrations import migrate_model  # slow to import

        parts = migrate_model(directory, arrays, metadata)
    else:
        description = json.loads(metadata["description"])
        parts = {name: decode_value(data, arrays, functions) for name, data in description.items()}
    definition = replace(parts["definition"], segmenter=directory)
    if "learned" in definition.mask_sources:
        model_files.compute_digest(directory, SEGMENTER)  # fails now if the file is unusable
    return Model(**parts | {"definition": definition})
