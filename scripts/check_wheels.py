"""Check that the pins resolve to wheels on every system and Python that docs/install.md names."""

import os
import subprocess
import sys

from install import CONSTRAINTS, DEFAULT_PYTHON, OLDER_MAC_PYTHON, ROOT

INTEL_MAC = "x86_64-apple-darwin"
PLATFORMS = [
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
    INTEL_MAC,
]
OLDEST_MACOS = {OLDER_MAC_PYTHON: "13.0", DEFAULT_PYTHON: "15.0"}


def find_fault(system: str, python: str) -> str | None:
    # Without --no-config, uv would follow the overrides in pyproject.toml, which pip does not see.
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--no-config"]
    command += ["--all-extras", "--only-binary", ":all:", "-c", CONSTRAINTS]
    command += ["--python-platform", system, "--python-version", python]
    command += ["--no-annotate", "--no-header", "--no-python-downloads", "--python", sys.executable]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS[python]}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        return done.stderr
    chosen = set(done.stdout.split())
    if unpinned := chosen - set((ROOT / CONSTRAINTS).read_text().split()):
        return f"{CONSTRAINTS} lacks {', '.join(sorted(unpinned))}. Run `make pins`."
    if any(pin.startswith("tensorflow==") for pin in chosen) == (system == INTEL_MAC):
        return "TensorFlow must be left out on Intel Macs, and only there."
    return None


if __name__ == "__main__":
    failed = False
    for system in PLATFORMS:
        for python in [OLDER_MAC_PYTHON] if system == INTEL_MAC else OLDEST_MACOS:
            fault = find_fault(system, python)
            print(f"{system}, Python {python}: {fault or 'all wheels'}", flush=True)
            failed |= bool(fault)
    sys.exit(failed)
