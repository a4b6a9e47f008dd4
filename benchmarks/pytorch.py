"""The seconds of each network's forward pass in PyTorch. Run by a Python that has it and timm."""

import timeit

import timm
import torch
from torch import nn
from torch.nn.functional import interpolate


def convolution(channels, filters, side=3):
    layer = nn.Conv2d(channels, filters, side, padding=side // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(filters), nn.ReLU())


class UNet(nn.Module):
    """The layers of ``skinnb.cnn.unet``."""

    def __init__(self):
        super().__init__()
        self.encoder = timm.create_model("resnet18", features_only=True, out_indices=(1, 2, 3))
        self.context, self.logits = nn.Conv2d(256, 256, 1), nn.Conv2d(24, 1, 1)
        self.first = convolution(256, 96)
        self.skips = nn.ModuleList([convolution(128, 48, 1), convolution(64, 24, 1)])
        self.joins = nn.ModuleList([convolution(144, 48), convolution(72, 24)])

    def forward(self, images):
        fine, middle, coarse = self.encoder(images)
        x = self.first(coarse + self.context(coarse.mean((2, 3), keepdim=True)))
        for maps, skip, join in zip((middle, fine), self.skips, self.joins, strict=True):
            x = join(torch.cat([interpolate(x, scale_factor=2), skip(maps)], 1))
        return interpolate(self.logits(x), scale_factor=4, mode="bilinear")


MODELS = [
    (timm.create_model("convnext_tiny", features_only=True), (1, 3, 224, 224)),
    (timm.create_model("vit_base_patch14_dinov2", img_size=168, depth=8), (1, 3, 168, 168)),
    (timm.create_model("vgg16", features_only=True), (1, 3, 192, 256)),
    (UNet(), (4, 3, 128, 160)),
]

for model, shape in MODELS:
    times = []
    # Whichever order of the axes in memory is faster.
    for layout in (torch.contiguous_format, torch.channels_last):
        image = torch.rand(shape).to(memory_format=layout)
        with torch.inference_mode():
            run = model.eval().to(memory_format=layout)
            times.append(sorted(timeit.repeat(lambda: run(image), number=1, repeat=15))[7])  # noqa: B023
    print(min(times))
