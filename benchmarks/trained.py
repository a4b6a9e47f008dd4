"""The networks in ONNX Runtime, beside PyTorch."""

import subprocess
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import Row, format_seconds, time_call
from skinnb._runtime.tensor_files import read_tensors
from skinnb.data.images import read_image
from skinnb.models import model_files
from skinnb.models.backbones import compute_feature_maps
from skinnb.models.frozen_vgg import compute_channel_means
from skinnb.models.onnx_inference import load_network
from skinnb.recipe import UNET_SIZE


def time_networks(inputs):
    """One image's forward pass on all cores, beside PyTorch's in its own environment."""
    if not inputs.pytorch:
        return
    script = Path(__file__).with_name("pytorch.py")
    theirs = subprocess.check_output([inputs.pytorch, "-I", script])
    unet = load_network("unet", read_tensors(model_files.SHIPPED / model_files.SEGMENTER)[0])
    ours = {
        "ConvNeXt-tiny, 224x224": ((224, 224), lambda x: compute_feature_maps("convnext", x, (4,))),
        "DINOv2's eight blocks, 168x168": (
            (168, 168),
            lambda x: compute_feature_maps("dinov2", x, (8,)),
        ),
        "VGG16's convolutions, 256x192": ((192, 256), compute_channel_means),
        "The U-Net, four views of 160x128": (
            UNET_SIZE,
            lambda x: unet(images=np.array([x] * 4, np.float32)),
        ),
    }
    for (what, (size, run)), peer_seconds in zip(
        ours.items(), map(float, theirs.split()), strict=True
    ):
        image = cv2.resize(read_image(inputs.ph2[0].path), size[::-1])
        seconds = np.median([time_call(run, image) for _ in range(15)])
        yield Row(what, format_seconds(seconds), f"PyTorch: {format_seconds(peer_seconds)}")
