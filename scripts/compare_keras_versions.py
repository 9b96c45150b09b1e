"""Holds modelport to what old versions of Keras computed, on the files that they saved.

    scripts/keras_versions/save_all.sh FOLDER       # installs each version, and saves the cases with it
    python scripts/compare_keras_versions.py FOLDER/* [--cases NAME...]

It prints each case that is wrong or refused, and the counts for each version. It exits 1 if any is wrong.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime

import modelport


def compare(source: Path, target: Path) -> tuple[str, str]:
    """Returns `right`, `wrong` or `refused`, and the details."""
    with np.load(source.with_suffix(".npz")) as saved:
        inputs, expected = saved["x"], [saved[name] for name in saved.files if name != "x"]
    try:
        modelport.convert(source, target, verify=False)
    except modelport.ModelportError as error:
        return "refused", " ".join(str(error).split())[:300]
    actual = onnxruntime.InferenceSession(target).run(None, {"x": inputs})
    if [one.shape for one in actual] != [one.shape for one in expected]:
        return "wrong", f"shapes {[one.shape for one in actual]}, not {[one.shape for one in expected]}"
    # The mean of no steps is NaN in Keras too.
    if all(np.allclose(a, b, rtol=1e-4, atol=1e-4, equal_nan=True) for a, b in zip(actual, expected, strict=True)):
        return "right", ""
    return "wrong", f"off by {max(np.nanmax(np.abs(a - b)) for a, b in zip(actual, expected, strict=True)):.2g}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, help="one for each version")
    parser.add_argument("--cases", nargs="+", help="only these")
    arguments, wrong = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as scratch:
        for folder in arguments.folders:
            counts: Counter[str] = Counter()
            for source in sorted([*folder.glob("*.h5"), *folder.glob("*.keras")]):
                if not arguments.cases or source.stem in arguments.cases:
                    verdict, details = compare(source, Path(scratch, "model.onnx"))
                    counts[verdict] += 1
                    if details:
                        print(f"  {folder.name} {source.stem}: {verdict}: {details}", flush=True)
            print(f"{folder.name}: {counts['right']} right, {counts['wrong']} wrong, {counts['refused']} refused")
            wrong += counts["wrong"]
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
