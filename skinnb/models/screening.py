"""Fitting the two checks that decide whether the shipped classifier scores an image."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skinnb.data.dataset import Case, Dataset
from skinnb.data.failures import map_cases, raise_on_failure
from skinnb.data.images import read_case_image
from skinnb.models.embedding import Embedder, pool_views
from skinnb.models.linear_head import LinearHead
from skinnb.models.novelty import NoveltyDetector
from skinnb.models.sampling import augment_view
from skinnb.models.views import make_sharp_view

IMAGES_PER_SOURCE = 500
# Of dermoscopic images from a source that the modality classifier did not train on.
FALSE_POSITIVE_RATE = 0.01


def fit_screening(
    embedder: Embedder, dermoscopy: Dataset, photographs: Sequence[Case], *, progress: bool = False
) -> tuple[NoveltyDetector, LinearHead | None]:
    """Return the novelty detector and, given ``photographs``, the modality classifier.

    Both see each image as it is and augmented, so that a ruler, a grid or a colour cast is neither
    novel nor a sign of a photograph.
    """
    shuffled = pd.Series(dermoscopy.column("source")).sample(frac=1, random_state=0)
    sources = shuffled.groupby(shuffled).head(IMAGES_PER_SOURCE)
    cases = [dermoscopy[index] for index in sources.index]
    embeddings = _embed_with_copy(embedder, [*cases, *photographs], progress)
    negatives, positives = np.split(embeddings, [len(cases)])
    detector = NoveltyDetector(margin=1.25).fit(np.concatenate(negatives))
    if not photographs or sources.nunique() < 2:
        return detector, None
    return detector, fit_modality_classifier(negatives, sources.to_numpy(), positives)


def fit_modality_classifier(
    dermoscopy: np.ndarray, sources: np.ndarray, photographs: np.ndarray
) -> LinearHead:
    """Fit logistic regression to (n, copies, d) embeddings, whose first copy is not augmented.

    Its intercept gives ``FALSE_POSITIVE_RATE`` when each of ``sources`` is left out in turn.
    """
    regression = LogisticRegression(alpha=100, class_weight="balanced", max_iter=1000)
    unfitted = make_pipeline(StandardScaler(), regression)

    def fit_sources(is_included: np.ndarray) -> Pipeline:
        negatives, positives = np.concatenate(dermoscopy[is_included]), np.concatenate(photographs)
        y = np.repeat([0, 1], [len(negatives), len(positives)])
        return clone(unfitted).fit(np.vstack([negatives, positives]), y)

    held_out_logits = [
        fit_sources(sources != name).decision_function(dermoscopy[sources == name, 0])
        for name in np.unique(sources)
    ]
    classifier = fit_sources(np.ones(len(sources), bool))
    classifier[-1].intercept_ -= np.quantile(np.hstack(held_out_logits), 1 - FALSE_POSITIVE_RATE)
    return convert_to_head(classifier)


def convert_to_head(classifier: Pipeline) -> LinearHead:
    """Fold a scaler into the binary logistic regression after it. The result loads faster."""
    scaler, regression = classifier
    weights = regression.coef_[0] / scaler.scale_
    intercept = regression.intercept_[0] - scaler.mean_ @ weights
    return LinearHead(
        regression.classes_, np.outer(weights, [0, 1]), np.array([0, intercept]), scaler.mean_
    )


def _embed_with_copy(embedder: Embedder, cases: Sequence[Case], progress: bool) -> np.ndarray:
    """Return the (n, 2, d) embeddings of each whole image, and of an augmented copy."""
    view, seeds = embedder.views[0], {case.image_id: seed for seed, case in enumerate(cases)}

    def embed_case(case: Case) -> list[np.ndarray]:
        image = make_sharp_view(read_case_image(case), embedder.rows or view.size[0])
        copy = augment_view(image, max(view.size), np.random.default_rng(seeds[case.image_id]))
        full_mask = np.ones(view.size, bool)
        return [pool_views([view.shares(x, full_mask, embedder.updates)]) for x in (image, copy)]

    results = map_cases(embed_case, cases, title="Screening", progress=progress)
    return np.array(list(raise_on_failure(results)))
