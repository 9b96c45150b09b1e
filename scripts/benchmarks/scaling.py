"""How cost grows with nodes, weights and the number of models. It makes its own models, and needs 10 GB of disk."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from .measuring import MODELPORT, Cost, Row, Setup, process_cost

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/models/shapes.pb"
WIDTH = 4096  # a square float32 matrix of 64 MiB


def measure(setup: Setup) -> Iterator[Row]:
    yield Row("`modelport --help`", str(process_cost([MODELPORT, "--help"], 5)))
    for section in (_nodes, _weights, _checkpoint, _many_models):
        with tempfile.TemporaryDirectory() as scratch:
            yield from section(Path(scratch))


def _convert(source: Path, suffix: str, *arguments: str, repeats: int = 3) -> Cost:
    """Each run writes into an empty folder: deleting gigabytes of an earlier result is no part of converting."""

    def once() -> Cost:
        with tempfile.TemporaryDirectory(dir=source.parent) as folder:
            return process_cost([MODELPORT, "convert", source, "-o", Path(folder, f"out{suffix}"), *arguments])

    return min(once() for _ in range(repeats))


def _growth(what: str, small: Cost, large: Cost) -> Row:
    factors = (
        f"{large.seconds / small.seconds:.1f} times the time, {large.mebibytes / small.mebibytes:.1f} times the memory"
    )
    return Row(what, f"{small}; {large}", factors)


def _nodes(scratch: Path) -> Iterator[Row]:
    def as_caffe(count: int) -> Path:
        layers = [f'layer {{ name: "l{i}" type: "TanH" bottom: "t{i}" top: "t{i + 1}" }}' for i in range(count)]
        path = scratch / f"chain{count}.prototxt"
        path.write_text("\n".join(['input: "t0" input_shape { dim: 1 dim: 8 }', *layers]))
        return path

    def as_onnx(count: int) -> Path:
        nodes = [onnx.helper.make_node("Tanh", [f"t{i}"], [f"t{i + 1}"]) for i in range(count)]
        return _save_chain(scratch / f"chain{count}.onnx", nodes, 8, [])

    for source, make, target in (("Caffe", as_caffe, ".onnx"), ("ONNX", as_onnx, ".caffemodel")):
        costs = [_convert(make(count), target, "--no-verify") for count in (5_000, 50_000)]
        yield _growth(f"{source} to {target}, chains of 5,000 and 50,000 nodes", *costs)


def _weights(scratch: Path) -> Iterator[Row]:
    small, large = (_dense_chain(scratch / f"dense{count}.onnx", count) for count in (5, 50))
    yield _growth(
        "ONNX to .onnx, 0.34 and 3.4 GB", *(_convert(path, ".onnx", "--no-verify") for path in (small, large))
    )
    yield Row("ONNX to .onnx, 3.4 GB, verified", str(_convert(large, ".onnx", repeats=1)))


def _dense_chain(path: Path, count: int) -> Path:
    matrix = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)
    weights = []
    with path.with_suffix(".data").open("wb") as file:
        for index in range(count):
            where = {"location": Path(file.name).name, "offset": file.tell(), "length": matrix.nbytes}
            entries = [{"key": key, "value": str(value)} for key, value in where.items()]
            weights.append(
                onnx.TensorProto(
                    name=f"w{index}", data_type=1, dims=matrix.shape, data_location=1, external_data=entries
                )
            )
            np.roll(matrix, index, 0).tofile(file)
    nodes = [onnx.helper.make_node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(count)]
    return _save_chain(path, nodes, WIDTH, weights)


def _save_chain(path: Path, nodes: list[onnx.NodeProto], width: int, weights: list[onnx.TensorProto]) -> Path:
    first, last = ([onnx.helper.make_tensor_value_info(f"t{index}", 1, [1, width])] for index in (0, len(nodes)))
    graph = onnx.helper.make_graph(nodes, "chain", first, last, weights)
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 18)])
    path.write_bytes(model.SerializeToString())
    return path


def _checkpoint(scratch: Path) -> Iterator[Row]:
    path = scratch / "checkpoint.npz"
    matrix = np.ones((WIDTH, WIDTH), np.float32)
    np.savez(path, **{f"layer{index}/W": matrix for index in range(32)})
    yield Row("Listing a 2 GiB checkpoint", str(process_cost([MODELPORT, "inspect", path], 2)), "at most 200 MiB")
    bound = 200 + 2 * matrix.nbytes // 2**20
    yield Row("Exporting it, with read-back", str(_convert(path, ".safetensors")), f"at most {bound} MiB")


def _many_models(scratch: Path, count: int = 20) -> Iterator[Row]:
    entries = [f"[[convert]]\nsource = {json.dumps(str(EXAMPLE))}\noutput = '{index}.onnx'\n" for index in range(count)]
    (scratch / "modelport.toml").write_text("".join(entries))
    together = process_cost([MODELPORT, "check"], 1, scratch).seconds
    apart = sum(process_cost([MODELPORT, "convert", EXAMPLE, "-o", scratch / "one.onnx"]).seconds for _ in range(count))
    yield Row(
        f"`check` of {count} small TensorFlow models",
        f"{together:.1f} s",
        f"{count} `convert` commands {apart:.1f} s",
        apart / together,
    )
