"""The detection operator, MediaPipe's operators and TensorFlow's own."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

import modelport
from modelport.core.options import ReadOptions
from modelport.formats.access import open_runner
from modelport.formats.registry import identify
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.tflite import Graph, interpret


def converted_and_referenced(graph, folder):
    """Returns the first output, from the written model and from the reference of parity."""
    path, name = graph.save(folder / "model.tflite"), f"t{graph.stored.outputs[0]}"
    modelport.convert(path, folder / "model.onnx", engine="native", verify=False)
    runner = open_runner(identify([path]), ReadOptions())
    assert "MediaPipe's operators in NumPy" in runner.description
    reference = runner.run(graph.feeds, [name])
    return run_onnx(folder / "model.onnx", graph.feeds)[name], reference[name]


def detector(seed, is_regular, threshold, background=1, per_box=1):
    random, graph = np.random.default_rng(seed), Graph()
    options = {"max_detections": 12, "max_classes_per_detection": per_box, "num_classes": 3, "detections_per_class": 5}
    options |= {"use_regular_nms": is_regular, "nms_score_threshold": threshold, "nms_iou_threshold": 0.3}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    scores = random.permutation(40 * (3 + background)).reshape(1, 40, -1).astype(np.float32) / 128
    inputs = graph.input(noise(1, 40, 4, seed=seed)), graph.input(scores), random.uniform(0.2, 0.8, (40, 4)).astype("f")
    graph.apply("TFLite_Detection_PostProcess", *inputs, to=["float32"] * 4, custom=flexbuffers.Dumps(options))
    return graph


@pytest.mark.parametrize("is_regular", [False, True])
@pytest.mark.parametrize(("threshold", "background"), [(0.0, 1), (0.875, 0), (1.125, 1), (2.0, 1)])
def test_detections_are_litert_s(is_regular, threshold, background, tmp_path):
    for seed, per_box in enumerate([1, 1, 2, 3]):
        graph = detector(seed, is_regular, threshold, background, per_box)
        path = graph.save(tmp_path / "model.tflite")
        modelport.convert(path, tmp_path / "model.onnx", verify=False)
        *actual, count = run_onnx(tmp_path / "model.onnx", graph.feeds).values()
        *expected, expected_count = interpret(path, graph.feeds).values()
        assert count == expected_count
        used = int(count[0]) * (1 if is_regular else per_box)
        for rows, wanted in zip(actual, expected, strict=True):
            assert rows.shape == wanted.shape and not rows[:, used:].any()
            assert_close(rows[:, :used], wanted[:, :used])


@pytest.mark.parametrize(("is_regular", "per_box"), [(False, 1), (False, 2), (True, 2)])
def test_parity_ignores_the_rows_that_the_detector_leaves_unset(is_regular, per_box, tmp_path):
    path = detector(0, is_regular, 0.9, per_box=per_box).save(tmp_path / "model.tflite")
    assert modelport.convert(path, tmp_path / "model.onnx").parity


@pytest.mark.parametrize(("padding", "size"), [(1, 2), (1, 3), (1, 4), (2, 3)])
def test_a_transposed_convolution_with_bias_is_xnnpack_s(padding, size, tmp_path):
    graph, extra = Graph(), (size - 2) * (padding == 2)
    inputs = graph.input(noise(1, 4, 6, 2)), noise(3, size, size, 2), noise(3)
    y = graph.tensor(shape=[1, 8 + extra, 12 + extra, 3])
    graph.apply("Convolution2DTransposeBias", *inputs, to=[y], custom=struct.pack("<3i", padding, 2, 2))
    for result in converted_and_referenced(graph, tmp_path):
        assert_close(result, *interpret(tmp_path / "model.tflite", graph.feeds, "AUTO").values())


def test_unpooling_puts_each_maximum_back(tmp_path):
    graph, x, options = Graph(), noise(2, 4, 6, 3), struct.pack("<10i", 1, 3, 2, 3, 2, *[0] * 5)
    graph.apply("MaxPoolingWithArgmax2D", graph.input(x), to=["float32"] * 2, custom=options)
    graph.apply("MaxUnpooling2D", *graph.stored.outputs, custom=options)
    maxima = x.reshape(2, 2, 2, 2, 3, 3).max((2, 4)).repeat(2, 1).repeat(3, 2)
    for result in converted_and_referenced(graph, tmp_path):
        assert_close(result, np.where(x == maxima, x, 0))


def test_a_crop_around_landmarks_is_turned_upright(tmp_path):
    """The line from the first landmark to the second points down, so the crop's x runs along the image's y."""
    graph, size = Graph(), {"output_width": 4, "output_height": 2}
    options = {
        "left_rotation_idx": 0,
        "right_rotation_idx": 1,
        "subset_idxs": [0, 1, 2],
        "scale_x": 1.0,
        "scale_y": 2.0,
    }
    landmarks = graph.input(np.float32([[[3, 1, 9], [3, 5, 9], [4, 2, 9]]]))
    matrix = graph.apply("Landmarks2TransformMatrix", landmarks, custom=flexbuffers.Dumps(options | size), version=2)
    graph.apply("TransformLandmarks", np.float32([[[0, 0, 7], [4, 2, 8]]]), matrix, custom=b"", version=2)
    for result in converted_and_referenced(graph, tmp_path):
        assert_close(result, [[[4.5, 1, 7], [2.5, 5, 8]]])

    image = noise(1, 7, 5, 3)
    graph.apply("TransformTensorBilinear", graph.input(image), matrix, custom=flexbuffers.Dumps(size), version=2)
    between = (image[0, 1:5, 2:4] + image[0, 1:5, 3:5]) / 2
    for result in converted_and_referenced(graph, tmp_path):
        assert_close(result[0], between[:, ::-1].transpose(1, 0, 2))


def test_a_flex_operator_is_lowered_as_tensorflow_s(tmp_path):
    tf = pytest.importorskip("tensorflow")
    function = tf.function(lambda x: tf.math.erf(x + 1) * 2, [tf.TensorSpec((2, 3), name="x")], autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()], tf.Module())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    (path := tmp_path / "model.tflite").write_bytes(converter.convert())
    assert b"FlexErf" in path.read_bytes()
    assert modelport.convert(path, tmp_path / "model.onnx", engine="native").parity
    assert_close(*run_onnx(tmp_path / "model.onnx", {"x": noise(2, 3)}).values(), function(noise(2, 3)))


def test_a_loop_over_lists_of_tensors_is_read_and_checked(tmp_path):
    """Keras's recurrent layers are stored so, if their batch is open."""
    tf = pytest.importorskip("tensorflow")

    @tf.function(input_signature=[tf.TensorSpec((None, 3), name="x")], autograph=False)
    def function(x):
        return tf.scan(lambda total, row: tf.tanh(total + row), x, tf.zeros(3))

    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()], tf.Module())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    converter._experimental_lower_tensor_list_ops = False
    (path := tmp_path / "model.tflite").write_bytes(converter.convert())
    assert b"FlexTensorListSetItem" in path.read_bytes()
    assert modelport.convert(path, tmp_path / "model.onnx", engine="native").parity
    assert modelport.verify(tmp_path / "model.onnx", against=path)
    assert_close(*run_onnx(tmp_path / "model.onnx", {"x": noise(5, 3)}).values(), function(noise(5, 3)))


@pytest.mark.parametrize("is_squared", [False, True])
def test_the_features_of_a_keyword_spotter_are_litert_s(is_squared, check):
    graph, window = Graph(), {"window_size": 120, "stride": 50, "magnitude_squared": is_squared}
    spectrum = graph.apply("AudioSpectrogram", graph.input(noise(400, 2)), custom=flexbuffers.Dumps(window))
    bank = {"lower_frequency_limit": 60.7, "upper_frequency_limit": 3800.0, "filterbank_channel_count": 10}
    graph.apply("Mfcc", spectrum, [8000], custom=flexbuffers.Dumps(bank | {"dct_coefficient_count": 7}))
    graph.stored.outputs = [spectrum, *graph.stored.outputs]
    check(graph, tolerance=1e-4)
