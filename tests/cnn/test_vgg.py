import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from huggingface_hub import hf_hub_download

from skinnb.cnn import vgg, winograd
from skinnb.cnn.saliency import Inspector
from skinnb.data import pretrained
from skinnb.data.pretrained import VGG16, read_vgg16_weights
from skinnb.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    return vgg.build_model((64, 96), frozen_blocks=3)


@pytest.fixture(scope="module")
def image(lesion):
    return lesion[0][::9, ::8]


@pytest.mark.parametrize("size", [(8, 12), (5, 7), (1, 2)])
@pytest.mark.parametrize("implementation", [winograd.convolve, winograd.convolve_directly])
def test_each_implementation_equals_conv2d_and_its_gradients(rng, size, implementation):
    images, kernel = (
        tf.constant(rng.normal(size=s), "float32") for s in [(3, *size, 5), (3, 3, 5, 4)]
    )
    results = []
    for convolve in (implementation, lambda x, k: tf.nn.conv2d(x, k, 1, "SAME")):
        with tf.GradientTape() as tape:
            tape.watch([images, kernel])
            output = convolve(images, kernel)
            loss = tf.reduce_sum(tf.sin(output / 10))
        results.append([output, *tape.gradient(loss, [images, kernel])])
    for actual, expected in zip(*results, strict=True):
        assert np.allclose(actual, expected, atol=1e-3)


def test_base_equals_keras_vgg16_with_the_same_weights(model, image):
    reference = keras.applications.VGG16(weights=None, include_top=False, pooling="avg")
    reference.set_weights(read_vgg16_weights())
    expected = reference(
        (np.stack([image, image[::-1]]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    )
    pooled = keras.Model(model.input, model.get_layer("pooled").output)
    assert np.allclose(vgg.predict(pooled, np.stack([image, image[::-1]])), expected, atol=1e-3)


def test_ported_weights_recognise_a_cat():
    from skimage.data import chelsea

    x = vgg.predict(vgg.build_convolutional_base((224, 224)), chelsea()[None, 38:262, 100:324])
    x = x.transpose(0, 3, 1, 2).ravel()
    # skinnb downloads only the convolutions, and this test needs the classifier too.
    path = hf_hub_download(VGG16, pretrained.FILE, revision=pretrained.PINNED[VGG16].revision)
    stored = safetensors.numpy.load_file(path)
    for name in ("pre_logits.fc1", "pre_logits.fc2", "head.fc"):
        x = stored[f"{name}.weight"].reshape(-1, len(x)) @ np.maximum(x, 0) + stored[f"{name}.bias"]
    assert x.argmax() in range(281, 286)  # ImageNet's five house cats


def test_one_image_avoids_the_slow_native_convolution(model, image):
    graph = tf.function(model).get_concrete_function(tf.zeros((1, *image.shape))).graph
    operation_types = {operation.type for operation in graph.get_operations()}
    assert ("Conv2D" in operation_types) == bool(tf.config.list_logical_devices("GPU"))


def test_architecture_and_freezing(model):
    convolutions = [layer for layer in model.layers if isinstance(layer, keras.layers.Conv2D)]
    dense = [layer for layer in model.layers if isinstance(layer, keras.layers.Dense)]
    assert [layer.trainable for layer in convolutions] == [False] * 7 + [True] * 6
    assert [layer.units for layer in dense] == [256, 128, 64, 3]
    assert np.std(dense[0].kernel) == pytest.approx(np.sqrt(2 / (512 + 256)), rel=0.02)


def test_saved_model_keeps_its_preprocessing(model, image, tmp_path):
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert np.allclose(vgg.predict(loaded, image[None]), vgg.predict(model, image[None]))


@pytest.mark.parametrize("content", [None, b"not weights", safetensors.numpy.save({})])
def test_missing_weights_raise_an_error(tmp_path, monkeypatch, content):
    if content:
        (tmp_path / "model.safetensors").write_bytes(content)
    monkeypatch.setenv("SKINNB_VGG16", str(tmp_path))
    with pytest.raises(InputError, match="timm/vgg16.tv_in1k"):
        vgg.build_model((32, 32))


def test_grad_cam_of_a_linear_head_is_the_weighted_channel(image):
    linear = vgg.build_model((64, 96), dense_widths=())
    inspector = Inspector(linear)
    maps = inspector.feature_maps(image, 5)
    channel = maps.sum(axis=(0, 1)).argmax()
    kernel = np.zeros((512, 3))
    kernel[channel, 1] = 1
    linear.get_layer("logits").set_weights([kernel, np.zeros(3)])
    assert np.allclose(inspector.grad_cam(image, 1), maps[..., channel] / (4 * 6), atol=1e-5)
    assert not inspector.grad_cam(image, 0).any()
