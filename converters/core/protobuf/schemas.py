"""Message classes for our own `.proto` files. `scripts/compile_schemas.py` makes the `.binpb` beside each."""

from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any


def load_schema(compiled: Path) -> dict[str, Any]:
    """Returns the top-level messages by name, in a private pool so that they load beside the real framework's."""
    files = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file
    classes = message_factory.GetMessages(files, descriptor_pool.DescriptorPool())
    return {name.rpartition(".")[2]: message for name, message in classes.items()}
