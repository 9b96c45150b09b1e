import os
from importlib.util import find_spec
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
FRAMEWORKS = ("tensorflow", "keras", "tf_keras", "tf2onnx")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where a test would be skipped, as CI does")
    parser.addoption("--without", metavar="MODULE", help="with --no-skips, still skip what needs this module")


def _missing_frameworks():
    """Whole folders of tests are not collected without these, so no skip would tell of them."""
    missing = [name for name in FRAMEWORKS if find_spec(name) is None]
    return missing and f"Not installed, so their tests do not run: {', '.join(missing)}."


def pytest_sessionstart(session):
    if session.config.getoption("no_skips") and (message := _missing_frameworks()):
        raise pytest.UsageError(message)


def pytest_terminal_summary(terminalreporter):
    if message := _missing_frameworks():
        terminalreporter.write_line(message, yellow=True)


def _failing_if_skipped(report, config):
    if report.skipped and config.getoption("no_skips") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        if f"could not import {config.getoption('without')!r}" not in reason:
            report.outcome, report.longrepr = "failed", f"{reason}, which --no-skips forbids"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _failing_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _failing_if_skipped((yield), collector.config)


def _oracle(name):
    python = ORACLES / name / "bin/python"
    if not python.exists():
        pytest.skip(f"needs the real framework: scripts/install_oracles.sh {name}")
    return python


@pytest.fixture(scope="session")
def caffe_python():
    """An interpreter with BVLC Caffe 1.0."""
    return _oracle("caffe")


@pytest.fixture(scope="session")
def caffe2_python():
    return _oracle("caffe2")


@pytest.fixture(scope="session")
def opencv4_python():
    return _oracle("opencv4")


@pytest.fixture(scope="session")
def opencv5_python():
    return _oracle("opencv5")


@pytest.fixture(scope="session")
def rknn_python():
    return _oracle("rknn")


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
