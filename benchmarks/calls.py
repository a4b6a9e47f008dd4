"""Print the mean seconds of a function on some images: python calls.py NAME FILE...

It is a script, so that $PYTHONPATH can select any release of skinnb.
"""

import sys
import time

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import skinnb as sk


def extract_like_baseline(image):
    """Segment, and then take the wavelets and patterns of the whole image, with no gate."""
    options = sk.FeatureOptions(region="image", gate="none")
    return sk.extract(image, sk.segmentation.segment(image), options)


def time_call(function, image):
    start = time.perf_counter()
    function(image)
    return time.perf_counter() - start


if __name__ == "__main__":
    name, *paths = sys.argv[1:]
    if name == "baseline":
        from baseline import features as function
    else:
        function = sk.predict if name == "predict" else extract_like_baseline
    images = [sk.read_image(path) for path in paths]
    function(images[0])
    if name != "predict":
        cv2.setNumThreads(1)
        threadpool_limits(1)
    print(np.mean([time_call(function, image) for image in images]))
