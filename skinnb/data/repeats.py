"""Groups of images that show one lesion, in data sets that publish no lesion ids."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from skinnb.data.dataset import Case

# Model-labelled: matched by their keypoints, then compared visually by a model. There may be more.
PH2_REPEATS = (
    ("IMD002", "IMD004"),
    ("IMD041", "IMD042"),
    ("IMD043", "IMD256"),
    ("IMD199", "IMD200"),
    ("IMD278", "IMD279", "IMD280"),
    ("IMD408", "IMD409"),
)
PH2_GROUPS = {name: (f"lesion_id={ids[0]}",) for ids in PH2_REPEATS for name in ids}

_PH2_IMAGE_COUNT = 200
_PH2_NAME = re.compile(r"(?<![a-z])ph2(?!\d)|imd\d{3}_(dermoscopic_image|lesion)", re.IGNORECASE)
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.\w+")


def group_repeated_lesions(cases: Sequence[Case], names: Iterable[str]) -> list[Case]:
    """Group PH2's repeated lesions, and the copies that Roboflow makes of one photograph.

    Any image may be named IMD002. So ``cases`` count as PH2 only if one of the file and directory
    ``names`` is PH2's, or if they have all of its repeats among at most 200 images.
    """
    imd_ids = {case.image_id.upper() for case in cases if case.image_id.upper().startswith("IMD")}
    is_ph2 = not imd_ids.isdisjoint(PH2_GROUPS) and (
        any(map(_PH2_NAME.search, names))
        or (imd_ids >= PH2_GROUPS.keys() and len(imd_ids) <= _PH2_IMAGE_COUNT)
    )

    def add_groups(case: Case) -> Case:
        if is_ph2 and case.image_id.upper() in PH2_GROUPS:
            return replace(case, groups=PH2_GROUPS[case.image_id.upper()])
        copy = _ROBOFLOW_COPY.fullmatch(case.path.stem)
        return replace(case, groups=(f"source_image={copy[1]}",)) if copy else case

    return list(map(add_groups, cases))
