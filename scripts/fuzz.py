"""Damages model files. Each result must convert or be refused by name, quickly and in bounded memory.

    python scripts/fuzz.py FOLDER... --count 10000       cuts off and corrupts the files at random
    python scripts/fuzz.py FOLDER --atheris 60           guided by coverage, for 60 seconds (the `fuzz` extra)

Each folder below those given holds one model, and a case.json with its files (`source`) and any options (`args`).
"""

import argparse
import contextlib
import importlib
import io
import json
import multiprocessing
import os
import random
import re
import resource
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

SECONDS, MEMORY_BYTES = 10, 4 << 30
LARGEST_MODEL = 4 << 20
SUFFIXES = {"onnx": ".onnx", "caffe": ".caffemodel", "weights": ".npz"}
EXTREMES = (b"0", b"-1", b"1", b"65536", b"2147483647", b"99999999999", b"1e38", b"nan")


class Case(NamedTuple):
    folder: Path
    arguments: list[str]
    """The command line, run in a copy of the folder."""
    files: list[Path]


def damaged(data: bytes, chance: random.Random) -> bytes:
    """Structure is densest at the ends of a file, so half of the damage goes there."""

    def place() -> int:
        near_an_end = chance.choice([1, -1]) * chance.randrange(1, 2048)
        return chance.choice([chance.randrange(len(data)), near_an_end]) % len(data)

    result = bytearray(data)
    match chance.choice(["cut", "bits", "bytes", "huge", "remove", "repeat", "number"]):
        case "cut":
            del result[place() :]
        case "bits":
            for _ in range(chance.choice([1, 1, 4])):
                result[place()] ^= 1 << chance.randrange(8)
        case "bytes":
            start = place()
            result[start : start + 4] = chance.randbytes(4)
        case "huge":
            start, run = place(), chance.choice([b"\xff\xff\xff\x7f", b"\xff" * 9 + b"\x01", bytes(8), b"\x7f"])
            result[start : start + len(run)] = run
        case "remove":
            del result[(start := place()) : start + chance.randrange(1, 200)]
        case "repeat":
            start = place()
            result[start:start] = data[start : start + chance.randrange(1, 200)]
        case "number":
            if numbers := [match.span() for match in re.finditer(rb"\d+", data[: 1 << 16])]:
                result[slice(*chance.choice(numbers))] = chance.choice(EXTREMES)
    return bytes(result)


def outcome(case: Case) -> str:
    """`converted`, `refused`, or what went wrong. Runs in the current folder."""
    from modelport.cli import main

    os.environ["MODELPORT_TRACEBACK"] = "1"
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            code = main(case.arguments)
        except Exception as error:
            return f"traceback: {type(error).__name__}: {error}"
    names = [argument for argument in case.arguments[1:] if list(Path().glob(f"{argument}*"))]
    if code and (code != 2 or not any(name in said.getvalue() for name in names)):
        return f"exit {code} without naming the file: {said.getvalue().strip()}"
    return "refused" if code else "converted"


def outcome_within_limits(case: Case) -> str:
    result = _in_a_fork(lambda: outcome(case))
    return "out of memory" if "MemoryError" in result or "Unable to allocate" in result else result


def _import_what_it_needs(case: Case) -> None:
    """Then a fork is quick. The case itself runs in a fork too: a runtime that has started threads cannot be forked."""
    with working_copy(case):
        loaded = _in_a_fork(lambda: outcome(case) and " ".join(sys.modules), 300).split()
    for name in loaded:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def _in_a_fork(work: Callable[[], str], seconds: int = SECONDS) -> str:
    def child(answer: Connection) -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        answer.send(work())

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=child, args=[theirs])
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(seconds) else f"no answer in {seconds} s"
    except EOFError:
        return "crash"
    finally:
        process.kill()
        process.join()


@contextlib.contextmanager
def working_copy(case: Case) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for file in case.files:
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(case.folder / file, file)
        yield


def at_random(case: Case, count: int, seed: int, judge=outcome_within_limits) -> Iterator[tuple[str, Path, bytes]]:
    chance = random.Random(f"{seed} {case.folder.name} {case.arguments}")
    with working_copy(case):
        for _ in range(count):
            file = chance.choice(case.files)
            intact = file.read_bytes()
            _put(file, data := damaged(intact, chance))
            yield judge(case), file, data
            _put(file, intact)


def _put(file: Path, data: bytes) -> None:
    """As a new file, since an earlier run in this process may still have the old one mapped."""
    file.unlink()
    file.write_bytes(data)


def guided(case: Case, seconds: int) -> None:
    """The first byte of an input picks the file that the rest replaces."""
    import atheris

    with working_copy(case), tempfile.TemporaryDirectory() as seeds:
        with atheris.instrument_imports(include=["modelport"]):
            print(f"Intact: {outcome(case)}")
        intact = [file.read_bytes() for file in case.files]
        for index, data in enumerate(intact):
            Path(seeds, str(index)).write_bytes(bytes([index]) + data)

        def attempt(data: bytes) -> None:
            index = (data or b"\0")[0] % len(intact)
            _put(case.files[index], data[1:])
            result = outcome(case)
            _put(case.files[index], intact[index])
            assert result in ("converted", "refused"), result

        limits = [f"-max_total_time={seconds}", f"-timeout={SECONDS}", f"-rss_limit_mb={MEMORY_BYTES >> 20}"]
        atheris.Setup([sys.argv[0], seeds, *limits, f"-artifact_prefix={tempfile.gettempdir()}/"], attempt)
        atheris.Fuzz()


def cases_below(folders: list[Path]) -> Iterator[Case]:
    for path in sorted(path.resolve() for folder in folders for path in folder.rglob("case.json")):
        about = json.loads(path.read_text())
        stored = [file for file in sorted(path.parent.rglob("*")) if file.is_file() and file.stat().st_size]
        files = [file for file in stored if file != path and not file.name.startswith("golden")]
        if files and sum(file.stat().st_size for file in files) <= LARGEST_MODEL and "refusal_names" not in about:
            for target in about["targets"]:
                options = [*about.get("args", []), *about.get(f"{target}_args", []), "--no-verify"]
                command = [about.get("command", "convert"), *about["source"], *options, "-o", f"out{SUFFIXES[target]}"]
                yield Case(path.parent, command, [file.relative_to(path.parent) for file in files])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--atheris", type=int, metavar="SECONDS")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to save the files that fail")
    options = parser.parse_args()
    cases, keep = list(cases_below(options.folders)), options.keep and options.keep.resolve()
    if options.atheris:
        guided(cases[0], options.atheris)
    tally = Counter[str]()
    for case in cases:
        _import_what_it_needs(case)
        for result, file, data in at_random(case, -(-options.count // len(cases)), options.seed):
            tally[result if result in ("converted", "refused") else "failed"] += 1
            if result not in ("converted", "refused"):
                print(f"{case.folder.name}/{file} (failure {tally['failed']}): {result[:300]}", flush=True)
                if keep:
                    keep.mkdir(exist_ok=True)
                    (keep / f"{tally['failed']}-{case.folder.name}-{file.name}").write_bytes(data)
    print(f"{tally.total()} inputs: {dict(tally)}")
    return int(tally["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
