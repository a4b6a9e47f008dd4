"""Copy from a whole ISIC-2017 the 60 cases that `skinnb fetch isic2017 --sample` downloads.

Usage: python scripts/sample_isic2017.py DATA OUT
Reads DATA/isic2017 and writes OUT/isic2017. The images keep the size that they have in DATA.
"""

import shutil
import sys
from pathlib import Path

from skinnb.data.fetch import SAMPLES_PER_CLASS, sample_rows


def copy_sample(source: Path, target: Path) -> None:
    target.mkdir(parents=True)
    for split, count in SAMPLES_PER_CLASS.items():
        table_name = f"ISIC-2017_{split}_Part3_GroundTruth.csv"
        header, *rows = (line.split(",") for line in (source / table_name).read_text().split())
        rows = sample_rows(rows, count)
        (target / table_name).write_text("".join(f"{','.join(row)}\n" for row in [header, *rows]))
        for prefix in ["ISIC-2017", *(row[0] for row in rows)]:  # The metadata, then each case.
            for path in source.glob(f"ISIC-2017_{split}_*/{prefix}*"):
                (target / path.parent.name).mkdir(exist_ok=True)
                shutil.copyfile(path, target / path.relative_to(source))


if __name__ == "__main__":
    data_directory, output_directory = map(Path, sys.argv[1:])
    copy_sample(data_directory / "isic2017", output_directory / "isic2017")
