"""Everything that ``--sweep`` adds to paper A's experiment."""

from dataclasses import replace

from skinnb.data.dataset import Dataset
from skinnb.errors import InputError, format_option
from skinnb.models.extraction import build_feature_tables
from skinnb.replication import deviations, experts, mistakes, ph2, sweep
from skinnb.replication.paper_a import STAGES
from skinnb.replication.ph2_methods import PAPER_A
from skinnb.replication.ph2_results import PH2Results, SweepSize
from skinnb.replication.stages import select_stage

FULL_SWEEP = SweepSize()


def replicate(
    dataset: Dataset,
    protocol: ph2.Protocol,
    *,
    size: SweepSize = FULL_SWEEP,
    permutations: int = 99,
    progress: bool = False,
) -> PH2Results:
    """Run paper A's experiment, then its sweep, its deliberate mistakes and its controls."""
    for case in dataset:
        if case.mask_path is None:
            raise InputError(
                f"{format_option('sweep')} needs the reference masks, and {case.path} has none."
            )
    results = ph2.replicate(dataset, protocol, progress=progress)
    folds, seed = protocol.folds, protocol.seed
    table = build_feature_tables(dataset, {"paper_a": PAPER_A})["paper_a"]
    permutation_tests = {}
    for stage in STAGES:
        X, y = select_stage(table.whole(), dataset.labels, stage)
        permutation_tests[stage] = mistakes.run_permutation_test(
            X, y, permutations=permutations, folds=folds, seed=seed
        )
    has_annotations = dataset.has_column(experts.HISTOLOGY_COLUMN)
    return replace(
        results,
        command=f"{results.command} --sweep",
        seeds=results.seeds | {"sweep": seed, "permutations": seed},
        experts=(
            experts.evaluate_annotations(table, folds=folds, seed=seed) if has_annotations else None
        ),
        sweep=sweep.run_sweep(dataset, size, folds=folds, seed=seed, progress=progress),
        mistakes=mistakes.measure_mistakes(dataset, folds=folds, seed=seed, progress=progress),
        deviations=deviations.measure_deviations(dataset, protocol, progress=progress),
        segmenters=deviations.measure_segmenters(dataset, progress=progress),
        shortcuts=deviations.measure_shortcuts(dataset, protocol),
        null=permutation_tests,
    )
