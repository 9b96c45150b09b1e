import pytest


@pytest.fixture(params=[1, 2], ids=["Switch", "If"])
def control_flow_version(request):
    """Has loops and branches built as each generation of TensorFlow builds them."""
    from tests.support.tensorflow import v1

    if request.param == 1:
        v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


@pytest.fixture
def cond(control_flow_version):
    return pytest.importorskip("tensorflow").cond
