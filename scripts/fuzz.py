"""Damages model files. Each result must convert or be refused by name, quickly and in bounded memory.

Exit 4, a fault in modelport, counts as a failure.

    python scripts/fuzz.py FOLDER... --count 10000       cuts off and corrupts the files at random
    python scripts/fuzz.py FOLDER... --fields            drops, repeats and changes their fields
    python scripts/fuzz.py FOLDER --atheris 60           guided by coverage, for 60 seconds (the `fuzz` extra)

Each folder below those given holds one model, and a case.json with its files (`source`) and any options (`args`).
"""

import argparse
import array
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
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

SECONDS, MEMORY_BYTES = 10, 4 << 30
PASSES = ("converted", "refused")
PRELOADED = (
    *("cli", "commands.convert", "commands.export", "passes", "formats.checkpoints.reader"),
    *(f"formats.{name}.writer" for name in ("caffe", "onnx")),
    *(f"formats.{name}.reader" for name in ("caffe", "caffe2", "onnx", "tensorflow", "tflite")),
)
SUFFIXES = {"onnx": ".onnx", "caffe": ".caffemodel", "weights": ".npz"}
EXTREMES = (b"0", b"-1", b"1", b"65536", b"2147483647", b"99999999999", b"1e38", b"nan")


class Case(NamedTuple):
    folder: Path
    arguments: list[str]
    """The command line, run in a copy of the folder."""
    files: list[Path]
    by_field: bool = False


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


def with_a_field_changed(data: bytes, chance: random.Random) -> bytes | None:
    """Drops, repeats or changes one field of a protobuf message. It still parses, so the damage reaches further.

    Returns None if the bytes are no message.
    """
    from modelport.core.protobuf.wire import DELIMITED, VARINT, header, read_fields, varint

    try:
        fields = list(read_fields(data, 0, len(data)))
    except ValueError:
        return None
    if not fields or fields[-1][3] != len(data) or not all(number for number, *_ in fields):
        return None
    number, wire_type, start, end = fields[index := chance.randrange(len(fields))]
    before, after = data[: fields[index - 1][3] if index else 0], data[end:]
    if wire_type == DELIMITED and chance.random() < 0.9 and (inner := with_a_field_changed(data[start:end], chance)):
        return before + header(number, len(inner)) + inner + after
    if wire_type == VARINT and chance.random() < 0.7:
        return before + varint(number << 3) + varint(chance.choice([0, 1, 2, 3, 7, 99, 2**64 - 1])) + after
    return before + data[len(before) : end] * chance.choice([0, 2]) + after


