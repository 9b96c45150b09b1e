"""Measures modelport beside its peers, in one run, and prints Markdown tables. docs/benchmarks.md has the method.

python scripts/benchmark.py MODELS --peer openvino=PYTHON --peer caffe=PYTHON --only conversion
"""

import argparse
from pathlib import Path

from benchmarks import conversion, inference, readers, scaling

SECTIONS = {"conversion": conversion, "readers": readers, "scaling": scaling, "inference": inference}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, help="the folder of full-size models")
    parser.add_argument("--corpus", type=Path, help="a folder of trained public models and data, for accuracy")
    parser.add_argument(
        "--peer", action="append", default=[], metavar="NAME=PYTHON", help="openvino, caffe, caffe2 or opencv4"
    )
    parser.add_argument("--only", action="append", choices=SECTIONS)
    arguments = parser.parse_args()
    peers = {name: Path(python) for name, python in (peer.split("=", 1) for peer in arguments.peer)}
    for name in arguments.only or SECTIONS:
        print(f"\n## {name.capitalize()}\n\n| Measurement | modelport | Peer or bound | Ratio |\n|---|---|---|--:|")
        for row in SECTIONS[name].measure(arguments.models.resolve(), arguments.corpus, peers):
            ratio = "" if row.ratio is None else f"{row.ratio:.2f}"
            print(f"| {row.what} | {row.ours} | {row.peer} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
