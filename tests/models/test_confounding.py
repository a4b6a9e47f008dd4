"""Synthetic lesions with arbitrary labels, whose files differ by class."""

import numpy as np
import pytest
from PIL import Image

import skinnb as sk
from skinnb.cli import main
from skinnb.models.confounding import choose_harmonisation, find_file_confounders
from skinnb.models.harmonisation import Harmonisation

LARGE, SMALL = (512, 384), (256, 192)
# The size, format and JPEG quality of each class.
FILES = {
    "jpeg_quality": ((LARGE, "jpg", 75), (LARGE, "jpg", 95)),
    "size": ((SMALL, "png", 0), (LARGE, "png", 0)),
    "format": ((LARGE, "bmp", 0), (LARGE, "png", 0)),
}


@pytest.fixture(scope="module")
def images():
    lesions = (sk.synthetic.sample("atypical_nevus", seed) for seed in range(40))
    return [Image.fromarray(sk.synthetic.render(each, size=LARGE[::-1])[0]) for each in lesions]


def write_dataset(directory, images, kinds, period=2):
    """Alternate the labels. The two ``kinds`` of file repeat every ``period`` images."""
    for index, image in enumerate(images):
        size, suffix, quality = kinds[index % period // (period // 2)]
        (class_directory := directory / "ab"[index % 2]).mkdir(exist_ok=True)
        image.resize(size).save(
            class_directory / f"{index}.{suffix}", quality=quality, compress_level=0
        )
    return sk.open_dataset(directory)


@pytest.mark.parametrize("name", FILES)
def test_a_property_is_a_confounder_only_if_it_follows_the_class(name, images, tmp_path_factory):
    confounded = write_dataset(tmp_path_factory.mktemp("data"), images, FILES[name])
    assert {key: auc.value for key, auc in find_file_confounders(confounded, None).items()} == {
        name: 1
    }
    balanced = write_dataset(tmp_path_factory.mktemp("data"), images, FILES[name], period=4)
    assert not find_file_confounders(balanced, None)


@pytest.mark.parametrize(
    ("kinds", "period", "expected"),
    [
        (((LARGE, "jpg", 75),) * 2, 2, Harmonisation(512)),
        ((((768, 576), "png", 0), ((761, 575), "png", 0)), 2, Harmonisation()),
        (FILES["jpeg_quality"], 2, Harmonisation(512, 75)),
        (((LARGE, "png", 0), (LARGE, "jpg", 90)), 2, Harmonisation(512, 90)),
        (FILES["size"], 2, Harmonisation(128)),
        (FILES["size"], 4, Harmonisation(256)),
        (((SMALL, "jpg", 90), (LARGE, "jpg", 90)), 2, Harmonisation(128, 90)),
    ],
)
def test_the_choice_of_harmonisation(images, tmp_path, kinds, period, expected):
    assert (
        choose_harmonisation(write_dataset(tmp_path, images[:20], kinds, period).cases) == expected
    )


@pytest.mark.parametrize(
    ("is_related", "small_count", "expected"),
    [(True, 10, Harmonisation(64, 40)), (False, 18, Harmonisation(256))],
)
def test_a_rare_class_is_harmonised_and_stray_thumbnails_are_ignored(
    tmp_path, is_related, small_count, expected
):
    Image.new("RGB", (100, 75)).save(small := tmp_path / "small.jpg", quality=40)
    Image.new("RGB", SMALL).save(large := tmp_path / "large.jpg", quality=95)
    is_small = np.arange(600) < small_count
    labels = np.where(is_small if is_related else np.arange(600) % 2, "a", "b").tolist()
    cases = [sk.Case(str(n), small if is_small[n] else large, label=labels[n]) for n in range(600)]
    assert choose_harmonisation(cases) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", ["jpeg_quality", "size"])
def test_harmonised_features_score_near_chance(name, images, tmp_path):
    dataset = write_dataset(tmp_path, images, FILES[name])

    def measure_auc(features):
        estimator = sk.Method().build_estimator()
        p = sk.cross_validate(estimator, features, dataset.labels, groups="independent", repeats=3)
        return sk.metrics.auc(p, "a").value

    unharmonised = [sk.extract(sk.read_image(case.path)) for case in dataset]
    with pytest.warns(UserWarning, match="from the files alone"):
        harmonised = sk.feature_table(dataset).whole()
    assert measure_auc(harmonised) < 0.7 < 0.95 < measure_auc(unharmonised)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The class can be predicted")
def test_evaluate_reports_a_confounder_and_fit_stops_until_allowed(images, tmp_path, capsys):
    (data := tmp_path / "data").mkdir()
    dataset = write_dataset(data, images, FILES["jpeg_quality"])
    results = sk.compare(dataset, methods=["paper_a_logistic"]).results()
    assert list(results.file_confounders) == ["jpeg_quality"]
    command = ["fit", str(data), "--out", str(tmp_path / "model"), "--method", "paper_a_logistic"]
    assert main(command) == 1 and "--allow-confounding" in capsys.readouterr().err
    assert main([*command, "--allow-confounding"]) == 0
    model = sk.load_model(tmp_path / "model")
    assert model.definition.harmonisation == Harmonisation(512, 75) and "JPEG quality" in model.card
    # A new image goes through the same recompression as the training images did.
    probabilities = model.estimator.predict_proba(sk.feature_table(dataset).whole().to_numpy()[-1:])
    score = model.predict(sk.read_image(dataset[-1].path))
    np.testing.assert_allclose(list(score.probabilities.values()), probabilities[0], atol=1e-6)
