"""Labels and class names, as people save them."""

import numpy as np
import pytest
from PIL import Image

from modelport import InputError
from modelport.core.signature import TensorSpec
from modelport.data.class_names import read_class_names
from modelport.data.datasets import open_dataset
from modelport.data.labels import read_labels

SPECS = [TensorSpec("x", "x", np.dtype(np.float32), ("n", 1, 2, 2))]
ARRAYS = open_dataset(np.zeros((3, 1, 2, 2)), SPECS)


@pytest.fixture
def labels_of(tmp_path):
    def read(text, files=("1.png", "10.png", "2.png")):
        for name in files:
            (file := tmp_path / "val" / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (2, 2)).save(file)
        (tmp_path / "labels.txt").write_bytes(text.encode())
        return read_labels(tmp_path / "labels.txt", open_dataset(tmp_path / "val", SPECS)).tolist()

    return read


@pytest.mark.parametrize("values", [[2, 0, 1], np.eye(3)[[2, 0, 1]]])
def test_what_numpy_saves(values, tmp_path):
    np.savetxt(tmp_path / "l.txt", values, header="labels")
    np.savez(tmp_path / "l.npz", images=np.zeros(3), labels=values)
    np.save(tmp_path / "l.npy", values)
    for labels in (values, tmp_path / "l.txt", tmp_path / "l.npz", (tmp_path / "l.npy").rename(tmp_path / "L.NPY")):
        assert read_labels(labels, ARRAYS).tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "image,cat,dog,owl\n2,0.0,1.0,0.0\n1,0.0,0.0,1.0\n10,1.0,0.0,0.0\n",
        "2.png 1\n1.png 2\nother.png -1\n10.png 0\n",
        "C:\\data\\val\\2.PNG\t1\nC:\\data\\val\\1.PNG\t2\nC:\\data\\val\\10.PNG\t0\n",
        "train/1.png 5\nval/2.png 1\nval/1.png 2\nval/10.png 0\n",
        'Class ID;Width;"File name"\n1;9;"2.png"\n2;9;1.png\n;;\n0;9;10.png\n',
        "id,label\n1,2\n2,1\n10,0\n",
        "sep=,\nOur test set\nsample,label\n1,2\n2,1\n10,0\n",
    ],
)
def test_text_that_names_the_pictures(labels_of, text):
    assert labels_of(text) == [2, 0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff2\r\n0\r\n1\r\n",
        "2, 0, 1",
        "Label\r2\r0\r1\r\r",
        ",label\n0,2\n1,0\n2,1\n",
        ",0\n0,2\n1,0\n2,1\n",
        "sep=;\n0;0;1\n1;0;0\n0;1;0\n",
        "Our test set,,\n0,0,1\n1,0,0\n0,1,0\n",
        ",cat,dog,owl\n0,0,0,1\n1,1,0,0\n2,0,1,0\n",
    ],
)
def test_text_in_the_order_of_the_pictures(labels_of, text):
    assert labels_of(text, ["01.png", "02.png", "10.png"]) == [2, 0, 1]


@pytest.mark.parametrize(
    "files",
    [["cat/10.png", "cat/2.png", "dog/1.png"], ["09a.png", "10b.png", "2fc.png"], ["a.png", "a0.png", "a1.png"]],
)
def test_a_plain_list_is_taken_where_numbers_in_names_leave_no_doubt(labels_of, files):
    assert labels_of("0\n0\n1\n", files) == [0, 0, 1]


@pytest.mark.parametrize("rows", [[[0, 2], [1, 0], [2, 1]], [[1, 1, 0], [0, 0, 1], [0, 1, 0]], [0, 1, np.inf]])
def test_an_array_of_anything_but_classes_is_refused(rows):
    with pytest.raises(InputError, match="class number"):
        read_labels(rows, ARRAYS)


def test_names_with_spaces_commas_and_folders(labels_of):
    assert labels_of("dog/a, b.png 1\ncat/a, b.png 0\n", ["cat/a, b.png", "dog/a, b.png"]) == [0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2\n0\n", "2 labels for 3 examples"),
        ("2\n0\n1\n", "'10.png' comes before '2.png' as text"),
        ("2 0\n1\n", "as many cells"),
        ("label\n", "no labels"),
        ("file,label\n,2\n,0\n,1\n", "no label for"),
        ("file,animal,width\n1.png,2,3\n2.png,n/a,3\n", "'n/a' is not a class number"),
        ("0.5\n-1\n1\n", "class number"),
        ("0 2\n1 0\n2 1\n", "not one-hot"),
        ("1.png 2\n2.png 1\n3.png 0\n", "no label for '10.png'"),
        ("1.png 2\n1.png 1\n", "several labels"),
        ("file,label,width\n1.png,cat,3\n", "'cat' is not a class number"),
        ("file,a,b\n1.png,1,3\n", "which column"),
    ],
)
def test_what_is_unclear_is_refused(labels_of, text, message):
    with pytest.raises(InputError, match=message):
        labels_of(text)


@pytest.mark.parametrize(("text", "message"), [("1.png 0\n", "may be"), ("cat/1.png 0\n", "no label for 'dog/1.png'")])
def test_a_row_labels_only_its_own_picture(labels_of, text, message):
    with pytest.raises(InputError, match=message):
        labels_of(text, ["cat/1.png", "dog/1.png"])


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("txt", "\ufeffcat \r\nhot dog, cold\r\n\r\n"),
        ("txt", "1 hot dog, cold\n0 cat\n"),
        ("txt", "{0: 'cat',\n 1: 'hot dog, cold'}"),
        ("csv", 'id,name\n0,cat\n1,"hot dog, cold"\n'),
        ("csv", 'cat, "hot dog, cold"'),
        ("csv", 'Classes,,\nName,ID,Remarks\n"hot dog, cold",1.0,new\ncat,0.0,\n'),
        ("JSON", '["cat", "hot dog, cold"]'),
        ("json", '{"id2label": {"1": "hot dog, cold", "0": "cat"}}'),
        ("json", '{"hot dog, cold": 1, "cat": 0}'),
        ("json", '{"0": ["n01", "cat"], "1": ["n02", "hot dog, cold"]}'),
    ],
)
def test_class_names(tmp_path, suffix, text):
    (path := tmp_path / f"names.{suffix}").write_bytes(text.encode())
    assert read_class_names(path) == ["cat", "hot dog, cold"]
