"""Each network against its PyTorch original, recorded by scripts/record_reference_outputs.py."""

import json
from pathlib import Path

import numpy as np
import pytest

from scripts.export_networks import dinov2, frozen
from skinnb._runtime.tensor_files import read_tensors
from skinnb.cnn import convnext, unet
from skinnb.errors import InputError
from skinnb.models import backbones, frozen_vgg, model_files, onnx_inference
from skinnb.recipe import VGG_SIZE

pytestmark = pytest.mark.slow
REFERENCE = json.loads((Path(__file__).parent / "reference_outputs.json").read_text())


def make_pattern(height, width):
    y, x, channel = np.indices((height, width, 3))
    return ((y * y // 7 + x * (channel + 2) + x * y // 5) % 256).astype(np.uint8)


def assert_as_recorded(name, actual):
    for maps, expected in zip(actual, REFERENCE[name], strict=True):
        indices = np.linspace(0, maps.size - 1, len(expected), dtype=int)
        assert np.ptp(expected) > 0.1
        assert maps.ravel()[indices] == pytest.approx(expected, abs=2e-3)


def test_convnext_matches_pytorch():
    assert_as_recorded(
        "convnext", backbones.compute_feature_maps("convnext", make_pattern(192, 256), (2, 3, 4))
    )


def test_dinov2_matches_pytorch():
    assert_as_recorded(
        "dinov2", backbones.compute_feature_maps("dinov2", make_pattern(168, 224), (4, 6, 8))
    )


def test_resnet_matches_pytorch():
    batch = np.stack([make_pattern(*unet.SIZE)] * 2).astype(np.float32)
    actual = unet.build_encoder(pretrained=True).predict_on_batch(batch)
    assert_as_recorded("resnet", [maps[0] for maps in actual])


def test_exported_graphs_match_the_keras_definitions():
    """If not, run `make networks`."""
    image = make_pattern(64, 96)
    stages = convnext.compute_stage_maps(
        backbones.read_backbone_weights("convnext"), image[None].astype("f4")
    )
    actual = backbones.compute_feature_maps("convnext", image, (1, 2, 3, 4))
    for exported, defined in zip(actual, stages, strict=True):
        np.testing.assert_allclose(exported, defined[0], atol=5e-3)

    image, positions = make_pattern(42, 70), backbones.interpolate_positions(3, 5)
    tokens = dinov2.compute_block_tokens(
        backbones.read_backbone_weights("dinov2"), image[None].astype("f4"), positions
    )[-1]
    (actual,) = backbones.compute_feature_maps("dinov2", image, (8,))
    np.testing.assert_allclose(actual.reshape(15, -1), tokens[0, 1:], atol=1e-3)

    weights, _ = read_tensors(model_files.SHIPPED / model_files.SEGMENTER)
    model = unet.build_model()
    model.set_weights([weights[key].astype("f4") for key in sorted(weights)])
    batch = np.stack([make_pattern(*unet.SIZE)] * 4).astype("f4")
    (actual,) = onnx_inference.load_network("unet", weights)(images=batch)
    np.testing.assert_allclose(actual, model.predict_on_batch(batch), atol=1e-3)

    image = make_pattern(*VGG_SIZE)
    means = frozen.build_model().predict_on_batch(image[None].astype("f4"))[0]
    np.testing.assert_allclose(frozen_vgg.compute_channel_means(image), means, atol=1e-3)


def test_a_block_that_is_not_exported_is_refused():
    with pytest.raises(InputError, match="from 1 to 8"):
        backbones.compute_feature_maps("dinov2", make_pattern(28, 28), (12,))
