"""A skipped test is reported, and fails under --no-skips."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import FRAMEWORKS


@pytest.mark.parametrize(
    ("options", "summary"),
    [
        ([], "1 failed, 1 error"),
        (["--without=other"], "1 failed, 1 error"),
        (["--without=absent"], "1 failed, 1 skipped"),
    ],
)
def test_no_skips(tmp_path, options, summary):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('absent')")
    (tmp_path / "test_body.py").write_text("import pytest\ndef test(): pytest.skip('no framework')")
    for name in FRAMEWORKS:
        (tmp_path / f"{name}.py").touch()
    command = [sys.executable, "-m", "pytest", "-q", "--no-skips", "--continue-on-collection-errors", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and summary in result.stdout and "no framework" in result.stdout
