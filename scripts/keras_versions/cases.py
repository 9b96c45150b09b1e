"""Small models that show what each Keras means by its layers. A version that cannot build a case leaves it out.

A case takes `keras.layers` and an input. This file also runs under Python 3.7.
"""

STEPS = 5
SHAPES = {"image": (6, 6, 2), "sequence": (STEPS, 3), "tokens": (STEPS,), "sentences": (2, STEPS)}
SHAPES["three_documents"] = SHAPES["sentences"]
BATCH_SIZES = {"three_documents": 3}


def embedded(nn, x, masked=True):
    return nn.Embedding(8, 3, mask_zero=masked)(x)


def last_state(nn, x):
    """Shows which mask reaches it."""
    return nn.SimpleRNN(2)(x)


def after_mask(layer):
    return lambda nn, x: last_state(nn, layer(nn, embedded(nn, x)))


def merged(layer, both_masked):
    """The second mask, where there is one, differs from the first."""

    def case(nn, x):
        other = nn.Masking()(nn.Activation("relu")(nn.Embedding(8, 1)(x)))
        other = nn.Dense(3)(other) if both_masked else embedded(nn, x, masked=False)
        return last_state(nn, getattr(nn, layer)()([embedded(nn, x), other]))

    return case


def with_initial_state(layer, **settings):
    def case(nn, x):
        start = nn.Dense(2)(nn.Flatten()(embedded(nn, x, masked=False)))
        states = [start, nn.Dense(2)(start)] if layer == "LSTM" else start
        return getattr(nn, layer)(2, **settings)(embedded(nn, x), initial_state=states)

    return case


def both_ways(layer, merge_mode="concat", **settings):
    return lambda nn, x: nn.Bidirectional(getattr(nn, layer)(2, **settings), merge_mode=merge_mode)(embedded(nn, x))


def each_sentence(nn, x):
    return nn.TimeDistributed(nn.Embedding(8, 3, mask_zero=True))(x)


def multi_head(**settings):
    return lambda nn, x: nn.MultiHeadAttention(2, 2, **settings)(x, x)


def both_ways_from_state(nn, x):
    flat = nn.Flatten()(embedded(nn, x, masked=False))
    layer = nn.Bidirectional(nn.GRU(2, return_sequences=True))
    return layer(embedded(nn, x), initial_state=[nn.Dense(2)(flat), nn.Dense(2)(flat)])


def one(layer, *arguments, **settings):
    return lambda nn, x: getattr(nn, layer)(*arguments, **settings)(x)


def masked(layer, *arguments, **settings):
    return lambda nn, x: getattr(nn, layer)(*arguments, **settings)(embedded(nn, x))


def activations(*names):
    return lambda nn, x: [nn.Activation(name)(x) for name in names]


FIRST = {"data_format": "channels_first"}
ALL_STEPS = {"return_sequences": True}

