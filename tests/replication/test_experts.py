from skinnb.data.folders import open_dataset
from skinnb.replication import experts

HEADER = (
    "|| Name || Histological Diagnosis || Clinical Diagnosis || Asymmetry | Pigment Network "
    "| Dots/Globules | Streaks | Regression Areas | Blue-Whitish Veil || Colors ||"
)
ROWS = [
    "|| IMD000 ||  || 0 || 0 | T | T | A | A | A || 3 ||",
    "|| IMD001 ||  || 1 || 1 | AT | A | A | A | A || 3  4 ||",
    "|| IMD002 || Melanoma || 2 || 2 | AT | AT | A | A | A || 3  4  6 ||",
    "|| IMD003 ||  || 2 || 0 | T | AT | P | P | A || 4 ||",
]


def test_signs_and_checklist_of_four_rows(study, tmp_path):
    for index, case in enumerate(open_dataset(study).cases[:4]):
        name = f"IMD{index:03}"
        directory = tmp_path / "PH2 Dataset images" / name / f"{name}_Dermoscopic_Image"
        directory.mkdir(parents=True)
        (directory / f"{name}.png").write_bytes(case.path.read_bytes())
    (tmp_path / "PH2_dataset.txt").write_text("\n".join([HEADER, *ROWS]))

    annotations = experts.read_annotations(open_dataset(tmp_path))
    assert annotations["checklist"].tolist() == [False, False, True, True]  # 0, 2, 3 and 3 points
    for column in ("asymmetric", "many_colours", "histology"):
        assert annotations[column].tolist() == [False, False, True, False]
