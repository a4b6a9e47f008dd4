import subprocess
from pathlib import Path

import pytest

RELEASE_COMMIT = "d1f98b4"


@pytest.fixture(scope="session")
def read_released_file():
    """Return a function that reads a file of release 0.3.0 from the clone's history."""

    def read_file(name, encoding="utf-8"):
        command = ["git", "show", f"{RELEASE_COMMIT}:{name}"]
        return subprocess.check_output(command, cwd=Path(__file__).parent, encoding=encoding)

    return read_file
