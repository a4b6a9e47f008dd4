"""Run a command, and print its seconds and peak gigabytes.

A process of its own, because a child's peak memory starts from that of whatever spawned it.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
    unit = 1e9 if sys.platform == "darwin" else 1e6
    print(
        time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / unit
    )
