"""Compiles each .proto file of the package into the .binpb beside it. Run it after editing one."""

import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "converters"


def compile_schema(proto: Path, output: Path) -> None:
    """Runs protoc in a process of its own, since its C++ protobuf can clash with TensorFlow's."""
    arguments = [f"--proto_path={proto.parent}", f"--descriptor_set_out={output}", proto.name]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *arguments], check=True)


if __name__ == "__main__":
    for schema in PACKAGE.rglob("*.proto"):
        compile_schema(schema, schema.with_suffix(".binpb"))
