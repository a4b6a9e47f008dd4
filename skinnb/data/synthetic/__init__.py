"""Seeded imitations of dermoscopy images, with known masks and classes.

They stand in for real data in the lessons. A score on them says nothing about real skin.
"""

from skinnb.data.synthetic.camera import render
from skinnb.data.synthetic.datasets import isic_like, ph2_like
from skinnb.data.synthetic.lesion import Lesion, sample

__all__ = ["Lesion", "isic_like", "ph2_like", "render", "sample"]
