"""Takes the README's picture of an HTML report. Needs chromium on PATH."""

import contextlib
import os
import runpy
import shutil
import subprocess
import tempfile
from pathlib import Path

import modelport

SCRIPTS = Path(__file__).resolve().parent
PICTURE = SCRIPTS.parent / "docs/report.png"
OFFLINE = ["--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(SCRIPTS / "examples/models", Path(scratch, "models"))
        with contextlib.chdir(folder):
            runpy.run_path(str(SCRIPTS / "examples/plant_a_fault.py"))
            print(modelport.verify(["shapes.prototxt", "shapes.caffemodel"], "flipped.onnx", report="report.html"))
        as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        window = ["--headless", "--disable-gpu", "--hide-scrollbars", "--window-size=1000,900"]
        files = [f"--user-data-dir={scratch}/profile", f"--screenshot={PICTURE}", (folder / "report.html").as_uri()]
        subprocess.run(["chromium", *window, *OFFLINE, *as_root, *files], check=True, capture_output=True)


if __name__ == "__main__":
    main()
