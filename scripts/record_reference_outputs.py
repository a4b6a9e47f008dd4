"""Record the original PyTorch models' outputs for a test pattern, for tests/models/test_ports.py.

It needs torch, torchvision, timm and transformers, in an environment of their own.
"""

import json
from importlib import metadata
from pathlib import Path

import numpy as np
import timm
import torch
import transformers

FILE = Path(__file__).parents[1] / "tests" / "models" / "reference_outputs.json"
SAMPLE_COUNT = 24


def make_pattern(height, width):
    y, x, channel = np.indices((height, width, 3))
    levels = (y * y // 7 + x * (channel + 2) + x * y // 5) % 256 / 255
    standardised = (levels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(standardised, dtype=torch.float32).permute(2, 0, 1)[None]


def sample_values(maps):
    """Return evenly spaced values of ``maps``, in the order rows, columns, channels."""
    values = maps.numpy().ravel()
    indices = np.linspace(0, len(values) - 1, SAMPLE_COUNT, dtype=int)
    return [round(float(value), 4) for value in values[indices]]


def sample_timm_maps(name, size, indices):
    model = timm.create_model(name, pretrained=True, features_only=True, out_indices=indices)
    return [sample_values(maps.permute(0, 2, 3, 1)) for maps in model.eval()(make_pattern(*size))]


def sample_dinov2_maps(size, depths):
    model = transformers.Dinov2Model.from_pretrained("facebook/dinov2-base").eval()
    states = model(make_pattern(*size), output_hidden_states=True).hidden_states
    return [sample_values(states[depth][:, 1:]) for depth in depths]


if __name__ == "__main__":
    with torch.no_grad():
        outputs = {
            "versions": {name: metadata.version(name) for name in ("timm", "transformers")},
            "resnet": sample_timm_maps("resnet18.a1_in1k", (128, 160), (1, 2, 3)),
            "convnext": sample_timm_maps("convnext_tiny.fb_in22k", (192, 256), (1, 2, 3)),
            "dinov2": sample_dinov2_maps((168, 224), (4, 6, 8)),
        }
    FILE.write_text(json.dumps(outputs) + "\n")
