import pytest

from scripts.compile_schemas import PACKAGE, compile_schema


@pytest.mark.parametrize("proto", sorted(PACKAGE.rglob("*.proto")), ids=lambda path: str(path.relative_to(PACKAGE)))
def test_the_compiled_schema_is_up_to_date(proto, tmp_path):
    compile_schema(proto, tmp_path / "fresh")
    assert proto.with_suffix(".binpb").read_bytes() == (tmp_path / "fresh").read_bytes(), "run compile_schemas.py"
