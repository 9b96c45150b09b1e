"""Measures modelport beside its peers, in one run, and prints Markdown tables. docs/benchmarks.md has the method.

python scripts/benchmark.py MODELS --peer openvino=PYTHON --corpus PUBLIC

By default it measures the `convert` command, in a few minutes. --full adds the other sections, and more of tf2onnx.
"""

import argparse
import compileall
from pathlib import Path

from benchmarks import compression, conversion, formats, inference, parity, readers, scaling
from benchmarks.measuring import Setup, or_failure

import modelport

QUICK = {"conversion": conversion, "parity": parity, "formats": formats, "compression": compression}
SECTIONS = QUICK | {"readers": readers, "scaling": scaling, "inference": inference}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, help="the folder of full-size models")
    parser.add_argument("--corpus", type=Path, help="a folder of trained public models and data, for accuracy")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="NAME=PROGRAM",
        help="the Python of openvino, caffe, caffe2 or opencv4, or the modelport of release",
    )
    parser.add_argument("--only", action="append", choices=SECTIONS)
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    peers = {name: Path(python) for name, python in (peer.split("=", 1) for peer in arguments.peer)}
    setup = Setup(arguments.models.resolve(), arguments.corpus and arguments.corpus.resolve(), peers, arguments.full)
    compileall.compile_dir(Path(modelport.__file__).parent, quiet=1)  # as pip does when it installs
    for name in arguments.only or (SECTIONS if arguments.full else QUICK):
        print(f"\n## {name.capitalize()}\n\n| Measurement | modelport | Peer or bound | Ratio |\n|---|---|---|--:|")
        for row in or_failure(name, SECTIONS[name].measure(setup)):
            ratio = "" if row.ratio is None else f"{row.ratio:.2f}"
            print(f"| {row.what} | {row.ours} | {row.peer} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
