"""The result of a review for data leakage."""

import pandas as pd

from skinnb.evaluation.results import Record, Results
from skinnb.metrics import Estimate

MISTAKES = {
    "none": "No mistake",
    "selection": "Selecting features outside the folds",
    "seeds": "Reporting the best of 10 splits",
    "patients": "Splitting by image, not by patient",
    "oversampling": "Oversampling minority classes before the split",
    "copies": "Copying each image 4 times before the split",
    "augmentation": "Augmenting before the split",
    "training": "Scoring on the training images",
}


class ReviewOptions(Record):
    """The classifier's ``repr``, the number of folds, and any accuracy that the paper reported."""

    estimator: str
    folds: int
    reported: float | None = None


class Review(Results):
    """The ``honest`` accuracy with its interval over patients, and that under each mistake."""

    options: ReviewOptions
    honest: Estimate
    accuracies: dict[str, float]
    verdict: str

    def table(self) -> pd.DataFrame:
        """Return the accuracy under each mistake, and its difference from the honest one."""
        accuracies = pd.Series(self.accuracies).rename(MISTAKES)
        return pd.DataFrame({"Accuracy": accuracies, "Inflation": accuracies - self.honest.value})

    def __repr__(self) -> str:
        return f"{self.table().to_string(float_format='{:.3f}'.format)}\n\n{self.verdict}"
