"""Caffe nets that are costly to check, laid out like SegNet, OpenPose and ICNet, with seeded weights."""

import math
from pathlib import Path

import numpy as np

from modelport.core.options import ReadOptions
from modelport.core.protobuf.wire import header
from modelport.formats.caffe.reader import slots
from modelport.formats.caffe.schema import MESSAGES
from modelport.formats.registry import identify

VGG16 = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


class Net:
    """A prototxt in the making. Each method adds layers, and returns the last one's top."""

    def __init__(self, height: int, width: int) -> None:
        self.lines = [f'input: "data" input_shape {{ dim: [1, 3, {height}, {width}] }}']

    def layer(self, kind: str, *bottoms: str, settings: str = "") -> str:
        name = f"{kind.lower()}{len(self.lines)}"
        wiring = " ".join(f'bottom: "{bottom}"' for bottom in bottoms)
        self.lines.append(f'layer {{ name: "{name}" type: "{kind}" {wiring} top: "{name}" {settings} }}')
        return name

    def linear(self, x: str, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> str:
        window = f"kernel_size: {kernel} stride: {stride} dilation: {dilation} pad: {kernel // 2 * dilation}"
        return self.layer("Convolution", x, settings=f"convolution_param {{ num_output: {outputs} {window} }}")

    def conv(self, x: str, *shape: int, **window: int) -> str:
        return self.layer("ReLU", self.linear(x, *shape, **window))

    def normalized_conv(self, x: str, outputs: int) -> str:
        return self.layer("ReLU", self.layer("Scale", self.layer("BatchNorm", self.linear(x, outputs))))

    def pool(self, x: str, window: str = "kernel_size: 2 stride: 2", more: str = "") -> str:
        return self.layer("Pooling", x, settings=f"pooling_param {{ {window} }} {more}")

    def interp(self, x: str, size: str) -> str:
        return self.layer("Interp", x, settings=f"interp_param {{ {size} }}")

    def sum(self, *terms: str) -> str:
        return self.layer("ReLU", self.layer("Eltwise", *terms))

    def bottlenecks(self, x: str, count: int, width: int, stride: int = 1, dilation: int = 1) -> str:
        for index in range(count):
            inner = self.conv(self.conv(x, width, 1, 1 if index else stride), width, dilation=dilation)
            x = self.sum(x if index else self.linear(x, 4 * width, 1, stride), self.linear(inner, 4 * width, 1))
        return x

    def save(self, folder: Path) -> list[Path]:
        """Writes the prototxt and the caffemodel, and returns them."""
        files, random = [folder / "net.prototxt", folder / "net.caffemodel"], np.random.default_rng(0)
        files[0].write_text("\n".join(self.lines))
        net, layers = MESSAGES["NetParameter"](), {}
        for key, slot in slots(identify(files[0]), ReadOptions()).items():
            values = random.standard_normal(slot.shape, np.float32)
            if len(slot.shape) == 4:
                values *= (1.5 / math.prod(slot.shape[1:])) ** 0.5
            else:
                values = values / 10 + (slot.role not in ("bias", "mean"))
            if (name := key.rpartition("/")[0]) not in layers:
                layers[name] = net.layer.add(name=name)
            blob = layers[name].blobs.add(shape={"dim": slot.shape})
            blob.MergeFromString(header(blob.DATA_FIELD_NUMBER, values.nbytes) + values.tobytes())
        files[1].write_bytes(net.SerializeToString())
        return files


def segnet() -> Net:
    net, x, height, width = Net(360, 480), "data", 360, 480
    sizes = []
    for index, stage in enumerate(VGG16):
        for outputs in stage:
            x = net.normalized_conv(x, outputs)
        x = net.pool(x, more=f'top: "mask{index}"')
        sizes.append(f"upsample_param {{ upsample_h: {height} upsample_w: {width} }}")
        height, width = math.ceil(height / 2), math.ceil(width / 2)
    for index, stage in reversed(list(enumerate(VGG16))):
        x = net.layer("Upsample", x, f"mask{index}", settings=sizes[index])
        for outputs in stage[1:] + (VGG16[index - 1][:1] if index else ()):
            x = net.normalized_conv(x, outputs)
    net.layer("Softmax", net.linear(x, 12))
    return net


def openpose() -> Net:
    net, x = Net(368, 368), "data"
    for stage in ((64, 64), (128, 128), (256,) * 4, (512, 512, 256, 128)):
        x = x if x == "data" else net.pool(x)
        for outputs in stage:
            x = net.conv(x, outputs)
    features = x
    for index, (count, kernel, width) in enumerate([(3, 3, 512)] + [(5, 7, 128)] * 5):
        branches = []
        for outputs in (38, 19):
            y = x
            for _ in range(count):
                y = net.conv(y, 128, kernel)
            branches.append(net.linear(net.conv(y, width, 1), outputs, 1))
        x = net.layer("Concat", *branches, *([features] if index < 5 else []))
    return net


def icnet() -> Net:
    net = Net(1025, 2049)
    x = net.conv(net.conv(net.conv(net.interp("data", "shrink_factor: 2"), 32, 3, 2), 32), 64)
    middle = net.bottlenecks(net.bottlenecks(net.pool(x, "kernel_size: 3 stride: 2 pad: 1"), 3, 32), 1, 64, 2)
    x = net.bottlenecks(net.interp(middle, "shrink_factor: 2"), 3, 64)
    x = net.bottlenecks(net.bottlenecks(x, 6, 128, dilation=2), 3, 256, dilation=4)
    windows = [
        f"pool: AVE kernel_h: {33 // n} kernel_w: {65 // n} stride_h: {33 // n} stride_w: {65 // n}"
        for n in (1, 2, 3, 6)
    ]
    x = net.conv(net.sum(x, *(net.interp(net.pool(x, window), "height: 33 width: 65") for window in windows)), 256, 1)
    for skip in (middle, net.conv(net.conv(net.conv("data", 32, 3, 2), 32, 3, 2), 64, 3, 2)):
        x = net.sum(net.linear(net.interp(x, "zoom_factor: 2"), 128, dilation=2), net.linear(skip, 128, 1))
    net.interp(net.linear(net.interp(x, "zoom_factor: 2"), 19, 1), "zoom_factor: 4")
    return net