CASES = {
    "image": {
        "conv": lambda nn, x: nn.Conv2D(2, 3, strides=2, padding="same")(nn.Conv2D(2, 2, dilation_rate=2)(x)),
        "separable_dilated": one("SeparableConv2D", 2, 3, padding="same", dilation_rate=2, depth_multiplier=2),
        "depthwise_dilated": one("DepthwiseConv2D", 3, padding="same", dilation_rate=2),
        "transposed": one("Conv2DTranspose", 2, 3, strides=2, padding="same"),
        "transposed_dilated": one("Conv2DTranspose", 2, 3, padding="same", dilation_rate=2),
        "transposed_padded": one("Conv2DTranspose", 2, 3, strides=2, padding="same", output_padding=0),
        "transposed_padded_inside": lambda nn, x: nn.ReLU()(nn.Conv2DTranspose(1, 3, strides=2, output_padding=1)(x)),
        "resizing": lambda nn, x: [nn.Resizing(4, 9, crop_to_aspect_ratio=True)(x), nn.CenterCrop(3, 3)(x)],
        "rms_scaling": one("LayerNormalization", rms_scaling=True),
        "other_norms": lambda nn, x: [nn.UnitNormalization()(x), nn.GroupNormalization(2)(x)],
        "pooling": lambda nn, x: [pool(3, 2, "same")(x) for pool in (nn.AveragePooling2D, nn.MaxPooling2D)],
        "nearest": one("UpSampling2D", (2, 3)),
        "bilinear": one("UpSampling2D", (2, 3), interpolation="bilinear"),
        "bilinear_channels_first": one("UpSampling2D", (2, 3), interpolation="bilinear", **FIRST),
        "bicubic": one("UpSampling2D", interpolation="bicubic"),
        "flatten": lambda nn, x: nn.Dense(2)(nn.Flatten()(x)),
        "flatten_channels_first": one("Flatten", **FIRST),
        "pad_and_crop": lambda nn, x: nn.Cropping2D(((1, 0), (0, 2)))(nn.ZeroPadding2D(((0, 1), (2, 0)))(x)),
        "batch_norm": lambda nn, x: [nn.BatchNormalization(axis=axis, epsilon=1e-6)(x) for axis in (1, -1)],
        "layer_norm": one("LayerNormalization", axis=[1, 2]),
        "softmax": lambda nn, x: [nn.Activation("softmax")(x), nn.Softmax(axis=1)(x)],
        "prelu": one("PReLU", shared_axes=[1, 2]),
    },
    "sequence": {
        "activations": activations("hard_sigmoid", "elu", "selu", "softplus", "softsign", "softmax"),
        "newer_activations": activations("gelu", "swish", "exponential"),
        "leaky": lambda nn, x: [nn.LeakyReLU(0.1)(x), nn.LeakyReLU()(x), nn.ELU(0.5)(x)],
        "thresholded": one("ThresholdedReLU", 0.5),
        "relu": one("ReLU", max_value=1.0, negative_slope=0.2, threshold=0.5),
        "causal": one("Conv1D", 2, 2, padding="causal", dilation_rate=2),
        "separable_1d": one("SeparableConv1D", 2, 2, padding="same", dilation_rate=2),
        "pooling_1d": lambda nn, x: [nn.MaxPooling1D()(x), nn.GlobalMaxPooling1D()(x), nn.GlobalAveragePooling1D()(x)],
        "locally_connected": one("LocallyConnected1D", 2, 2),
        "dot": lambda nn, x: [nn.Dot(axes, normalize=True)([x, nn.Dense(3)(x)]) for axes in (1, 2)],
        "broadcast": lambda nn, x: nn.Multiply()([x, nn.GlobalMaxPooling1D()(x)]),
        "recurrent": lambda nn, x: nn.LSTM(2)(nn.GRU(2, go_backwards=True, **ALL_STEPS)(x)),
        "conv_lstm": lambda nn, x: nn.ConvLSTM2D(1, (2, 1), padding="same")(nn.Reshape((STEPS, 3, 1, 1))(x)),
        "transposed_3d": lambda nn, x: nn.Conv3DTranspose(1, 2, padding="same")(nn.Reshape((STEPS, 3, 1, 1))(x)),
        "stacked_cells": lambda nn, x: nn.RNN([nn.GRUCell(2), nn.GRUCell(2)], return_state=True)(x),
        "masking": lambda nn, x: last_state(nn, nn.Masking()(x)),
        "additive_attention": lambda nn, x: nn.AdditiveAttention()([x, nn.Dense(3)(x)]),
    },
    "tokens": {
        "masked_lstm": masked("LSTM", 2, return_state=True, **ALL_STEPS),
        "masked_backwards": masked("GRU", 2, go_backwards=True, **ALL_STEPS),
        "masked_unrolled": masked("SimpleRNN", 2, unroll=True, **ALL_STEPS),
        "masked_first_step": with_initial_state("GRU", **ALL_STEPS),
        "masked_first_step_backwards": with_initial_state("LSTM", go_backwards=True, **ALL_STEPS),
        "masked_first_step_unrolled": with_initial_state("SimpleRNN", unroll=True, **ALL_STEPS),
        "masked_every_step": with_initial_state("GRU"),
        "bidirectional": both_ways("GRU", **ALL_STEPS),
        "bidirectional_last": both_ways("LSTM", "sum"),
        "bidirectional_mask": lambda nn, x: last_state(nn, both_ways("SimpleRNN", **ALL_STEPS)(nn, x)),
        "masked_average": masked("GlobalAveragePooling1D"),
        "masked_softmax": masked("Softmax"),
        "masked_batch_norm": after_mask(one("BatchNormalization")),
        "masked_layer_norm": after_mask(one("LayerNormalization")),
        "masked_activation": after_mask(lambda nn, x: nn.Dropout(0.5)(nn.Activation("tanh")(nn.LeakyReLU()(x)))),
        "masked_relu": after_mask(one("ReLU")),
        "masked_prelu": after_mask(lambda nn, x: nn.ELU()(nn.PReLU()(x))),
        "masked_conv": after_mask(one("Conv1D", 2, 1)),
        "masked_steps": lambda nn, x: nn.TimeDistributed(nn.Dense(2))(embedded(nn, x)),
        "masked_steps_mask": after_mask(lambda nn, x: nn.TimeDistributed(nn.Dense(2))(x)),
        "add_one_mask": merged("Add", False),
        "add_two_masks": merged("Add", True),
        "multiply_one_mask": merged("Multiply", False),
        "multiply_two_masks": merged("Multiply", True),
        "concatenate_one_mask": merged("Concatenate", False),
        "concatenate_two_masks": merged("Concatenate", True),
        "concatenate_steps": after_mask(lambda nn, x: nn.Concatenate(axis=1)([x, nn.Dense(3)(x)])),
        "attention": after_mask(lambda nn, x: nn.Attention()([x, nn.Dense(3)(x)])),
        "attention_to_masked": lambda nn, x: nn.Attention()([embedded(nn, x, masked=False), embedded(nn, x)]),
        "multi_head": lambda nn, x: multi_head()(nn, embedded(nn, x)),
        "multi_head_dropout": lambda nn, x: multi_head(dropout=0.1)(nn, embedded(nn, x)),
        "multi_head_mask": after_mask(multi_head()),
        "grouped_query": lambda nn, x: nn.GroupQueryAttention(2, 2, 1)(*[embedded(nn, x)] * 2),
        "maximum_two_masks": merged("Maximum", True),
        "masked_group_norm": masked("GroupNormalization", 1),
        "masked_stack": lambda nn, x: nn.RNN([nn.GRUCell(2), nn.GRUCell(2)])(embedded(nn, x)),
        "bidirectional_first_step": both_ways_from_state,
    },
    "sentences": {
        "each_step_mask": lambda nn, x: nn.TimeDistributed(nn.SimpleRNN(2))(each_sentence(nn, x)),
        "each_step_outer_mask": lambda nn, x: last_state(nn, nn.TimeDistributed(nn.SimpleRNN(2))(each_sentence(nn, x))),
        "each_step_embedding": lambda nn, x: nn.TimeDistributed(nn.SimpleRNN(2))(embedded(nn, x)),
    },
    "three_documents": {
        "fixed_batch_mask": lambda nn, x: nn.TimeDistributed(nn.SimpleRNN(2))(each_sentence(nn, x)),
        "fixed_batch_embedding": lambda nn, x: nn.TimeDistributed(nn.SimpleRNN(2))(embedded(nn, x)),
    },
}
