"""Real data sets. Their presence is detected by counting files, never by the code under test."""

import os
import re

import pytest

from skinnb._runtime.paths import get_data_directory
from skinnb.data.folders import find_isic2017, find_ph2

LAST_OF_ISIC_2017 = 16072  # later data sets name their images in the same way


def find_image_numbers(pattern):
    names = (
        name for _, _, files in os.walk(get_data_directory(), followlinks=True) for name in files
    )
    matches = (re.fullmatch(pattern + r"\.(bmp|png|jpe?g|tiff?)", name, re.I) for name in names)
    return {int(match[1]) for match in matches if match}


def skip_unless_complete(name, present, expected):
    if present < expected:
        pytest.skip(f"the data directory holds {present} of the {expected} images of {name}")


@pytest.fixture(scope="module")
def dataset():
    skip_unless_complete("PH2", len(find_image_numbers(r"IMD(\d{3})")), 200)
    return find_ph2() or pytest.fail("PH2 is in the data directory, but skinnb does not find it")


@pytest.fixture(scope="module")
def isic():
    present = sum(number <= LAST_OF_ISIC_2017 for number in find_image_numbers(r"ISIC_(\d{7})"))
    skip_unless_complete("ISIC-2017", present, 2750)
    return find_isic2017() or pytest.fail("ISIC-2017 is there, but skinnb does not find it")
