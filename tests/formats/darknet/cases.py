"""A small net for each section and key. `fixtures/expected.npz` holds what AlexeyAB's Darknet computes for each.

Those results are from its CPU build at commit 59596d7, with batch normalization fused and xnor weights packed as its
detector does, for the weights of `seeded_weights` and the input `IMAGE`. A head's rows are what `get_network_boxes`
gives with no threshold, but for a region's objectness, which is from the layer's output.
"""

import numpy as np

from modelport.core.tables import table

IMAGE = np.random.RandomState(1).normal(0, 2, (1, 3, 8, 12)).astype(np.float32)


def conv(filters, keys=""):
    return f"[convolutional] filters={filters} {keys} size=3 pad=1 activation=linear "


ANCHORS = "num=3 classes=2 anchors=1,2,3.5,4,5,6"
PAIR = conv(4) + conv(4)
# On the CPU, Darknet's relu6 gives zeros. Its definition has a test of its own.
ACTIVATIONS = {*table("darknet")["choices"]["activation"], *table("darknet")["more_activations"]["conv"]} - {"relu6"}

CASES = {name: conv(2, f"stride=2 activation={name}") for name in sorted(ACTIVATIONS)} | {
    "defaults": "[conv] [max]",
    "groups": conv(4) + conv(6, "groups=2 batch_normalize=1 stride=2"),
    "cbn": conv(2, "cbn=1"),
    "padding": "[conv] filters=2 size=2 padding=2 stride=3",
    "even_size": conv(2, "size=4"),
    "stride_xy": conv(2, "stride_x=3 stride_y=2"),
    "dilation": conv(2, "dilation=2 stride=2"),
    "flipped": conv(2, "flipped=1"),
    "xnor": conv(2, "xnor=1 activation=leaky"),
    "xnor_packed": conv(32) + conv(3, "xnor=1 batch_normalize=1 stride=2 activation=leaky"),
    "xnor_pointwise": conv(32, "stride=2") + conv(2, "xnor=1 size=1"),
    "bin_output": conv(2, "xnor=1 bin_output=1 activation=leaky"),
    "bin_output_joined": conv(2, "xnor=1 bin_output=1 activation=leaky") + "[route] layers=0",
    "share_index": conv(3, "batch_normalize=1") + conv(3, "batch_normalize=1 share_index=-1 dilation=2") + conv(1),
    "antialiasing": conv(2, "stride=2 antialiasing=1 activation=leaky"),
    "antialiasing_box": conv(2, "stride=2 antialiasing=2"),
    "connected": "[max] [connected] output=6 batch_normalize=1 [dropout] [conn] output=4 activation=ramp [cost]",
    "connected_conv": "[max] [connected] output=6 " + conv(2),
    "batchnorm": "[batchnorm] [activation] activation=leaky [empty]",
    "maxpool": "[maxpool] size=2 stride=1 [maxpool] size=3 stride=2",
    "maxpool_odd": conv(2, "size=2") + "[maxpool] stride=2",
    "maxpool_padding": "[maxpool] size=3 stride=2 padding=0 [maxpool] size=2 stride=2 padding=1",
    "maxpool_xy": "[maxpool] size=3 stride_x=2 stride_y=1",
    "maxpool_antialiasing": conv(2) + "[maxpool] size=2 stride=2 antialiasing=1",
    "maxpool_depth": conv(6) + "[maxpool] maxpool_depth=1 out_channels=2",
    "maxpool_all_channels": conv(6) + "[maxpool] maxpool_depth=1",
    "local_avgpool": "[local_avgpool] size=3 stride=2 [local_avg] size=2 stride=1",
    "classifier": conv(5) + "[avgpool] [softmax] [cost] type=sse",
    "softmax_groups": conv(6) + "[avgpool] [softmax] groups=2 temperature=3",
    "route": conv(4) + conv(2) + "[route] layers=-1,0 groups=2 group_id=1",
    "shortcut": PAIR + "[shortcut] from=-2 activation=mish",
    "shortcut_narrower": conv(2) + conv(4) + "[shortcut] from=0",
    "shortcut_wider": conv(4) + conv(2) + "[shortcut] from=0 activation=swish",
    "shortcut_several": conv(2) + PAIR + "[shortcut] from=-2,-3",
    "shortcut_relu": PAIR + "[shortcut] from=0 weights_type=per_channel weights_normalization=relu",
    "shortcut_softmax": conv(2) + PAIR + "[shortcut] from=0,1 weights_type=per_feature weights_normalization=softmax",
    "sam": PAIR + "[sam] from=-2 activation=tanh",
    "scale_channels": conv(2) + "[avgpool] [connected] output=2 [scale_channels] from=0",
    "scale_wh": conv(2) + conv(1) + "[scale_channels] from=0 scale_wh=1",
    "upsample": conv(1, "stride=2") + "[upsample] stride=3 scale=.5",
    "downsample": "[upsample] stride=-2 scale=2",
    "reorg": conv(4) + "[reorg] stride=2",
    "reorg_reverse": conv(8, "stride=2") + "[reorg] stride=2 reverse=1",
    "reorg3d": "[reorg3d] stride=2",
    "reorg3d_reverse": conv(16, "stride=4") + "[reorg3d] stride=2 reverse=1",
    "crop": "[crop] crop_height=5 crop_width=8 flip=1",
    "crop_noadjust": "[crop] crop_height=8 crop_width=7 noadjust=1",
    "detection": "[connected] output=32 [detection] side=2 classes=3 coords=4 num=1 softmax=1",
    "yolo": conv(14, "stride=4") + f"[yolo] mask=2,0 {ANCHORS} scale_x_y=1.2",
    "yolo_defaults": conv(25, "stride=4") + "[yolo]",
    "yolo_no_classes": conv(5, "stride=4") + "[yolo] classes=0 anchors=2,3",
    "new_coords": conv(7, "stride=4 activation=logistic") + f"[yolo] mask=1 {ANCHORS} new_coords=1 scale_x_y=2",
    "region": conv(21, "stride=4") + f"[region] {ANCHORS} softmax=1 coords=4",
    "region_linear": conv(21, "stride=4") + f"[region] {ANCHORS}",
    "gaussian": conv(22, "stride=4") + f"[Gaussian_yolo] mask=1,2 {ANCHORS} scale_x_y=1.1",
    "gaussian_corner": conv(11, "stride=4") + f"[Gaussian_yolo] mask=1 {ANCHORS} yolo_point=left_top",
}
