from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def create_files(tmp_path):
    """Return a function that creates empty files under ``tmp_path``, and returns that path."""

    def create(*names: str) -> Path:
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return create


@pytest.fixture
def photo():
    """Return a function that draws a dark spot in a dark rim, with a texture for each seed."""

    def draw(seed: int) -> Image.Image:
        noise = np.random.default_rng(seed).normal(0, 12, (24, 32)).astype(np.float32)
        y, x = np.ogrid[-1:1:120j, -1:1:160j]
        radius = np.hypot(x, y)
        grey = np.select([radius < 0.4, radius > 1.2], [90, 30], 190)
        grey = grey + cv2.resize(noise, (160, 120), interpolation=cv2.INTER_CUBIC)
        return Image.fromarray((grey[..., None] * (1, 0.8, 0.7)).clip(0, 255).astype(np.uint8))

    return draw
