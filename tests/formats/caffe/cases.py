"""Small nets whose outputs were recorded from the real frameworks, by scripts/record_caffe_outputs.py."""

from pathlib import Path

from tests.support.caffe import inputs, layer

RECORD = Path(__file__).with_name("recorded.npz")

X = inputs(x=(2, 4, 5, 7))
_PARAMETERS = {"Deconvolution": "convolution", "Im2col": "convolution", "InnerProduct": "inner_product"}
_PARAMETERS |= {"BatchNorm": "batch_norm", "LSTM": "recurrent", "RNN": "recurrent", "Normalize": "norm"}


def one(kind, settings="", bottoms="x", tops="y"):
    return layer(kind, bottoms, tops, settings and f"{_PARAMETERS.get(kind, kind.lower())}_param {{ {settings} }}")


def each(kind, *settings, bottoms="x"):
    """The same layer with several settings, side by side."""
    return "".join(one(kind, text, bottoms, f"{kind}{index}") for index, text in enumerate(settings))


_SEQUENCE = inputs(x=(4, 2, 3), cont=(4, 2))

BVLC = {
    "activations": X
    + "".join(one(kind, tops=kind) for kind in ("AbsVal", "BNLL", "Sigmoid", "TanH", "Dropout"))
    + each("ReLU", "", "negative_slope: -0.2")
    + each("ELU", "", "alpha: 0.3")
    + each("PReLU", "", "channel_shared: true")
    + each("Threshold", "", "threshold: 0.4"),
    "powers": X
    + each("Power", "power: 2 scale: 0.5 shift: 1", "power: 0.5 shift: 20", "scale: 0 shift: 3 power: 2", "power: 0")
    + each("Exp", "", "base: 2 scale: 0.5 shift: -1")
    + each("Log", "shift: 20", "base: 10 scale: 2 shift: 40"),
    "convolution": X
    + each(
        "Convolution",
        "num_output: 2 kernel_size: 3 pad: 1 stride: 2",
        "num_output: 4 kernel_h: 1 kernel_w: 3 pad_w: 2 stride_h: 2 stride_w: 1 group: 2 bias_term: false",
        "num_output: 8 kernel_size: [2, 3] dilation: [3, 2] group: 4",
        "num_output: 1 kernel_size: 6 stride: 2",
        "num_output: 2 kernel_size: 3 axis: 2",
        "num_output: 2 kernel_size: 2 axis: 0",
    )
    + each("Im2col", "kernel_size: 2 stride: 3 pad: 1"),
    "deconvolution": X
    + each(
        "Deconvolution",
        "num_output: 1 kernel_size: 4 stride: 2 pad: 1",
        "num_output: 2 kernel_size: [1, 2] dilation: 2 group: 2 bias_term: false",
    ),
    "two_bottoms_one_kernel": inputs(a=(1, 2, 6), b=(1, 2, 6))
    + one("Convolution", "num_output: 2 kernel_size: 3", "a b", "p q"),
    "pooling": X
    + each(
        "Pooling",
        *(
            f"pool: {method} {window}"
            for method in ("MAX", "AVE")
            for window in (
                "kernel_size: 2 stride: 2",
                "kernel_size: 4 stride: 2 pad: 1",
                "kernel_size: 2 stride: 2 pad: 1",
                "kernel_h: 3 kernel_w: 1 stride: 4 pad_h: 1 pad_w: 0",
                "kernel_size: 6 stride: 3",
                "global_pooling: true",
            )
        ),
    ),
    "pooling_beyond_the_image": X + one("Pooling", "kernel_size: 1 stride: 5"),
    "pooling_mask": X + one("ReLU", tops="r") + one("Pooling", "kernel_size: 3 stride: 2 pad: 1", "r", "y mask"),
    "pyramid": X + each("SPP", "pyramid_height: 1", "pyramid_height: 2 pool: AVE", "pyramid_height: 2"),
    "normalization": X
    + each("BatchNorm", "eps: 0.1", "use_global_stats: false")
    + layer("BatchNorm", "x", "training", "phase: TRAIN")
    + each("LRN", "local_size: 3 alpha: 0.5 k: 2", "norm_region: WITHIN_CHANNEL local_size: 3 beta: 0.4 k: 2")
    + each("MVN", "eps: 0.1", "across_channels: true", "normalize_variance: false")
    + each("Softmax", "", "axis: -2"),
    "scale_and_bias": X
    + inputs(gate=(2, 4))
    + each("Scale", "bias_term: true", "axis: 2 num_axes: -1", "num_axes: 0 bias_term: true")
    + each("Bias", "", "axis: -1")
    + one("Scale", "axis: 0 bias_term: true", "x gate", "gated")
    + one("Bias", "axis: 0", "x gate", "shifted"),
    "eltwise": inputs(a=(2, 3), b=(2, 3), c=(2, 3))
    + each("Eltwise", "", "coeff: [0.5, -1, 2]", "operation: PROD", "operation: MAX coeff: [2, 2, 2]", bottoms="a b c"),
    "eltwise_in_place": inputs(x=(2, 3), z=(2, 3))
    + "".join(
        one("TanH", tops=name)
        + layer("Eltwise", f"{name} z", name, f"eltwise_param {{ operation: {name} }}", "in " + name)
        for name in ("SUM", "MAX", "PROD")
    ),
    "inner_product": X
    + each(
        "InnerProduct",
        "num_output: 3",
        "num_output: 7 axis: -1 transpose: true",
        "num_output: 2 axis: 0 bias_term: false",
    ),
    "indices": inputs(x=(3, 2), ids=(4,), flags=(3, 1))
    + one("Embed", "num_output: 2 input_dim: 3", "ids")
    + one("BatchReindex", "", "x ids", "reordered")
    + one("Filter", "", "x flags", "filtered"),
    "reduction": X
    + each(
        "Reduction", "", "operation: ASUM axis: 1", "operation: SUMSQ axis: -1", "operation: MEAN axis: 2 coeff: -2"
    ),
    "argmax_with_ties": X
    + one("Threshold", tops="t")
    + each(
        "ArgMax",
        "",
        "top_k: 3 out_max_val: true",
        "axis: 1",
        "axis: -1 top_k: 2",
        "axis: 2 out_max_val: true",
        bottoms="t",
    ),
    "shapes": inputs(x=(2, 4, 2, 3), like=(2, 1, 1, 2))
    + each(
        "Reshape",
        "shape { dim: [0, -1, 2] }",
        "shape { dim: [0, 1, 3] } axis: -3",
        "shape { dim: 1 } axis: 1 num_axes: 0",
    )
    + each("Flatten", "", "axis: 0 end_axis: 1", "axis: -2")
    + each("Tile", "tiles: 2", "axis: 0 tiles: 2")
    + each("Crop", "", "axis: 1 offset: 1", "offset: [1, 0]", bottoms="x like")
    + each("Concat", "", "axis: -1", "concat_dim: 0", bottoms="x x")
    + one("Slice", "slice_point: [1, 3]", tops="a b c")
    + one("Slice", "slice_dim: 2", tops="d e")
    + one("Split", tops="f g"),
    "constants": inputs(x=(2, 3))
    + layer("DummyData", "", "twos", "dummy_data_param { shape { dim: [2, 3] } data_filler { value: 2 } }")
    + one("Parameter", "shape { dim: [2, 3] }", "", "learned")
    + one("Eltwise", "operation: PROD", "x twos learned"),
    "blobs_in_the_prototxt": inputs(x=(2, 3)) + layer("Bias", text="blobs { shape { dim: 3 } data: [1, 2, 3] }"),
    "lstm": _SEQUENCE + one("LSTM", "num_output: 2", "x cont"),
    "lstm_with_state": _SEQUENCE
    + inputs(static=(2, 2, 2), h=(1, 2, 2), c=(1, 2, 2))
    + one("LSTM", "num_output: 2 expose_hidden: true", "x cont static h c", "y last_h last_c"),
    "rnn": _SEQUENCE + one("RNN", "num_output: 2", "x cont"),
    "rnn_with_state": _SEQUENCE
    + inputs(static=(2, 5), h=(1, 2, 2))
    + one("RNN", "num_output: 2 expose_hidden: true", "x cont static h", "y last_h"),
}


