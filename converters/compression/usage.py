"""Which of the lossy options go together. None is ever ignored."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..core.options import Options


def settled(options: Options) -> Options:
    """The options of a conversion, checked. The calibration inputs stand in for `--data` where that is not given."""
    if problems := list(_problems(options)):
        raise InputError("\n".join(problems))
    calibration, data = _repeatable(options.calibration), _repeatable(options.data)
    return replace(options, calibration=calibration, data=calibration if data is None else data)


def budget_of(options: Options) -> float:
    if options.budget is not None:
        return options.budget
    return 0.01 if options.precision == "fp16" and options.prune is None else 0.1


def _problems(options: Options) -> Iterator[str]:
    if options.precision == "int8" and options.calibration is None:
        yield "--precision int8 needs real inputs to measure ranges on. Pass them with --calibration."
    if options.precision == "fp32" and options.calibration is not None:
        yield "--calibration is only for --precision fp16 or int8. Inputs to check a result on go in --data."
    if options.runtime != "cpu" and options.precision != "int8":
        yield f"--runtime {options.runtime} chooses an int8 recipe. Add --precision int8, or leave it out."
    if options.runtime == "tensorrt" and options.sparse:
        yield "--runtime tensorrt does not go with --sparse: its parser takes only dense constants."
    for flag, given in {"--budget": options.budget, "--labels": options.labels}.items():
        if given is not None and not options.is_lossy:
            yield f"{flag} is for judging a lossy step. Add --precision or --prune, or leave it out."
        elif given is not None and not options.verify:
            yield f"{flag} is for judging the result, which --no-verify skips. Leave out one of them."
    if options.labels is not None and options.data is None and options.calibration is None:
        yield "--labels needs the examples that they belong to. Pass them with --data."


def _repeatable(data: Any) -> Any:
    """The inputs are gone through more than once."""
    return list(data) if isinstance(data, Iterator) else data
