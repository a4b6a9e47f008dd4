"""The shipped classifier. Its probabilities describe an image, and are not a diagnosis."""

import numpy as np

from skinnb.models.image_score import ImageScore
from skinnb.models.model import Metadata, Model, load_model
from skinnb.models.model_files import SHIPPED, Directory


def predict(
    image: np.ndarray,
    *,
    model: Directory | Model = SHIPPED,
    metadata: Metadata | None = None,
    mask: np.ndarray | None = None,
) -> ImageScore:
    """Score a dermoscopy image with the trained classifier. The result is not a diagnosis.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
        RGB, with at least 32 pixels on each side.
    model : path or Model
        From ``fit``, ``calibrate`` or ``train``, to use in place of the shipped model.
    metadata : dict or Series, optional
        If the model's method has :class:`MetadataFeatures` or a DataFrame as a block: this image's
        value in each of their columns, such as ``{"age": 60, "sex": None}`` or ``table.loc[id]``.
    mask : (height, width) array of bool, optional
        The lesion, if the model was fitted with ``masks="reference"``.

    Returns
    -------
    ImageScore
        ``probabilities`` maps the model's classes, by default melanoma, nevus,
        seborrheic_keratosis, other_cancer and other_benign, to numbers that sum to 1. They are NaN
        if the image is ``unfamiliar``, and ``reason`` then says why: it is a clinical photograph,
        or its ``novelty`` is above 1. ``decision`` is whether it reaches the model's threshold.
        ``in_training`` marks an image that the model was trained or recalibrated on.

    Examples
    --------
    >>> score = predict(np.zeros((192, 256, 3), np.uint8))  # a black image is no lesion
    >>> score.unfamiliar, score.probabilities["melanoma"]
    (True, nan)
    """
    loaded = model if isinstance(model, Model) else load_model(model)
    return loaded.predict(image, metadata=metadata, mask=mask)


def explain(
    image: np.ndarray, *, model: Directory = SHIPPED
) -> tuple[ImageScore, dict[str, np.ndarray]]:
    """Score an image as :func:`predict` does, and show which regions raise each probability.

    Parameters
    ----------
    image : (height, width, 3) array of uint8
        RGB, with at least 32 pixels on each side.
    model : path
        A directory from ``skinnb fit`` or ``skinnb train``, to use in place of the shipped model.

    Returns
    -------
    score : ImageScore
    saliency : dict of (height, width) arrays of float
        Grad-CAM for each class, summed over the views. It is positive where the image, compared
        with the average training image, raises the class's log-probability. It is NaN for an
        unfamiliar image.

    Examples
    --------
    >>> import skinnb as sk
    >>> image, mask = sk.synthetic.render(sk.synthetic.Lesion(seed=1))
    >>> heat = abs(explain(image)[1]["melanoma"])
    >>> bool(heat[mask].mean() > heat[~mask].mean())
    True
    """
    return load_model(model).explain(image)
