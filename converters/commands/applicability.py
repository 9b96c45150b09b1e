"""Which options act on which sources and targets. One that would be ignored is refused."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..core.errors import InputError
from ..core.options import Options

_TENSORFLOW = {"graphdef", "meta", "saved_model", "tf_checkpoint", "keras", "tflite"}
_WITH_SIGNATURES = {"meta", "saved_model", "tf_checkpoint", "tflite"}
_WITH_SELECTABLE_WEIGHTS = {"graphdef", "meta", "saved_model", "tf_checkpoint", "onnx"}
WITH_FRAMEWORK = {"caffe", "caffe2", *_TENSORFLOW}
"""The formats that `--reference-python` can run."""


class IgnoredOption(InputError):
    """An option that would have no effect. `check` drops it where it is only a shared default."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


@dataclass(frozen=True)
class Task:
    """What a command does, by the names of the formats involved."""

    source: str
    target: str | None = None
    """What is written: onnx, caffe or weights. Reading the weights alone counts as the last."""
    against: str | None = None
    """The model that `verify` compares the source with."""
    into: str | None = None
    """The architecture of a transplant."""
    runs_source: bool = True
    """False where a record stands in for the source."""
    has_graph: bool = True
    """False for a source that holds weights alone."""

    @property
    def graph(self) -> str | None:
        return self.source if self.has_graph else None

    @property
    def graphs(self) -> set[str | None]:
        """The formats whose graphs are converted."""
        return {None if self.target == "weights" else self.graph, self.into}

    @property
    def runs(self) -> set[str | None]:
        """The formats that parity runs."""
        return (
            set() if self.target == "weights" else {self.graph if self.runs_source else None, self.target, self.against}
        )


class Rule(NamedTuple):
    options: tuple[str, ...]
    acts: Callable[[Task, Options], object]
    reason: str


def _is_cut(task: Task, _: Options) -> bool:
    return task.has_graph and (task.target != "weights" or task.source in _WITH_SELECTABLE_WEIGHTS)


def _takes_assumptions(task: Task, _: Options) -> bool:
    return "caffe" in (task.source, task.against, task.into) or "keras" in task.graphs | task.runs


def _may_run_code(task: Task, options: Options) -> bool:
    return "keras" in task.graphs | task.runs or ("caffe" in task.runs and options.reference_python is not None)


_PARITY = ("tolerance", "timeout", "reference_python")
_CUTS = "cuts a graph, and here none is read"
# fmt: off
_RULES = (
    Rule(("signature",), lambda task, _: {task.graph, task.against} & _WITH_SIGNATURES,
         "applies only to a SavedModel, a meta graph or a TensorFlow Lite file"),
    # Every other reader is native, so `--engine native` holds for all.
    Rule(("engine",), lambda task, options: options.engine == "native" or task.graphs & _TENSORFLOW,
         "tf2onnx applies only to the graph of a TensorFlow or Keras model"),
    Rule(("plugin",), lambda task, _: "caffe" in task.graphs, "applies only to the graph of a Caffe source"),
    Rule(("assume",), _takes_assumptions, "applies only to a Caffe model or the graph of a Keras model"),
    Rule(("trust_source",), _may_run_code,
         "applies only to the graph of a Keras model, or to Caffe under --reference-python"),
    Rule(("inputs",), lambda task, options: task.into or _is_cut(task, options), _CUTS),
    Rule(("outputs", "set"), _is_cut, _CUTS),
    Rule(("force",), lambda task, _: task.target in ("caffe", None), "applies only when writing Caffe"),
    Rule(("caffe_layers",), lambda task, _: (task.into, task.target) != ("caffe", "caffe"),
         "does not apply to a prototxt that is kept as it is"),
    Rule(("keep_batchnorm", "mean", "scale", "swap_rb", "data", *_PARITY), lambda task, _: task.target != "weights",
         "does not apply to the weights alone, which are compared bit for bit"),
    Rule(_PARITY, lambda _, options: options.verify, "is for checking parity, which --no-verify skips"),
    Rule(("data",), lambda _, options: options.verify or (options.precision == "fp16" and options.calibration is None),
         "is for checking the result, which --no-verify skips"),
    Rule(("reference_python",), lambda task, _: task.runs & WITH_FRAMEWORK or (task.into and not task.target),
         "applies only where a Caffe, Caffe2, TensorFlow or Keras model is run"),
)
# fmt: on


def refuse_ignored(options: Options, task: Task) -> None:
    """Raises IgnoredOption for the first option that differs from its default and would have no effect."""
    for rule in _RULES:
        for name in rule.options:
            if _is_set(options, name) and not rule.acts(task, options):
                raise IgnoredOption(f"--{name.replace('_', '-')} {rule.reason}. Leave it out.", name)


def refuse_for_target(options: Options, target: str) -> None:
    """Raises IgnoredOption for the first option that the writer of `target` does not take."""
    for name in sorted(options.given):
        try:
            replace(Options(), **{name: getattr(options, name)}).check_target(target)
        except InputError as error:
            raise IgnoredOption(str(error), name) from None


def _is_set(options: Options, name: str) -> bool:
    value, default = getattr(options, name), getattr(Options(), name)
    return value is not None if default is None else bool(value != default)
