"""No command loses a file of the user's, and what a function returns is the user's own."""

import gc
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from PIL import Image

import modelport
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.models import CAFFE, FROZEN, save_convnet

IMAGES = noise(4, 3, 8, 9)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_convnet("m.onnx"), save_convnet("flipped.onnx", flipped=True)
    np.save("d.npy", IMAGES)
    return tmp_path


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def held_under(folder):
    """The files that this process has mapped or open."""
    names = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    names += [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    return {name for name in names if name.startswith(str(folder)) and not Path(name).is_dir()}


def test_weights_can_be_saved_over_their_own_file():
    stored = {"a": noise(300, 300), "b": noise(7)}
    np.savez("w.npz", **stored)
    weights = modelport.load_weights("w.npz")
    taken = {"a": weights["a"].numpy(), "b": np.asarray(weights["b"])}
    np.savez("w.npz", **taken)
    assert_close(dict(np.load("w.npz")), stored, 0)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("name", ["w.npz", "w", Path("w.npz")])
def test_numpy_reads_the_weights_before_it_empties_their_file(save, name):
    stored = {"a": noise(300, 300), "b": noise(7)}
    np.savez("w.npz", **stored)
    save(name, **modelport.load_weights("w.npz"), c=noise(2))
    assert_close(dict(np.load("w.npz")), stored | {"c": noise(2)}, 0)


def test_numpy_takes_a_weight_as_an_array():
    weight, array = modelport.load_weights("m.onnx")["b1"], noise(4)
    assert_close(np.concatenate([weight, array, weight]), np.tile(array, 3), 0)
    assert np.mean(weight) == array.mean() and np.shape(a=weight) == (4,)


def test_changing_an_array_does_not_change_the_weights():
    weight = modelport.load_weights("m.onnx")["w1"]
    for array in (weight.numpy(), np.asarray(weight), weight.to_layout("OIHW").numpy()):
        array[...] = 0
    assert_close(weight.numpy(), noise(4, 3, 3, 3), 0)


@pytest.mark.parametrize("size", [0, 300])
def test_weights_whose_file_was_rewritten_are_refused(size):
    np.savez("w.npz", a=noise(300, 300))
    os.utime("w.npz", (0, 0))
    weights = modelport.load_weights("w.npz")
    np.savez("w.npz", a=noise(size, 300, seed=1))
    with pytest.raises(modelport.InputError, match=r"w\.npz: the file has changed"):
        weights["a"].numpy()


def test_weights_outlive_a_file_that_is_renamed_over():
    weights = modelport.load_weights("m.onnx")
    Path("flipped.onnx").replace("m.onnx")
    assert_close(weights["w2"].numpy(), noise(5, 4, 3, 3), 0)


@on_linux
def test_a_predictor_and_a_loaded_model_need_their_file_no_more(folder):
    expected = run_onnx("m.onnx", {"image": IMAGES})
    predictor, model = modelport.Predictor("m.onnx"), modelport.load("m.onnx")
    assert not held_under(folder)
    Path("m.onnx").write_bytes(b"")
    predictor.predict(IMAGES)[...] = 0
    assert_close(predictor.predict(IMAGES), expected["features"])
    assert_close(run_onnx(model, {"image": IMAGES}), expected)


def test_load_gives_a_whole_onnx_ir_model():
    model = modelport.load("m.onnx")
    assert isinstance(model, ir.Model) and model.op_counts() == {"Conv": 2, "Relu": 1}
    assert [value.name for value in model.graph.inputs] == ["image"]
    assert list(model.graph[0].outputs[0].shape)[1:] == [4, 6, 7]
    assert_close(model.graph.initializers["w2"].const_value.numpy(), noise(5, 4, 3, 3), 0)
    ir.save(model, "m.onnx")
    onnx.checker.check_model("m.onnx", full_check=True)
    assert modelport.verify(save_convnet("again.onnx"), "m.onnx")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("convert m.onnx -o o.onnx --data d.npy --report d.npy", "also a source"),
        ("convert m.onnx -o o.onnx --data d.npy --report link.npy", "also a source"),
        ("convert m.onnx -o o.onnx --data images --report images/a.png", "also a source"),
        ("convert m.onnx -o o.onnx --mean d.npy --report d.npy", "also a source"),
        ("convert m.onnx -o o.onnx --precision int8 --calibration d.npy --report d.npy", "also a source"),
        ("convert m.onnx -o o.onnx --prune 0 --data d.npy --labels r.npz --report r.npz", "also a source"),
        ("convert shapes.prototxt shapes.caffemodel -o o.onnx --plugin p.py --report p.py", "also a source"),
        ("convert apart.onnx -o r.npz", "also a source"),
        ("convert m.onnx -o o.onnx --report o.onnx", "two outputs"),
        ("convert m.onnx -o o.onnx --report o.onnx.data", "two outputs"),
        ("convert m.onnx -o o.caffemodel --report images/../o.prototxt", "two outputs"),
        ("convert m.onnx -o flipped.onnx --report missing/r.html", "does not exist"),
        ("convert m.onnx -o pipe.onnx", "not a regular file"),
        ("convert m.onnx -o loop.onnx", "not a regular file"),
        ("convert saved -o o.onnx --report saved/variables/variables.index", "also a source"),
        ("convert saved -o o.onnx --report saved/saved_model.pb", "also a source"),
        ("convert saved/variables/variables.index -o o.onnx --report shard", "also a source"),
        ("verify m.onnx --against flipped.onnx --report missing/r.html", "does not exist"),
        ("verify m.onnx --against flipped.onnx --data d.npy --report d.npy", "also a source"),
        ("verify m.onnx --against apart.onnx --report r.npz", "also a source"),
        ("verify m.onnx --expect r.npz --report r.npz", "also a source"),
        ("record m.onnx -o r.npz --mean r.npz", "also a source"),
        ("run m.onnx --data d.npy -o link.npy", "also a source"),
        ("run apart.onnx --data d.npy -o r.npz", "also a source"),
        ("transplant m.onnx --into flipped.onnx -o o.onnx --data d.npy --report d.npy", "also a source"),
        ("transplant m.onnx --into apart.onnx -o o.onnx --report r.npz", "also a source"),
        ("check --junit d.npy", "reads or writes"),
        ("check --summary o.prototxt", "reads or writes"),
        ("check --junit modelport.toml", "also a source"),
        ("check --junit both --summary both", "two outputs"),
        ("check clash.toml", "which an entry writes"),
    ],
)
def test_a_bad_output_path_is_refused_before_any_work(cli, folder, monkeypatch, line, words):
    onnx.save(onnx.load("m.onnx"), "apart.onnx", save_as_external_data=True, location="r.npz", size_threshold=0)
    Path("images").mkdir(), Path("saved/variables").mkdir(parents=True)
    Image.new("RGB", (9, 8)).save("images/a.png")
    shard, table_magic = Path("saved/variables/variables.data-00000-of-00001"), bytes.fromhex("57fb808b247547db")
    for name in ("p.py", "saved/saved_model.pb", shard, "saved/variables/variables.index"):
        Path(name).write_bytes(bytes(40) + table_magic)
    for file in CAFFE:
        shutil.copy(file, ".")
    for name, target in {"link.npy": "d.npy", "shard": shard, "loop.onnx": "loop.onnx"}.items():
        Path(name).symlink_to(target)
    os.mkfifo("pipe.onnx")
    entry = "[[convert]]\nsource = 'm.onnx'\noutput = 'o.caffemodel'\ndata = 'd.npy'\n"
    Path("modelport.toml").write_text(entry)
    Path("clash.toml").write_text(entry + "[[verify]]\nsource = 'm.onnx'\nagainst = 'm.onnx'\nreport = 'd.npy'")
    monkeypatch.setattr("modelport.formats.access.step", None)  # reading a model would fail the test
    before = contents(folder)
    code, _, error = cli(*line.split())
    assert code == 2 and words in error
    assert contents(folder) == before


