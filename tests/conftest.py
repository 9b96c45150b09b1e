import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from modelport.cli import main

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ORACLES = Path(os.environ.get("ORACLES", Path.home() / ".cache/modelport/oracles"))


def _oracle(name):
    python = ORACLES / name / "bin/python"
    if not python.exists():
        if name in os.environ.get("REQUIRE_ORACLES", "").split():
            pytest.fail(f"{python} is missing")
        pytest.skip(f"needs the real framework: scripts/install_oracles.sh {name}")
    return python


@pytest.fixture(scope="session")
def caffe_python():
    """An interpreter with BVLC Caffe 1.0."""
    return _oracle("caffe")


@pytest.fixture(scope="session")
def caffe2_python():
    return _oracle("caffe2")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process. An error that the product did not foresee fails the test."""
    monkeypatch.setenv("MODELPORT_TRACEBACK", "1")

    def run(*arguments):
        return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run