def with_a_number_changed(data: bytes, chance: random.Random) -> bytes:
    """Changes one small number of a flatbuffer, which is mostly an index, a size or an option."""
    words = array.array("i", data[: len(data) // 4 * 4])
    place = chance.choice([place for place, word in enumerate(words) if -1 <= word < 1024])
    words[place] = chance.choice([-2, -1, 0, 1, 2, 3, 7, words[place] + 1, 2**31 - 1])
    return words.tobytes()


def with_a_line_changed(data: bytes, chance: random.Random) -> bytes:
    """Drops, repeats or changes one `name: value` of a text message."""
    if not (fields := list(re.finditer(rb"""(\w+: *)("[^"]*"|[-\w.]+)""", data))):
        return damaged(data, chance)
    field = chance.choice(fields)
    changed = [field[1] + value for value in (b"0", b"-1", b"2", b"7", b"nan") if not field[2].startswith(b'"')]
    return data[: field.start()] + chance.choice([b"", field[0] + b" " + field[0], *changed]) + data[field.end() :]


def outcome(case: Case) -> str:
    """`converted`, `refused`, or the kind of failure and then its details. Runs in the current folder."""
    from modelport.cli import main

    os.environ["MODELPORT_TRACEBACK"] = "1"
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as stderr:
        code = main(case.arguments)
    trace, _, message = stderr.getvalue().rpartition("modelport: ")
    if code == 4:
        frames = re.findall(r'(?:converters|modelport)/(\S+)", line (\d+)', trace.partition("\nThe above exception")[0])
        return f"exit 4: {' < '.join(map(':'.join, frames[:-4:-1]))}: {message.splitlines()[0]}"
    if "out of memory" in message:
        return f"out of memory: {message.strip()}"
    names = [argument for argument in case.arguments[1:] if list(Path().glob(f"{argument}*"))]
    if code and (code != 2 or not any(name in message for name in names)):
        return f"unnamed: exit {code} without naming the file: {message.strip()}"
    return "refused" if code else "converted"


def outcomes(case: Case, seeds: Sequence[str]) -> Iterator[str]:
    """The outcome for each seed, in this process."""
    with working_copy(case):
        for seed in seeds:
            file, data = mutation(case, seed)
            _put(file, data)
            yield outcome(case)
            _put(file, (case.folder / file).read_bytes())


def outcomes_within_limits(case: Case, seeds: Sequence[str]) -> Iterator[str]:
    """The outcome for each seed, from a forked process that is replaced only if it crashes or hangs."""

    def child(answers: Connection, seeds: Sequence[str], scratch: str) -> None:
        tempfile.tempdir = scratch  # the parent removes it, also after a crash
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        with working_copy(case):
            outcome(case)  # imports what the case needs, outside the time limit
        answers.send("ready")
        for result in outcomes(case, seeds):
            answers.send(result)

    done = 0
    while done < len(seeds):
        ours, theirs = multiprocessing.Pipe()
        with tempfile.TemporaryDirectory() as scratch:
            process = multiprocessing.get_context("fork").Process(target=child, args=[theirs, seeds[done:], scratch])
            process.start()
            theirs.close()
            try:
                ours.recv()
                result = ""
                while done < len(seeds) and result not in ("crash", "timeout"):
                    done += 1
                    yield (result := _answer(ours))
            finally:
                process.kill()
                process.join()


def _answer(answers: Connection) -> str:
    try:
        return answers.recv() if answers.poll(SECONDS) else "timeout"
    except EOFError:
        return "crash"


def _import_modelport() -> None:
    """Then a fork is quick. No case runs in this process: a runtime that has started threads cannot be forked."""
    for name in PRELOADED:
        importlib.import_module(f"modelport.{name}")


@contextlib.contextmanager
def working_copy(case: Case) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for file in case.files:
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(case.folder / file, file)
        yield


def mutation(case: Case, seed: str) -> tuple[Path, bytes]:
    """One of the case's files, and its damaged content."""
    chance = random.Random(f"{seed} {case.folder.name} {case.arguments}")
    file = chance.choice(case.files)
    data = (case.folder / file).read_bytes()
    if case.by_field and data[4:8] == b"TFL3":
        return file, with_a_number_changed(data, chance)
    if case.by_field:
        return file, with_a_field_changed(data, chance) or with_a_line_changed(data, chance)
    return file, damaged(data, chance)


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
            assert result in PASSES, result

        limits = [f"-max_total_time={seconds}", f"-timeout={SECONDS}", f"-rss_limit_mb={MEMORY_BYTES >> 20}"]
        atheris.Setup([sys.argv[0], seeds, *limits, f"-artifact_prefix={tempfile.gettempdir()}/"], attempt)
        atheris.Fuzz()


def cases_below(folders: list[Path], largest: int) -> Iterator[Case]:
    for path in sorted(path.resolve() for folder in folders for path in folder.rglob("case.json")):
        about = json.loads(path.read_text())
        stored = [file for file in sorted(path.parent.rglob("*")) if file.is_file() and file.stat().st_size]
        files = [file for file in stored if file != path and not file.name.startswith("golden")]
        if files and sum(file.stat().st_size for file in files) <= largest and "refusal_names" not in about:
            for target in about["targets"]:
                options = [*about.get("args", []), *about.get(f"{target}_args", []), "--no-verify"]
                command = [about.get("command", "convert"), *about["source"], *options, "-o", f"out{SUFFIXES[target]}"]
                yield Case(path.parent, command, [file.relative_to(path.parent) for file in files])


def without_tensorflow(case: Case) -> Case | None:
    """The case with the fallback turned off, or None if only TensorFlow can read it."""
    from modelport.formats.registry import identify

    with contextlib.chdir(case.folder):
        kind = identify(json.loads(Path("case.json").read_text())["source"]).format
    is_export = case.arguments[-1].endswith(".npz")
    if kind == "keras" and not is_export:
        return None
    has_fallback = kind in ("tensorflow", "tflite") and not is_export
    return case._replace(arguments=[*case.arguments, "--engine", "native"]) if has_fallback else case


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--atheris", type=int, metavar="SECONDS")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to save the files that fail")
    parser.add_argument("--largest", type=int, default=4096, metavar="KIB", help="leave out larger models")
    parser.add_argument("--native", action="store_true", help="leave out what needs TensorFlow, which is slow")
    parser.add_argument("--fields", action="store_true", help="change whole fields, so that the files still parse")
    options = parser.parse_args()
    cases, keep = list(cases_below(options.folders, options.largest << 10)), options.keep and options.keep.resolve()
    cases = [case._replace(by_field=options.fields) for case in cases]
    if options.native:
        cases = list(filter(None, map(without_tensorflow, cases)))
    if options.atheris:
        guided(cases[0], options.atheris)
    _import_modelport()
    tally = Counter(dict.fromkeys([*PASSES, "exit 4", "crash", "timeout"], 0))
    seeds = [f"{options.seed}.{index}" for index in range(-(-options.count // len(cases)))]
    for case in cases:
        for result, seed in zip(outcomes_within_limits(case, seeds), seeds, strict=True):
            tally[result.partition(":")[0]] += 1
            if result not in PASSES:
                file, data = mutation(case, seed)
                name = f"{case.folder.name}-{seed}-{file.name}"
                print(f"{name}: {result[:400]}", flush=True)
                if keep:
                    keep.mkdir(exist_ok=True)
                    (keep / name).write_bytes(data)
    print(f"{tally.total()} inputs: {dict(tally)}")
    return int(any(count for kind, count in tally.items() if kind not in PASSES))


if __name__ == "__main__":
    sys.exit(main())
