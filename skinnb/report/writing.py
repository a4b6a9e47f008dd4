"""A report's directory: its pages, its results, and its exported plots and tables."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import matplotlib.style

from skinnb._runtime.outputs import Outputs, write_csv
from skinnb._runtime.paths import expand_path
from skinnb.evaluation.leakage_results import Review
from skinnb.evaluation.mask_scoring import MaskStudy
from skinnb.evaluation.results import Results, save_results
from skinnb.evaluation.study import MAX_PLOTTED_CLASSES, Study
from skinnb.evaluation.study_claims import CheckedClaims
from skinnb.replication import ledger
from skinnb.report import (
    audit,
    claims,
    cohorts,
    comparison,
    gallery,
    masks,
    plots,
    tables,
    validation,
    words,
)
from skinnb.report.exports import SUBDIRECTORIES, export_exhibits
from skinnb.report.page import PRIVATE_FILENAME, REPORT_FILENAME, write_pages
from skinnb.report.rendering import render_text

RESULTS_FILENAME = "results.json"
SCORES_FILENAME = "scores.csv"
REPEATS_FILENAME = "repeats.csv"
BASE_FILES = (RESULTS_FILENAME, REPORT_FILENAME)
FILES = (*BASE_FILES, PRIVATE_FILENAME, SCORES_FILENAME, REPEATS_FILENAME)
# What every page's template may use: these modules by their own names, and a constant.
_TEMPLATE_GLOBALS = {
    module.__name__.removeprefix("skinnb.report."): module
    for module in (
        audit,
        claims,
        cohorts,
        comparison,
        gallery,
        masks,
        tables,
        validation,
        words,
    )
} | {"MAX_PLOTTED_CLASSES": MAX_PLOTTED_CLASSES}
# Only their own pages get these modules, which import scikit-learn.
_EXPERIMENT_MODULES = ("beyond", "isic2017", "ph2")


def write_report(study: Study | MaskStudy | CheckedClaims | Review, folder: Path | str) -> Path:
    """Write a study's report, and return the path of ``report.html``.

    That page holds no patient's image: the worst errors are shown in ``private.html``. Beside
    them go ``results.json``, the plots as SVG and PDF, the tables as CSV and LaTeX, and any new
    scores of each image in ``scores.csv``. That has the first repeat, and ``repeats.csv`` has all
    of several. The files are published together, and replace only an earlier report's unchanged
    files.

    Parameters
    ----------
    study : Study, MaskStudy, CheckedClaims or Review
        From :func:`skinnb.compare`, :func:`skinnb.score`, :func:`skinnb.score_masks`,
        :func:`skinnb.check_claims` or :func:`skinnb.review`.
    folder : path
        The output directory.

    Examples
    --------
    >>> import tempfile
    >>> import skinnb as sk
    >>> study = sk.compare(sk.synthetic.ph2_like(), methods=["paper_a_logistic"])
    >>> write_report(study, tempfile.mkdtemp()).name
    'report.html'
    """
    directory = expand_path(folder)
    if isinstance(study, CheckedClaims | Review):
        with make_report_outputs(study.experiment, directory).stage() as staging:
            write_results(staging, study, f"{study.experiment}.html", export=True)
        return directory / REPORT_FILENAME
    results = study.results()
    template_name = "masks.html" if isinstance(study, MaskStudy) else "study.html"
    with make_report_outputs(results.experiment, directory).stage() as staging:
        if "challenge" not in results:  # Otherwise it would repeat the files that were scored.
            write_scores(staging, study.build_columns())
        if isinstance(study, Study) and len(study.get_predictions().scores) > 1:
            write_scores(staging, study.build_repeat_columns(), REPEATS_FILENAME)
        write_results(staging, results, template_name, export=True, study=study)
    return directory / REPORT_FILENAME


def summarise_study(study: Study | MaskStudy) -> str:
    """Return a study's main metrics and conclusion as text for a terminal."""
    if isinstance(study, MaskStudy):
        return "\n".join(masks.write_conclusion(study.results()))
    results = study.results()
    shown = {"Metrics": comparison.method_table(results)[["Accuracy", results.auc_title]]}
    if results.internal:
        shown[f"{results.auc_title} in both evaluations"] = validation.build_validation_table(
            results
        )
    if results.challenge:
        shown["The challenges' ranking metrics"] = comparison.build_ranking_table(results)
    blocks = [
        f"\n{caption}, with 95% confidence intervals over patients:\n{render_text(table)}"
        for caption, table in shown.items()
    ]
    return "\n".join([*blocks, "", *words.conclusion(results)])


def make_report_outputs(command: str, directory: Path) -> Outputs:
    """Check that ``command`` may write a study's report in ``directory``."""
    return Outputs(command, directory, FILES, subdirectories=SUBDIRECTORIES)


def write_scores(
    directory: Path, columns: Mapping[str, list], filename: str = SCORES_FILENAME
) -> None:
    """Write ``columns`` as a CSV file in ``directory``."""
    write_csv(directory / filename, list(columns), zip(*columns.values(), strict=True))


def write_results(
    directory: Path, results: Results, template_name: str, *, export: bool = False, **context: Any
) -> Any:
    """Write ``results.json`` and the pages in ``directory``, and return the results as saved.

    The template gets ``context``, and ``results`` as read back from the file, so that the two
    agree. ``export`` adds a file for each table and plot.
    """
    save_results(results, directory / RESULTS_FILENAME)
    saved = ledger.load(directory / RESULTS_FILENAME)
    if (name := Path(template_name).stem) in _EXPERIMENT_MODULES:
        context[name] = import_module(f"skinnb.report.{name}")
    with matplotlib.style.context(plots.STYLE):
        exhibits = write_pages(
            directory, template_name, results=saved, **_TEMPLATE_GLOBALS, **context
        )
        if export:
            export_exhibits(directory, exhibits)
    return saved
