"""Moves a model from the neutral opset to the one that the user asked for."""

import onnx

from ..errors import UnsupportedError


def change_opset(proto: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """The caller checks the result: the version converter can return an invalid model without raising."""
    try:
        changed = onnx.version_converter.convert_version(proto, opset)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        raise UnsupportedError(f"this model cannot be written at opset {opset}: {error}") from error
    if [entry.version for entry in changed.opset_import if not entry.domain] != [opset]:
        raise UnsupportedError(f"this model cannot be written at opset {opset}; leave out --opset")
    return changed
