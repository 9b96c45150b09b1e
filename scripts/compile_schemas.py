"""Compiles each .proto file of the package into the .binpb beside it. Run it after editing one."""

from pathlib import Path

from grpc_tools import protoc

PACKAGE = Path(__file__).resolve().parents[1] / "converters"


def compile_schema(proto: Path, output: Path) -> None:
    if protoc.main(["protoc", f"--proto_path={proto.parent}", f"--descriptor_set_out={output}", proto.name]):
        raise SystemExit(f"{proto} does not compile")


if __name__ == "__main__":
    for schema in PACKAGE.rglob("*.proto"):
        compile_schema(schema, schema.with_suffix(".binpb"))
