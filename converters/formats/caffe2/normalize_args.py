"""Caffe2 has several spellings for one operator or argument. The lowerings see only one."""

from dataclasses import replace

from ...core.tables import table
from ...graph.source import SourceNode

_WINDOWED = {"AveragePool", "ChannelShuffle", "Conv", "ConvRelu", "ConvTranspose", "MaxPool", "PadImage"}
_SIDES = {"kernel": "hw", "stride": "hw", "dilation": "hw", "adj": "hw", "pad": "tlbr"}


def normalized(node: SourceNode) -> SourceNode:
    """Returns the node with its type and arguments in their one normal form.

    `kernel`, or else `kernel_h` with `kernel_w`, becomes `kernels`. As in Caffe2, sides count only all together.
    """
    op, arguments = table("caffe2")["aliases"].get(node.op, node.op), dict(node.attributes)
    for name, sides in _SIDES.items() if op in _WINDOWED else ():
        each = [arguments.pop(f"{name}_{side}", None) for side in sides]
        listed = tuple(arguments.get(f"{name}s", ()))
        if name in arguments:  # it only pads a list that is there, or cuts it to length
            arguments[f"{name}s"] = (listed + (arguments.pop(name),) * len(sides))[: len(sides)]
        elif None not in each:
            arguments[f"{name}s"] = (*listed, *each)
    return replace(node, op=op, attributes=arguments)
