"""Which of the lossy options go together. None is ever ignored."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..core.options import Options


def check_compression(options: Options) -> Options:
    """Checks the options of a conversion. Returns them with the calibration inputs in place of a missing `--data`."""
    if problems := list(_problems(options)):
        raise InputError("\n".join(problems))
    calibration, data = _repeatable(options.compression.calibration), _repeatable(options.examples.data)
    examples = replace(options.examples, data=calibration if data is None else data)
    return replace(options, compression=replace(options.compression, calibration=calibration), examples=examples)


def budget_of(options: Options) -> float:
    """Returns the largest error allowed: --budget, or else the default for the steps chosen."""
    if options.compression.budget is not None:
        return options.compression.budget
    if is_dynamic(options):  # a transformer's activations have outliers, and no layer is spared
        return 0.2
    return 0.01 if options.compression.precision == "fp16" and options.compression.prune is None else 0.1


def is_dynamic(options: Options) -> bool:
    """True if activations are quantized at run time, on their own ranges."""
    return options.compression.precision == "int8-dynamic"


def _problems(options: Options) -> Iterator[str]:
    if options.compression.precision == "int8" and options.compression.calibration is None:
        yield "--precision int8 needs real inputs to measure ranges on. Pass them with --calibration."
        yield "A transformer can do without them: use --precision int8-dynamic."
    if is_dynamic(options) and options.writing.runtime == "tensorrt":
        yield "TensorRT has no operators for --precision int8-dynamic. Use int8, with --calibration."
    if is_dynamic(options) and options.writing.sparse:
        yield "--precision int8-dynamic does not go with --sparse: it rounds only dense constants."
    if options.compression.precision not in ("fp16", "int8") and options.compression.calibration is not None:
        yield "--calibration is only for --precision fp16 or int8. Inputs to check a result on go in --data."
    if options.writing.runtime == "tensorrt" and options.writing.sparse:
        yield "--runtime tensorrt does not go with --sparse: its parser takes only dense constants."
    for flag, value in {"--budget": options.compression.budget, "--labels": options.examples.labels}.items():
        if value is not None and not options.compression.is_lossy:
            yield f"{flag} is for judging a lossy step. Add --precision or --prune, or leave it out."
        elif value is not None and not options.parity.verify:
            yield f"{flag} is for judging the result, which --no-verify skips. Leave out one of them."
    if (
        options.examples.labels is not None
        and options.examples.data is None
        and options.compression.calibration is None
    ):
        yield "--labels needs the examples that they belong to. Pass them with --data."


def _repeatable(data: Any) -> Any:
    """The inputs are gone through more than once."""
    return list(data) if isinstance(data, Iterator) else data
