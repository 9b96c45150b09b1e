"""A Lambda runs only under the Python that saved it."""

import base64
import json
import marshal
import sys

import pytest

import modelport
from modelport.formats.keras.bytecode import is_native
from tests.formats.keras.test_safety import file_with, layer

# `lambda x: x[..., ::-1] / 255` as each Python dumps it. The second of 3.12 is `lambda x: +x`, a jump to 3.11.
DUMPS = [
    (
        (3, 7),
        "YwEAAAAAAAAAAQAAAAUAAABDAAAAcxYAAAB8AGQBZABkAGQChQNmAhkAZAMbAFMAKQROLun/////6f8AAACpACkB2gF4cgIAAABy"
        "AgAAANoBZtoIPGxhbWJkYT4BAAAA8wAAAAA=",
    ),
    (
        (3, 11),
        "YwEAAAAAAAAAAAAAAAUAAAADAAAA8yIAAACXAHwAZAFkAGQAZAKFA2YCGQAAAAAAAAAAAGQDegsAAFMAKQROLun/////6f8AAACp"
        "ACkB2gF4cwEAAAAg2gFm+gg8bGFtYmRhPnIGAAAAAQAAAHMZAAAAgACIIYhDkBSQFJAykBSISYwsmBPRChyAAPMAAAAA",
    ),
    (
        (3, 12),
        "YwEAAAAAAAAAAAAAAAUAAAADAAAA8xwAAACXAHwAZAFkAGQAZAKFA2YCGQAAAGQDegsAAFMAKQROLun/////6f8AAACpACkB2gF4"
        "cwEAAAAg2gFm2gg8bGFtYmRhPnIGAAAAAQAAAHMVAAAAgACIIYhDkRSQMpAUiEmJLJgT0goc8wAAAAA=",
    ),
    (
        (3, 12),
        "YwEAAAAAAAAAAAAAAAEAAAADAAAA8wgAAACXAHwArQVTACkBTqkAKQHaAXhzAQAAACDaAWbaCDxsYW1iZGE+cgQAAAABAAAAcwYA"
        "AACAAIgxiSLzAAAAAA==",
    ),
    (
        (3, 13),
        "YwEAAAAAAAAAAAAAAAUAAAADAAAA8xwAAACVAFUAUwFTAFMAUwIyAzQCBQAAAFMDLQsAACQAKQROLun/////6f8AAACpACkB2gF4"
        "cwEAAAAg2gFm2gg8bGFtYmRhPnIGAAAAAQAAAHMVAAAAgACIIYhDkRSQMpAUiEmJLJgT0goc8wAAAAA=",
    ),
]


@pytest.mark.parametrize(("python", "dump"), DUMPS, ids=[str(python) for python, _ in DUMPS])
def test_bytecode_is_known_by_its_layout(python, dump):
    assert is_native(dump) == (python == sys.version_info[:2])


@pytest.mark.parametrize("function", [json.dumps, json.JSONEncoder.iterencode, base64.b85decode, lambda x: (*x, -x)])
def test_functions_of_this_python_pass(function):
    assert is_native(base64.encodebytes(marshal.dumps(function.__code__)).decode())


@pytest.mark.parametrize(
    "settings",
    [
        lambda dump: {"function": [dump, None, None], "function_type": "lambda"},
        lambda dump: {"output_shape": {"class_name": "__tuple__", "items": [dump]}, "output_shape_type": "lambda"},
        lambda dump: {"function": {"class_name": "__lambda__", "config": {"code": dump}}},
        lambda dump: {"function": {"class_name": "__lambda__", "config": {"value": [dump, None, None]}}},
    ],
)
@pytest.mark.parametrize("trust_source", [False, True])
def test_a_lambda_of_another_python_is_refused_even_when_trusted(tmp_path, settings, trust_source):
    dump = next(dump for python, dump in reversed(DUMPS) if python != sys.version_info[:2])
    with pytest.raises(modelport.UnsupportedError, match=r"'it'.* under the Python that saved the file"):
        modelport.load(file_with(tmp_path, layer("Lambda", **settings(dump))), trust_source=trust_source)
