"""Files that only look like a model are told what they are."""

import zipfile

import pytest

import modelport


@pytest.mark.parametrize("body", ['<pre>layer { name: "conv1" }</pre>', "<style>.node { top: 0 }</style>", "\nnet: 1"])
def test_a_web_page_that_shows_a_model_is_no_model(tmp_path, body):
    (tmp_path / "deploy.prototxt").write_text(f"\n<!DOCTYPE html><html>{body}</html>")
    with pytest.raises(modelport.InputError, match="this is a web page"):
        modelport.inspect(tmp_path / "deploy.prototxt")


def test_the_zip_of_a_hub_folder_is_no_keras_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("tf_model.h5", "")
    with pytest.raises(modelport.InputError, match="Unpack it"):
        modelport.inspect(tmp_path / "model.zip")
