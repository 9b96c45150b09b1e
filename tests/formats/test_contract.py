"""What every registered format must do. A new one needs a function in `samples.py`, and nothing here."""

import itertools
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import modelport
from modelport.core.options import ReadOptions, names_in
from modelport.formats.access import open_runner, read_graph
from modelport.formats.base import ArchitectureFormat, GraphTarget, Target, WeightsTarget
from modelport.formats.probe import Probe
from modelport.formats.registry import FORMATS, format_of, identify, target_of
from modelport.formats.runner import DeclaringRunner
from tests.formats import samples
from tests.support.docs import ROOT
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.models import save_convnet
from tests.support.weights import assert_same

ONLY_RUN = {"pytorch"}  # as Python source
SUFFIXES = [suffix for known in FORMATS if isinstance(known, Target) for suffix in known.suffixes]


@pytest.fixture(scope="module", params=FORMATS, ids=lambda known: known.name)
def known(request):
    return request.param


@pytest.fixture(scope="module")
def source(known, tmp_path_factory):
    assert hasattr(samples, known.name), f"Add a function {known.name}() to tests/formats/samples.py."
    return identify(getattr(samples, known.name)(tmp_path_factory.mktemp(known.name)))


def test_each_folder_is_registered_under_its_name():
    folders = sorted(file.parent.name for file in (ROOT / "converters/formats").glob("*/format.py"))
    assert sorted(known.name for known in FORMATS) == folders
    assert all(type(known).__module__ == f"modelport.formats.{known.name}.format" for known in FORMATS)


def test_no_two_formats_claim_the_same_name():
    file_types = [file_type for known in FORMATS for file_type in known.file_types]
    blocks = [block for known in FORMATS for block in known.text_blocks]
    for names in (file_types, blocks, SUFFIXES):
        assert [name for name, count in Counter(names).items() if count > 1] == []
    for known in FORMATS:
        assert {*known.repeatable_types, *known.text_blocks.values()} <= set(known.file_types)
        assert set(known.companion_types) <= set(file_types) - set(known.file_types)


def test_files_are_known_in_any_order_and_under_any_name(known, source, tmp_path):
    copies = [shutil.copy(path, tmp_path / f"file{index}") for index, path in enumerate(source.paths)]
    for paths in itertools.permutations(copies):
        assert format_of(identify(paths)) is known
    assert known.title in known.describe(source)


def test_no_other_format_is_certain_of_its_files(known, source):
    """Checkpoints alone may claim another format's file, as any HDF5 file is one. So they are asked last."""
    for other, path in itertools.product(FORMATS[:-1], source.paths):
        assert other is known or other.detect(Probe(path)) is None


def test_its_options_are_declared(known, source):
    assert known.graph_options(source) | known.weights_options(source) <= names_in("reading")
    assert ("assume" in known.graph_options(source)) == bool(known.ambiguities)
    assert not isinstance(known, Target) or known.write_options <= names_in("writing", "compression")


def test_its_weights_are_read(known, source):
    weights = modelport.load_weights(source.paths)
    assert weights and known.has_weights(source)
    for weight in weights.values():
        assert (weight.numpy().shape, weight.numpy().dtype) == (weight.shape, weight.dtype)


def test_its_graph_computes_what_its_runner_does(known, source):
    if not known.has_graph(source):
        for refusing in (read_graph, open_runner):
            with pytest.raises(modelport.InputError, match="no graph"):
                refusing(source, ReadOptions())
        return
    if known.name in ONLY_RUN:
        with pytest.raises(modelport.InputError, match="cannot be converted"):
            read_graph(source, ReadOptions())
        return
    model, runner = read_graph(source, ReadOptions()), open_runner(source, ReadOptions())
    (image,), outputs = model.signature.inputs, model.signature.outputs
    assert image.dims[known.image_layout.index("C")] == 3
    pixels = noise(*(size if isinstance(size, int) else 4 for size in image.dims))
    feeds = {image.tensor: pixels.copy()} | model.signature.fixed_inputs
    expected = runner.run(feeds, [spec.tensor for spec in outputs])
    assert_close(run_onnx(model, {image.name: pixels}), {spec.name: expected[spec.tensor] for spec in outputs}, 1e-4)
    assert runner.description and np.array_equal(feeds[image.tensor], pixels)


# PyTorch's architecture is a module, not a file.
ARCHITECTURES = [one for one in FORMATS if isinstance(one, ArchitectureFormat) and one.name != "pytorch"]


@pytest.mark.parametrize("known", ARCHITECTURES, indirect=True)
def test_an_architecture_has_a_slot_for_each_weight(known, source):
    slots, weights = known.slots(source, ReadOptions()).weights, known.read_weights(source, ReadOptions())
    assert {name: slot.shape for name, slot in slots.items()} == {name: one.shape for name, one in weights.items()}
    assert not known.read_with(source, weights, ReadOptions()).missing_weights


@pytest.mark.parametrize("suffix", [*SUFFIXES, *map(str.upper, SUFFIXES)])
def test_what_is_written_reads_back(suffix, tmp_path):
    if suffix.lower() == ".py":
        pytest.importorskip("torch")
    original, output = save_convnet(tmp_path / "original.onnx"), tmp_path / f"written{suffix}"
    target, written = target_of(output), modelport.convert(original, output).written
    assert output in map(Path, written) and set(map(Path, written)) <= set(target.files_written(output))
    assert format_of(identify(written)) is target
    if isinstance(target, WeightsTarget):
        assert_same(modelport.load_weights(written), modelport.load_weights(original))
        assert identify(written).files[0].type == suffix[1:].lower()
    else:
        assert isinstance(target, GraphTarget)
        assert isinstance(open_runner(identify(written), ReadOptions()), DeclaringRunner)
        feeds = {"image": noise(1, 3, 8, 9)}
        expected = run_onnx(original, feeds)
        if target.name in ONLY_RUN:
            assert_close(open_runner(identify(written), ReadOptions()).run(feeds, list(expected)), expected)
        else:
            assert_close(run_onnx(modelport.load(written), feeds), expected)
    assert modelport.convert(original, output), "its own output is its to replace"