def _detector(settings, box_sets=1):
    return (
        inputs(x=(1, 4, 3, 4), image=(1, 3, 30, 40), moves=(1, 192 * box_sets), scores=(1, 144))
        + layer(
            "PriorBox",
            "x image",
            "priors",
            "prior_box_param { min_size: 12 max_size: 20 aspect_ratio: 2 flip: true clip: false "
            "variance: [0.1, 0.1, 0.2, 0.2] }",
        )
        + one("Sigmoid", "", "scores", "confidences")
        + layer(
            "DetectionOutput",
            "moves confidences priors",
            "detections",
            f"detection_output_param {{ num_classes: 3 {settings} }}",
        )
    )


_NMS = "confidence_threshold: 0.6 nms_param { nms_threshold: 0.3 top_k: 10 } keep_top_k: 8"

OPENCV = {
    "mobile_layers": inputs(x=(2, 6, 3, 3))
    + layer("ShuffleChannel", "x", "shuffled", "shuffle_channel_param { group: 2 }")
    + one("Power", "scale: 3", tops="large")
    + one("ReLU6", "", "large", "clipped")
    + one("Permute", "order: [0, 2, 3, 1]", tops="permuted")
    + one("Pooling", "kernel_size: 2 stride: 2 ceil_mode: false", tops="floored"),
    "normalize": X
    + each(
        "Normalize",
        "across_spatial: false channel_shared: false eps: 0.1",
    ),
    "interp": X + each("Interp", "zoom_factor: 2", "height: 3 width: 9"),
    "roi_pooling": inputs(x=(1, 2, 5, 7), rois=(3, 5))
    + layer("ROIPooling", "x rois", "y", "roi_pooling_param { pooled_h: 2 pooled_w: 3 spatial_scale: 0.5 }"),
    "prior_box": inputs(x=(1, 1, 2, 3), image=(1, 3, 30, 40))
    + layer(
        "PriorBox",
        "x image",
        "a",
        "prior_box_param { min_size: [8, 16] aspect_ratio: [2, 3] flip: false clip: true variance: 0.2 }",
    )
    + layer(
        "PriorBox",
        "x image",
        "b",
        "prior_box_param { min_size: 8 max_size: 18 aspect_ratio: 2 flip: true clip: false "
        "step: 12 offset: 0.25 variance: [1, 2, 3, 4] }",
    ),
    "detection": _detector(f"share_location: true background_label_id: 0 code_type: CENTER_SIZE {_NMS}"),
    "detection_by_corners": _detector(f"share_location: true background_label_id: 1 code_type: CORNER {_NMS}"),
    "detection_by_class": _detector(
        f"share_location: false background_label_id: 0 code_type: CENTER_SIZE clip: true {_NMS}", 3
    ),
    "other_priors": inputs(x=(1, 1, 2, 3), image=(1, 3, 30, 40))
    + "".join(
        layer("PriorBox", "x image", name, f"prior_box_param {{ {settings} variance: 0.1 }}")
        for name, settings in {
            "offsets": "min_size: 12.5 max_size: 20 aspect_ratio: 3 flip: true offset_h: [0.5, 1] offset_w: [0.2, 0.5]",
            "sizes": "width: [9.4, 25.1] height: [15, 39.6] step: 16 clip: false",
        }.items()
    ),
    "proposal": inputs(x=(1, 12, 5, 7), moves=(1, 24, 5, 7), im_info=(1, 3))
    + one("Sigmoid", tops="scores")
    + one("Power", "scale: 0.1", "moves", "deltas")
    + one(
        "Proposal",
        "ratio: [0.5, 1.5] scale: [2, 3, 5] base_size: 9 feat_stride: 12 min_size: 1 "
        "pre_nms_topn: 80 post_nms_topn: 20 nms_thresh: 0.5",
        "scores deltas im_info",
    ),
    "detection_in_pixels": inputs(moves=(1, 36), odds=(1, 9), rois=(3, 5), four=(3, 4), image=(1, 1, 9, 11))
    + one("Power", "scale: 0.1", "moves", "deltas")
    + one("Sigmoid", "", "odds", "scores")
    + one("Crop", "axis: 1 offset: 1", "rois four", "boxes")
    + one("Reshape", "shape { dim: [1, 1, -1, 1] }", "boxes", "priors")
    + layer(
        "DetectionOutput",
        "deltas scores priors image",
        "detections",
        "detection_output_param { num_classes: 3 share_location: false background_label_id: 0 keep_top_k: 4 clip: true "
        "nms_param { nms_threshold: 0.4 } code_type: CENTER_SIZE variance_encoded_in_target: true "
        "normalized_bbox: false }",
    ),
    "psroi_pooling": inputs(x=(1, 18, 5, 7), rois=(3, 5))
    + layer("PSROIPooling", "x rois", "y", "psroi_pooling_param { output_dim: 2 group_size: 3 spatial_scale: 0.5 }"),
    "yolo_layers": inputs(x=(2, 8, 4, 6)) + one("Reorg", "stride: 2") + one("Mish", tops="mish"),
    "gates": inputs(x=(2, 4, 5, 7), gate=(2, 4, 1, 1))
    + one("Scale", "axis: 0", "x gate", "scaled")
    + each("Eltwise", "operation: PROD", "operation: SUM", bottoms="x gate"),
    "five_blobs": X + one("BatchNorm", "scale_bias: true eps: 0.001"),
}

CASES = BVLC | OPENCV

# The inputs that noise will not do for.
FEEDS = {
    "cont": [[0, 0], [1, 1], [1, 0], [1, 1]],
    "flags": [[1], [0], [2]],
    "im_info": [[60, 84, 1]],
    "ids": [2, 0, 1, 2],
    "rois": [[0, 0, 0, 12, 8], [0, 3, 1, 9, 5], [0, 10, 6, 30, 20]],
}
