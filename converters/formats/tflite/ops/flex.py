"""Flex operators, each of which holds a node of TensorFlow's and is lowered as that."""

from dataclasses import replace

from google.protobuf.message import DecodeError

from ....core.errors import InputError
from ...tensorflow.schema import MESSAGES, Attributes
from ..schema import FLEX, Operator
from .custom_options import flex_node


def with_flex_attributes(node: Operator) -> Operator:
    """Returns a Flex operator with the attributes of its node, and any other as it is."""
    if not node.op.startswith(FLEX):
        return node
    try:
        definition = MESSAGES["NodeDef"].FromString(flex_node(node))
    except (InputError, DecodeError) as error:
        raise InputError(f"{node.op} {node.name!r}: its node is damaged. Fetch the file again.") from error
    return replace(node, op=FLEX + definition.op, attributes=Attributes(definition, None))
