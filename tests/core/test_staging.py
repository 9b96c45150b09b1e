"""Whenever a pair of files is cut short, the index never lies beside data that it does not match."""

from pathlib import Path

import pytest

from modelport.core.staging import staged


def state(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize("fails_at", [None, 0, 1, 2, 3])
def test_a_pair_is_replaced_together(tmp_path, monkeypatch, fails_at):
    old, new = ({"net.caffemodel": age, "net.prototxt": age} for age in ("old", "new"))
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    seen, replace = [], Path.replace

    def watched(source, target):
        replace(source, target)
        seen.append(state(tmp_path))  # what a kill would leave
        if len(seen) - 1 == fails_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", watched)
    try:
        with staged(tmp_path / "net.caffemodel", index="net.prototxt") as scratch:
            for name, text in new.items():
                scratch.with_name(name).write_text(text)
    except KeyboardInterrupt:
        assert state(tmp_path) == old
    else:
        assert fails_at is None and state(tmp_path) == new
    assert all(files in (old, new) for files in seen if "net.prototxt" in files)
    assert len(list(tmp_path.iterdir())) == 2