def test_results_may_be_replaced_inside_a_folder_of_images():
    Image.new("RGB", (9, 8)).save("a.png")
    for _ in range(2):
        assert modelport.run("m.onnx", "out.npy", data=".", pixel_range="0..1")


def test_a_page_that_cannot_be_written_hides_no_verdict_and_replaces_no_output(cli, folder, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("modelport.reporting.html.as_page", full)
    before = contents(folder)
    code, out, _ = cli("verify", "m.onnx", "--against", "flipped.onnx", "--report", "r.html")
    assert code == 1 and "FAILED" in out and "No space" in out
    code, _, error = cli("convert", "m.onnx", "-o", "flipped.onnx", "--report", "r.html")
    assert code == 2 and "r.html" in error and contents(folder) == before


def test_a_replaced_output_keeps_its_mode_and_its_link(folder):
    Path("store").mkdir()
    for name in ("o.caffemodel", "r.html"):
        Path("store", f"real-{name}").touch(0o600)
        Path(name).symlink_to(f"store/real-{name}")
    modelport.convert("m.onnx", "o.caffemodel", report="r.html")
    assert Path("o.caffemodel").is_symlink() and Path("r.html").is_symlink()
    assert {Path(name).stat().st_mode & 0o777 for name in ("o.caffemodel", "o.prototxt", "r.html")} == {0o600}
    assert modelport.verify("m.onnx", ["o.prototxt", "store/real-o.caffemodel"])
    assert not list(folder.rglob(".modelport-*"))


@pytest.mark.parametrize(
    ("output", "link"),
    [("n.caffemodel",) * 2, ("n.caffemodel", "n.prototxt"), ("n.onnx",) * 2, ("n.onnx", "n.onnx.data")],
)
def test_a_link_does_not_split_the_model_that_it_points_to(folder, output, link):
    Path("store").mkdir()
    modelport.convert("m.onnx", "store/a.caffemodel")
    onnx.save(onnx.load("m.onnx"), "store/a.onnx", save_as_external_data=True, location="a.onnx.data", size_threshold=0)
    Path(link).symlink_to(f"store/a{link[1:]}")
    before = contents(folder)
    with pytest.raises(modelport.InputError, match="would no longer match"):
        modelport.convert("flipped.onnx", output)
    assert contents(folder) == before


def test_a_pair_of_links_is_written_through():
    Path("store").mkdir()
    pair = modelport.convert("m.onnx", "store/n.caffemodel").written
    for file in map(Path, pair):
        Path(file.name).symlink_to(file)
    modelport.convert("flipped.onnx", "n.caffemodel")
    assert modelport.verify("flipped.onnx", pair)


@on_linux
@pytest.mark.parametrize("name", ["/dev/fd/{}", "/proc/self/fd/{}", "link"])
def test_a_redirected_stream_is_not_replaced(name):
    Path("build.log").write_text("earlier")
    with Path("build.log").open("a") as log:
        Path("link").symlink_to(f"/dev/fd/{log.fileno()}")
        with pytest.raises(modelport.InputError, match="a stream"):
            modelport.convert("m.onnx", "o.onnx", report=name.format(log.fileno()))
    assert Path("build.log").read_text() == "earlier"


def test_complex_data_is_not_cut_to_its_real_part():
    with pytest.raises(modelport.InputError, match="complex"):
        modelport.run("m.onnx", "out.npy", data=IMAGES * 1j)


@pytest.mark.parametrize(("key", "codes"), [("upsampling", [0]), ("upsampel", [2])])
def test_a_default_assumption_reaches_only_the_formats_that_have_its_key(key, codes):
    entry = f"[[convert]]\nsource = {list(map(str, CAFFE))}\noutput = 'o.onnx'"
    Path("modelport.toml").write_text(f"[defaults]\nassume = {{{key} = 'nearest'}}\n{entry}")
    assert [outcome.exit_code for outcome in modelport.check().outcomes] == codes


@on_linux
def test_run_reports_a_full_disk_and_maps_no_result(folder, monkeypatch):
    """A write to a mapped file cannot fail with an error: on a full disk it raises SIGBUS."""
    before, limits = contents(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    monkeypatch.setattr(np, "memmap", None)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(modelport.InputError, match=r"out\.npy: could not be written"):
            modelport.run("m.onnx", "out.npy", data="d.npy", batch_size=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert contents(folder) == before and not list(folder.glob(".modelport-*"))


def save_network():
    net = modelport.Network("onnx")
    net.output(y=net.dense(net.input("x", ["n", 40]), noise(30, 40)))
    net.save("o.onnx")


def refused_conversion():
    with pytest.raises(modelport.MismatchError):
        modelport.convert("m.onnx", "o.onnx", precision="fp16", budget=0)


def interrupted_parity():
    with pytest.raises(modelport.InputError):
        modelport.convert("m.onnx", "o.onnx", data=np.zeros(3))


@on_linux
@pytest.mark.parametrize(
    "work",
    [
        lambda: modelport.convert("m.onnx", "o.onnx"),
        lambda: modelport.convert("m.onnx", "o.caffemodel"),
        lambda: modelport.convert("m.onnx", "o.npz"),
        lambda: modelport.convert("m.onnx", "o.safetensors"),
        lambda: modelport.convert("m.onnx", "o.onnx", precision="fp16"),
        lambda: modelport.convert("m.onnx", "o.onnx", precision="int8", calibration="d.npy"),
        lambda: modelport.transplant("m.onnx", "flipped.onnx", "o.onnx"),
        lambda: modelport.run("m.onnx", "o.npz", data="d.npy", batch_size=3),
        lambda: pytest.importorskip("tf2onnx") and modelport.convert(FROZEN, "o.onnx", engine="tf2onnx", verify=False),
        save_network,
        refused_conversion,
        interrupted_parity,
    ],
)
def test_no_file_is_mapped_or_open_when_it_is_renamed_or_deleted(monkeypatch, work):
    """Windows forbids both."""
    touched, held = [], []

    def watching(function):
        def watched(*paths, **named):
            for path in paths:
                parent = os.path.realpath(f"/proc/self/fd/{named['dir_fd']}") if named.get("dir_fd") else "."
                touched.append(real := os.path.realpath(Path(parent, path)))
                held.extend(held_under(real) & {real})
            return function(*paths, **named)

        return watched

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, watching(getattr(os, name)))
    gc.disable()  # or it would be luck
    try:
        work()
    finally:
        gc.enable()
    assert touched and not held
