import pytest

from modelport.core.op_table import OpTable


def test_a_function_is_entered_under_each_type_and_stays_itself():
    table = OpTable()
    assert table("Max", "Min")(max) is max
    assert table == {"Max": max, "Min": max}


def test_a_second_function_for_a_type_is_refused():
    table = OpTable(Max=max)
    with pytest.raises(ValueError, match="Max"):
        table("Min", "Max")(min)
    assert table == {"Max": max}
