"""Runs that are killed, overlap, or lose a worker must end with the same table."""

import os
import subprocess
import sys
import time

import pandas as pd
import pytest
from distributed import LocalCluster

from skinnb._runtime import parallel
from skinnb.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def expected(study, tmp_path_factory):
    file = tmp_path_factory.mktemp("expected") / "features.csv"
    assert main(["features", str(study), "--out", str(file), "--channels", "rgb"]) == 0
    return pd.read_csv(file)


def assert_table_equals(file, expected):
    """Up to the last digits, in which freshly compiled GARCH code differs from its cached copy."""
    pd.testing.assert_frame_equal(pd.read_csv(file), expected, rtol=1e-9, atol=1e-12)


def start_features(study, file, *more):
    command = ["features", study, "--out", file, "--channels", "rgb", *more]
    return subprocess.Popen([sys.executable, "-m", "skinnb", *command], stderr=subprocess.DEVNULL)


def wait_for_first_features(cache, process):
    """Wait for an image's features. One entry may be the groups from the duplicate search."""
    while len(list(cache.rglob("[!.]*.safetensors"))) < 2:
        assert process.poll() is None
        time.sleep(0.005)


def test_killed_run_resumes_and_two_runs_share_the_cache(study, tmp_path, empty_cache, expected):
    killed = start_features(study, tmp_path / "a.csv")
    wait_for_first_features(empty_cache, killed)
    killed.kill()
    killed.wait()
    assert not (tmp_path / "a.csv").exists()
    done = {entry: entry.stat().st_ino for entry in empty_cache.rglob("[!.]*.safetensors")}

    runs = [start_features(study, tmp_path / name) for name in ("a.csv", "b.csv")]
    assert [run.wait() for run in runs] == [0, 0]
    for name in ("a.csv", "b.csv"):
        assert_table_equals(tmp_path / name, expected)
    assert done == {entry: entry.stat().st_ino for entry in done}


def test_cluster_that_loses_a_worker(study, tmp_path, empty_cache, expected):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        run = start_features(study, tmp_path / "a.csv", "--scheduler", cluster.scheduler_address)
        wait_for_first_features(empty_cache, run)
        busy = next(w for w in cluster.scheduler.workers.values() if w.processing)
        os.kill(cluster.workers[busy.name].pid, 9)
        assert len(list(empty_cache.rglob("[!.]*.safetensors"))) < 18
        assert run.wait() == 0
    assert_table_equals(tmp_path / "a.csv", expected)


def test_processes_give_what_threads_give(study, tmp_path, empty_cache, expected, monkeypatch):
    monkeypatch.setattr(parallel, "MIN_ITEMS_FOR_PROCESSES", 1)
    assert (
        main(["features", str(study), "--out", str(tmp_path / "a.csv"), "--channels", "rgb"]) == 0
    )
    assert_table_equals(tmp_path / "a.csv", expected)
