"""The sandbox and the limits, tried on files and a loopback server that these tests create."""

import os
import socket
import textwrap
import tracemalloc
from pathlib import Path

import psutil
import pytest

from skinnb.teaching.exercises import load_exercises
from skinnb.teaching.homework import runner, sandbox
from skinnb.teaching.homework.runner import AnswerError, Runner
from skinnb.teaching.homework.submission import Program
from skinnb.teaching.outcomes import split_collection

pytestmark = pytest.mark.slow

TIMEOUT_SECONDS = 120


@pytest.fixture(scope="module")
def sandboxed(bubblewrap):
    return Runner(timeout=TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def unsandboxed():
    return Runner(timeout=TIMEOUT_SECONDS, use_sandbox=False)


@pytest.fixture(params=["sandboxed", "unsandboxed"])
def any_runner(request):
    return request.getfixturevalue(request.param)


def evaluate(answer_runner, expression, setup=""):
    statements = "import os, socket, time\nfrom pathlib import Path", textwrap.dedent(setup)
    (outcome,) = answer_runner.run_program(Program(statements, expression), [None])
    return split_collection(outcome)[1] if isinstance(outcome, dict) else outcome


def test_the_teachers_files_and_variables_are_absent(bubblewrap, tmp_path, monkeypatch):
    secret = tmp_path / "marks.csv"
    secret.write_text("private")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TEACHER_VARIABLE", "private")
    expression = (
        f"os.path.exists({str(secret)!r}), (Path.home() / 'marks.csv').exists(), "
        "'TEACHER_VARIABLE' in os.environ"
    )
    for use_sandbox in (False, True):
        answer_runner = Runner(timeout=TIMEOUT_SECONDS, use_sandbox=use_sandbox)
        assert evaluate(answer_runner, expression) == [not use_sandbox] * 3


def test_a_loopback_server_is_unreachable(sandboxed, unsandboxed):
    with socket.create_server(("127.0.0.1", 0)) as server:
        expression = f"socket.socket().connect_ex({server.getsockname()}) == 0"
        assert evaluate(unsandboxed, expression) and not evaluate(sandboxed, expression)


def test_the_solutions_and_the_clone_are_absent(sandboxed, unsandboxed):
    package = sandbox.PACKAGE_DIRECTORY
    paths = [package / "teaching/exercises/05.toml", package.parent / "notebooks", Path(__file__)]
    expression = f"[*map(os.path.exists, {[*map(str, paths)]})]"
    assert all(evaluate(unsandboxed, expression)) and not any(evaluate(sandboxed, expression))


def test_private_directories_inside_a_mounted_one_are_hidden(bubblewrap, tmp_path, monkeypatch):
    site_directory = tmp_path / "site-packages"
    names = "library/a.py returned/a.ipynb skinnb/course/a.ipynb skinnb/teaching/exercises/05.toml"
    for name in names.split():
        (site_directory / name).parent.mkdir(parents=True)
        (site_directory / name).touch()
    link = tmp_path / "link"
    link.symlink_to(site_directory)
    directories = [*sandbox._list_site_directories(), site_directory, link]
    monkeypatch.setattr(sandbox, "_list_site_directories", lambda: directories)
    answer_runner = Runner(timeout=TIMEOUT_SECONDS, private_directories=[link / "returned"])
    files = evaluate(answer_runner, f"[*map(str, Path({str(tmp_path)!r}).rglob('*.*'))]")
    assert sorted(files) == [str(link / "library/a.py"), str(site_directory / "library/a.py")]


def test_only_a_limited_temporary_directory_is_writable(sandboxed):
    directories = ["/tmp", "/", "/dev/shm", str(sandbox.PACKAGE_DIRECTORY)]
    expression = f"[os.access(each, os.W_OK) for each in {directories}], usage('/tmp').total"
    is_writable, size = evaluate(sandboxed, expression, "from shutil import disk_usage as usage")
    assert is_writable == [True, False, False, False] and size == sandbox.MAX_TEMPORARY_BYTES


def test_the_package_and_its_libraries_work_in_the_sandbox(sandboxed):
    setup = """
        import matplotlib.pyplot as plt, pandas as pd, skinnb as sk
        from skinnb.teaching import check
        plt.plot([1]); plt.show(); display(pd.DataFrame()); check("5.1", 0)
        code = sk.drlbp.codes(np.full((3, 3), 9, dtype=np.uint8)).item()
    """
    exercise = load_exercises(5)[0]
    assert evaluate(sandboxed, "code", setup) == exercise.load_answer(exercise.solution)


@pytest.mark.parametrize("script", [None, "#!/bin/sh\necho 'no user namespaces' >&2; exit 1"])
def test_mark_stops_without_a_working_sandbox(homework, tmp_path, monkeypatch, capsys, script):
    if script:
        (tmp_path / "bwrap").write_text(script)
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    homework.submit(tmp_path / "in/a.ipynb", {"5.5": "answer = 4096"})
    assert homework.mark(tmp_path / "in", tmp_path / "out") == 1
    error = capsys.readouterr().err
    assert "--no-sandbox" in error and ("no user namespaces" if script else "PATH") in error
    assert not (tmp_path / "out").exists()
    assert homework.mark(tmp_path / "in", tmp_path / "out", "--no-sandbox") == 0
    assert homework.read_marks(tmp_path / "out")["a.ipynb"]["total"] == "1"


def test_hidden_trials_arrive_only_after_the_practice_outcomes(unsandboxed):
    """The answer returns its caller's variables, which hold all the trials sent so far."""
    program = Program(("import sys",), "lambda code: str(sys._getframe(1).f_locals['trials'])")
    practice, hidden = unsandboxed.run_program(program, [[(7,)], [(123456789,)]])
    assert "123456789" not in practice and "123456789" in hidden


def test_output_takes_none_of_the_teachers_memory(any_runner):
    setup = """
        from IPython.display import display
        for _ in range(100):
            print("x" * 2**20); display("x" * 2**20); os.write(2, b"x" * 2**20)
    """
    tracemalloc.start()
    try:
        assert evaluate(any_runner, "1", setup) == 1
        with pytest.raises(AnswerError, match="too large"):
            evaluate(any_runner, "'x' * 10**8")
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_memory_is_limited(any_runner, monkeypatch):
    monkeypatch.setattr(runner, "MAX_MEMORY_BYTES", 200 * 2**20)
    with pytest.raises(AnswerError, match="200 MiB of memory"):
        evaluate(any_runner, "1", "data = np.ones(300 * 2**20, np.uint8); time.sleep(100)")


def test_processes_are_limited_and_none_survives(any_runner, monkeypatch):
    monkeypatch.setattr(runner, "MAX_PROCESS_COUNT", 5)
    descendants = set()
    update_processes = runner._WorkerProcess._update_processes

    def record_descendants(worker):
        descendants.update(psutil.Process(os.getpid()).children(recursive=True))
        update_processes(worker)

    earlier = set(psutil.Process().children(recursive=True))
    monkeypatch.setattr(runner._WorkerProcess, "_update_processes", record_descendants)
    with pytest.raises(AnswerError, match="5 processes"):
        evaluate(any_runner, "1", "[os.fork() for _ in range(3)]; time.sleep(100)")
    _, survivors = psutil.wait_procs(descendants - earlier, timeout=10)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in survivors)
