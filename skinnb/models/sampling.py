"""Augmented training batches for the shipped classifier. Each depends only on its step."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from skinnb.augmentation import draw_scale, jitter_colours, transform
from skinnb.models.views import (
    Orientation,
    apply_colour_constancy,
    make_square_box,
    recompress,
    resize_region,
)
from skinnb.recipe import TuningRecipe


class LocatedLesion(NamedTuple):
    """An image, and the (left, top, width, height) rectangle around its lesion."""

    image: np.ndarray
    rectangle: Sequence[int]


class BatchSampler:
    """Draws ``lesions``, each with a probability of 1 / sqrt(the size of its class).

    ``truth`` and ``source`` are indices, and ``teacher`` has each lesion's held-out class
    probabilities from another model. A source's log class proportions are its intercepts. They are
    added to the logits in training, so the network gains nothing by recognising a camera.
    """

    def __init__(
        self,
        lesions: Sequence[LocatedLesion],
        truth: np.ndarray,
        source: np.ndarray,
        teacher: np.ndarray,
        recipe: TuningRecipe,
    ) -> None:
        self._lesions, self._recipe = lesions, recipe
        self.step_count = -(-recipe.epochs * len(lesions) // recipe.batch_size)
        labels = np.eye(teacher.shape[1])[truth]
        class_sizes = labels.sum(axis=0) + 1
        self._draw_probabilities = _normalise_rows(class_sizes[truth] ** -0.5)
        counts = np.eye(source.max() + 1)[source].T @ labels + 1
        proportions = _normalise_rows(counts * class_sizes**-0.5)[source]
        self._intercepts = np.log(proportions, dtype=np.float32)
        # By Bayes's rule, from the pooled class proportions to those of the lesion's source.
        soft_labels = _normalise_rows(teacher / class_sizes * proportions)
        self._targets = (labels + recipe.distillation * (soft_labels - labels)).astype(np.float32)

    def draw_indices(self, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self._lesions), self._recipe.batch_size, p=self._draw_probabilities)

    def make_batch(self, step: int) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """Return ((uint8 images, intercepts), target probabilities) for ``step``."""
        recipe, rng = self._recipe, np.random.default_rng([self._recipe.seed, step])
        indices = self.draw_indices(rng)
        views = [
            crop_randomly(self._lesions[index], rng)
            if rng.random() < recipe.crop_rate
            else self._lesions[index].image
            for index in indices
        ]
        images = np.stack([augment_view(view, recipe.size, rng) for view in views])
        return (images, self._intercepts[indices]), self._targets[indices]


def crop_randomly(lesion: LocatedLesion, rng: np.random.Generator) -> np.ndarray:
    """Return a colour-balanced crop around ``lesion``, with a random margin."""
    box = make_square_box(lesion.rectangle, lesion.image.shape, margin=rng.uniform(0, 0.3))
    return apply_colour_constancy(lesion.image)[box]


def augment_view(view: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return ``view`` at ``size`` by ``size``, as another camera might have taken it."""
    transformed = transform(
        view,
        rotation=rng.uniform(-45, 45) * rng.integers(2),
        shift_x=rng.uniform(-0.05, 0.05),
        shift_y=rng.uniform(-0.05, 0.05),
        shear=rng.uniform(-0.1, 0.1),
        zoom=np.exp(rng.uniform(-0.1, 0.25)),
    )
    if rng.random() < 0.2:
        factor = rng.uniform(0.5, 1)
        reduced = cv2.resize(transformed, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        transformed = recompress(reduced, int(rng.integers(60, 96)))
    image = resize_region(transformed, (size, size))
    if rng.random() < 0.1:
        image = draw_scale(image, rng)
    saturation = np.exp(rng.normal(0, 0.2))
    image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)
    flipped = tuple(np.flatnonzero(rng.integers(2, size=2)).tolist())
    return Orientation(bool(rng.integers(2)), flipped).apply(jitter_colours(image, rng))


def _normalise_rows(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)
