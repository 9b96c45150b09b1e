import pytest

from modelport.formats.onnx.opset_table import OpsetTable


def test_an_opset_has_at_most_one_function():
    table = OpsetTable()
    table("Pad", before=11)(min)
    table("Pad", since=11, before=18)(max)
    assert [table.find("Pad", opset) for opset in (10, 11, 17, 18)] == [min, max, max, None]
    with pytest.raises(ValueError, match="Pad"):
        table("Pad", since=17)(sum)
