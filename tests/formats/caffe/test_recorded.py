"""The conversion and the interpreter each give what the real framework gave."""

import numpy as np
import pytest

from tests.formats.caffe.cases import CASES, RECORD
from tests.support.caffe import converted, interpreted, write_net
from tests.support.graphs import assert_close


@pytest.fixture(params=CASES)
def case(request, tmp_path):
    with np.load(RECORD) as record:
        blobs, feeds, results = (
            {key.removeprefix(prefix): record[key] for key in record if key.startswith(prefix)}
            for prefix in (f"{request.param}/{group}/" for group in ("blob", "in", "out"))
        )
    return write_net(tmp_path, CASES[request.param], blobs), feeds, results


def by_score(results):
    """OpenCV orders detections in its own way."""
    return {name: t[:, :, np.argsort(t[0, 0, :, 2])] if name == "detections" else t for name, t in results.items()}


def test_conversion(case):
    files, feeds, results = case
    assert_close(by_score(converted(files, feeds)), by_score(results))


def test_interpreter(case):
    files, feeds, results = case
    assert_close(by_score(interpreted(files, feeds, results)), by_score(results))
