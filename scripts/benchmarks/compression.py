"""How int8's search grows with depth, and MiniLM in dynamic int8 beside ONNX Runtime's own quantizer."""

import json
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import onnxruntime

import modelport

from .measuring import MODELPORT, Row, Setup, best_seconds, not_run, process_cost

BLOCKS, CHANNELS, SIDE = (10, 30, 100), 16, 8
MINILM = "onnx/all-MiniLM-L6-v2"  # with model.onnx and tokenizer.json of Xenova's export
SENTENCES, TOKENS, ROUNDS = 64, 32, 3
PEER = "import sys, onnxruntime.quantization as q; q.quantize_dynamic(*sys.argv[1:])"


def measure(setup: Setup) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        yield from _search(Path(scratch))
        if (setup.models / MINILM).exists():
            yield from _minilm(setup.models / MINILM, Path(scratch))
        else:
            yield not_run("MiniLM in int8-dynamic", MINILM)


def _search(scratch: Path) -> Iterator[Row]:
    """Times all of an int8 conversion but parity, in this process."""
    images = np.random.default_rng(0).standard_normal((16, CHANNELS, SIDE, SIDE), np.float32)
    images[0, 0, 0, 0] = 100  # this coarsens every block's sum, so that the search goes to its end

    def seconds(blocks: int) -> float:
        source = _residual_chain(scratch / "chain.onnx", blocks)
        options = {"precision": "int8", "calibration": images, "verify": False}
        return best_seconds(lambda: modelport.convert(source, scratch / "int8.onnx", **options), 1)

    times = {blocks: seconds(blocks) for blocks in BLOCKS}
    for blocks, taken in times.items():
        linear = times[BLOCKS[0]] * blocks / BLOCKS[0]
        peer = () if blocks == BLOCKS[0] else (f"linear growth {linear:.2f} s", linear / taken)
        yield Row(f"int8 with its search, on a chain of {blocks} blocks", f"{taken:.2f} s", *peer)


def _residual_chain(path: Path, blocks: int) -> Path:
    random, nodes, weights = np.random.default_rng(0), [], []
    for i in range(blocks):
        for name, shape in ((f"w{i}", (CHANNELS, CHANNELS, 3, 3)), (f"b{i}", (CHANNELS,))):
            weights.append(onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32) / 100, name))
        nodes += [
            onnx.helper.make_node("Conv", [f"t{i}", f"w{i}", f"b{i}"], [f"conv{i}"], pads=[1] * 4),
            onnx.helper.make_node("Relu", [f"conv{i}"], [f"relu{i}"]),
            onnx.helper.make_node("Add", [f"t{i}", f"relu{i}"], [f"t{i + 1}"]),
        ]
    first, last = ([onnx.helper.make_tensor_value_info(f"t{i}", 1, ["n", CHANNELS, SIDE, SIDE])] for i in (0, blocks))
    graph = onnx.helper.make_graph(nodes, "chain", first, last, weights)
    onnx.save(onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 18)]), path)
    return path


def _minilm(folder: Path, scratch: Path) -> Iterator[Row]:
    source, ours, peer = folder / "model.onnx", scratch / "ours.onnx", scratch / "peer.onnx"
    process_cost([MODELPORT, "convert", source, "-o", ours, "--precision", "int8-dynamic", "--no-verify"])
    process_cost([sys.executable, "-c", PEER, source, peer])
    sentences = _sentences(json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"])
    results, milliseconds = _run_in_turn([source, ours, peer], sentences)

    def row(what: str, figures: list[float], form: str, ratio: float) -> Row:
        exact, our, their = map(form.format, figures)
        return Row(f"MiniLM in int8-dynamic, {what}", our, f"ONNX Runtime's quantizer {their}; float32 {exact}", ratio)

    sizes = [file.stat().st_size / 1e6 for file in (source, ours, peer)]
    yield row("size", sizes, "{:.2f} MB", sizes[2] / sizes[1])
    yield row(f"{TOKENS} tokens on one thread", milliseconds, "{:.2f} ms", milliseconds[2] / milliseconds[1])
    means = results.mean(axis=2)
    means /= np.linalg.norm(means, axis=-1, keepdims=True)
    cosines = (means * means[0]).sum(axis=-1).mean(axis=1).tolist()
    yield row("cosine of the mean token", cosines, "{:.3f}", cosines[1] / cosines[2])


def _sentences(vocabulary: dict[str, int]) -> np.ndarray:
    """Returns passages of Python's manual as tokens. Words that the vocabulary lacks are left out."""
    words = re.findall(r"\w+|[.,]", " ".join(topics.values()).lower())
    known = [vocabulary[word] for word in words if word in vocabulary]
    starts = np.linspace(0, len(known) - TOKENS, SENTENCES, dtype=int)
    return np.array([[vocabulary["[CLS]"], *known[i : i + TOKENS - 2], vocabulary["[SEP]"]] for i in starts])


def _run_in_turn(files: list[Path], sentences: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Returns each file's results and its median CPU time. The files take turns, so that a busy machine slows all."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(file, options) for file in files]
    results = [[None] * len(sentences) for _ in files]
    times, random = [[] for _ in files], np.random.default_rng(0)
    for index in [*range(len(sentences))] * ROUNDS:
        ids = sentences[index, None]
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        for place in random.permutation(len(files)):
            started = time.thread_time()
            results[place][index] = sessions[place].run(None, feeds)[0][0]
            times[place].append(time.thread_time() - started)
    return np.array(results), (np.median(times, axis=1) * 1e3).tolist()
