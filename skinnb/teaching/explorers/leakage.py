"""The explorer of data leakage: copies of an image on both sides of a split."""

import numpy as np

from skinnb.data.folds import assign_folds
from skinnb.teaching.canvas import get_canvas
from skinnb.teaching.course import Course, Sample
from skinnb.teaching.explorer import (
    Drawing,
    Explorer,
    make_dropdown,
    make_selection_slider,
    make_slider,
)
from skinnb.teaching.explorers.classification import draw_accuracy
from skinnb.teaching.figures import draw_image
from skinnb.teaching.snippets import make_snippet_runner


def copying(course: Course) -> Explorer:
    """Explore duplicates of each image, split by image or by lesion."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, copies: int, split_by: str, neighbours: int) -> Drawing:
        groups = "" if split_by == "lesion" else ", groups='independent'"
        snippet = run_snippet(
            None,
            "from sklearn.neighbors import KNeighborsClassifier",
            f"rows = np.tile(np.arange(len(course.labels)), {copies})",
            "has_melanoma = course.labels[rows] == 'melanoma'",
            f"knn = sk.paper_a_pipeline(classifier=KNeighborsClassifier({neighbours}))",
            f"cv_result = sk.cross_validate(knn, course.features.iloc[rows], has_melanoma{groups})",
            "sk.metrics.accuracy(cv_result), np.mean(~has_melanoma)",
        )
        (accuracy, majority), variables = snippet.value, snippet.variables
        fold_indices = assign_folds(variables["has_melanoma"], groups=variables["cv_result"].groups)
        is_copy = course.features.index[variables["rows"]] == sample.name
        figure, (image_ax, folds_ax, accuracy_ax) = get_canvas("ipp")
        draw_image(image_ax, sample.image, "This image")
        folds_ax.bar(range(1, 11), np.bincount(fold_indices[is_copy], minlength=10))
        folds_ax.set(xlabel="Fold", ylabel="Its copies", xticks=range(1, 11), ylim=(0, 6))
        summary = draw_accuracy(accuracy_ax, accuracy, majority, "All images: melanoma or not")
        return Drawing(figure, summary, snippet.code, course.source)

    return Explorer(
        course,
        draw_frame,
        "An image, the folds that hold its copies, and the cross-validated accuracy.",
        is_slow=True,
        has_upload=False,  # An upload has no label, so it is in no fold.
        copies=make_slider(3, 1, 6),
        split_by=make_dropdown(("image (leaks)", "image"), ("lesion (grouped)", "lesion")),
        neighbours=make_selection_slider(1, [1, 3, 9, 27]),
    )
