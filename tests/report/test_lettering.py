import itertools
import warnings

import numpy as np
import pytest

from skinnb.report import plots
from skinnb.report.page import Plot

LONG_PREFIX = "Superficial spreading melanoma in situ, confirmed by histology, of stage "
NAMES = [f"{LONG_PREFIX}IA", f"{LONG_PREFIX}IB", "黑色素瘤", "_other", "$x^$"]


@pytest.mark.parametrize("names", [NAMES, NAMES[:2], NAMES[2:]])
def test_long_and_non_latin_names_are_distinct_and_do_not_overlap(names):
    figure, (confusion_ax, roc_ax) = plots.create_panels(2, height=4, width=10)
    plots.draw_confusion(confusion_ax, np.eye(len(names)), names)
    plots.draw_roc(roc_ax, {name: {"roc": np.linspace(0, 1, 101)} for name in names})
    legend = roc_ax.legend()
    with warnings.catch_warnings(action="error"):  # A missing glyph warns.
        plots.encode_figure(Plot(figure, "").figure)
    for texts in (
        confusion_ax.get_xticklabels(),
        confusion_ax.get_yticklabels(),
        legend.get_texts(),
    ):
        assert len({text.get_text() for text in texts}) == len(names)
        boxes = [text.get_window_extent() for text in texts]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
