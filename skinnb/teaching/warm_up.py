"""Render the synthetic images and compile paper A's methods, while JupyterLab is starting.

Both are cached on disk, so the first lesson starts sooner.
"""

import numpy as np

from skinnb.features import extract
from skinnb.mlp import DeepMLP
from skinnb.teaching.course import Sample, start

if __name__ == "__main__":
    extract(Sample.of(start().examples[0]).image)
    DeepMLP().fit(np.eye(2), np.arange(2)).predict(np.eye(2))
