"""The command line: each command is a thin shell over the function of the same name."""

import argparse
import gc
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from importlib import import_module
from itertools import groupby
from typing import NoReturn, TextIO

from . import help_texts
from .core import progress
from .core.errors import InputError, ModelportError, command_context, requested_traceback
from .core.host import claim_process
from .core.options import flag, options_of
from .core.options.groups import PYTHON_ONLY
from .reporting import MismatchError
from .reporting.json import as_json
from .reporting.terminal import as_text, printable

_INTERRUPTED = 130


def run() -> NoReturn:
    """Runs the program. It is short-lived, so it spends no time on collecting garbage or on tearing itself down."""
    gc.set_threshold(200_000, 20, 100)
    claim_process()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    code = main()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # only what a plugin or a framework printed can be left
            _write(stream, "")
    os._exit(code)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, prints its result, and returns the exit code."""
    arguments = vars(build_parser().parse_args(argv))
    command, wants_json = arguments.pop("command"), arguments.pop("json", False)
    where = " + ".join(arguments.get("source", [command]))
    has_terminal = sys.stderr is not None and sys.stderr.isatty()
    report, error = None, None
    try:
        with (
            command_context(where),
            progress.shown_on_stderr() if has_terminal else nullcontext(),
        ):
            report = getattr(import_module(__package__), command)(**arguments)
    except KeyboardInterrupt:
        _complain("interrupted")
        return _INTERRUPTED
    except ModelportError as raised:
        report, error = raised.report if isinstance(raised, MismatchError) else None, raised
    code = error.exit_code if error else report.exit_code if report is not None else 0
    if wants_json or report is not None:
        try:
            with command_context(where):
                _print_result(as_json(report, error) if wants_json or report is None else as_text(report))
        except ModelportError as raised:
            _complain(raised)
            code = code or raised.exit_code  # a verdict that could not be printed still stands
    if error is not None:
        _complain(error)
    return code


def _print_result(text: str) -> None:
    try:
        _write(sys.stdout, f"{text}\n")
    except BrokenPipeError:  # as in `modelport inspect .. | head`
        pass
    except OSError as error:
        raise InputError(f"The command ran, but stdout could not take its result: {error.strerror}.") from error


def _complain(error: ModelportError | str) -> None:
    trace = "" if isinstance(error, str) else requested_traceback(error)
    with suppress(OSError):  # the exit code is then all that can be said
        _write(sys.stderr, printable(f"{trace}modelport: {error}") + "\n")


def _write(stream: TextIO | None, text: str) -> None:
    """Writes and flushes. A stream that was closed when the program started is None."""
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python would try again as it exits
        raise


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, which spares every other command a slow import."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version

        _print_result(f"modelport {version('modelport')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Returns the parser of all commands."""
    parser = argparse.ArgumentParser(
        "modelport",
        description="Converts models between frameworks, and proves that the numbers match.",
        epilog=f"`modelport COMMAND --help` gives a command's options, and examples.\n\n{help_texts.EXIT_CODES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, files: str | None = "SOURCE") -> argparse.ArgumentParser:
        added = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=help_texts.epilog(name),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        added._negative_number_matcher = re.compile(r"-\.?\d")  # -1..1 is a value, as it is from Python 3.14 on
        if files:
            added.add_argument("source", nargs="+", metavar=files, help="the model's files, in any order")
        added.add_argument("--json", action="store_true", help="print the result as JSON")
        _add_options(added, name)
        return added

    targets = ".onnx, .caffemodel (with a .prototxt beside it), .py (PyTorch)"
    convert = command("convert", "convert a model, and check the result against the source")
    convert.add_argument("-o", "--output", required=True, metavar="OUT", help=f"{targets}, .npz or .safetensors")

    transplant = command("transplant", "put weights into an architecture", "WEIGHTS")
    transplant.add_argument("--into", required=True, metavar="ARCHITECTURE", help="a .prototxt or an ONNX file")
    transplant.add_argument("-o", "--output", metavar="OUT", help=targets)
    transplant.add_argument("--map", metavar="FILE.toml", help="renames, patterns, skips and layouts")
    transplant.add_argument("--expect", metavar="RECORD.npz", help="the results that the model must give")
    transplant.add_argument("--dry-run", action="store_true", help="print the matches and a map to start from")

    verify = command("verify", "compare a model with another, or with a record")
    reference = verify.add_mutually_exclusive_group(required=True)
    reference.add_argument("--against", nargs="+", metavar="TARGET", help="the files of the converted model")
    reference.add_argument("--expect", metavar="RECORD.npz", help="recorded inputs and results")

    record = command("record", "store inputs and a model's results, to verify against later")
    record.add_argument("-o", "--output", required=True, metavar="RECORD.npz")

    inspect = command("inspect", "list a model's inputs, outputs, ops and weights, and what is not supported")
    inspect.add_argument("--target", metavar="FORMAT", help="answer for writing this format, such as caffe or onnx")

    run = command("run", "run a model on your data", "MODEL")
    run.add_argument("-o", "--output", required=True, metavar="RESULT", help=".npz, .csv, or .npy for a single output")

    check = command("check", "run the conversions and comparisons of a modelport.toml", None)
    check.add_argument("config", nargs="?", metavar="modelport.toml")
    check.add_argument("--jobs", type=int, metavar="N", help="worker processes (default: one for each core)")
    check.add_argument("--shard", metavar="I/N", help="run only the I-th of N parts, counted from 1")
    check.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    check.add_argument("--junit", metavar="FILE.xml", help="write JUnit XML")
    check.add_argument("--summary", metavar="FILE.md", help="write a Markdown summary")
    return parser


def _add_options(parser: argparse.ArgumentParser, command: str) -> None:
    for title, options in groupby(options_of(command).values(), key=lambda option: option.group):
        group = parser.add_argument_group(help_texts.GROUP_TITLES[title])
        for name, _, default, _, metavar, help in options:
            if (command, name) in help_texts.NOT_LISTED:
                help = argparse.SUPPRESS
            if metavar == PYTHON_ONLY:
                continue
            if default is True:
                group.add_argument(flag(f"no_{name}"), dest=name, action="store_false", help=f"do not {help}")
            elif not metavar:
                group.add_argument(flag(name), action="store_true", help=help)
            else:
                action = "append" if metavar.endswith("...") else "store"
                group.add_argument(flag(name), action=action, metavar=metavar.removesuffix("..."), help=help)
