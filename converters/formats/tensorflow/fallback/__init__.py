"""Has tf2onnx convert what the native reader cannot: whole, in another process, and taking nothing on trust."""

import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ....core.errors import InputError, InternalError, Problem, ProblemKind, UnsupportedError, describe_problems, listed
from ....core.files import mapping_copies
from ....core.options import ReadOptions
from ....core.progress import step
from ....core.signature import File, Origin, Signature, Source
from ....graph import Model, dtype
from ....graph.values import known_dims
from ..importing import INSTALL, is_installed

# In the file, our names have prefixes that keep them apart from tf2onnx's.
INPUT, OUTPUT = "modelport.input/", "modelport.output/"

_OP_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_>]*")


@dataclass(frozen=True)
class Fallback:
    """What a reader returns in place of a model. No format imports another, so its caller lends it the ONNX reader."""

    source: Source
    options: ReadOptions
    signature: Signature | None = None
    """None for a TensorFlow Lite file, which only TensorFlow can open."""
    problems: Sequence[Problem] = ()

    def run(self, read_onnx: Callable[[Source, ReadOptions], Model]) -> Model:
        if self.options.engine == "native":
            raise UnsupportedError("only tf2onnx reads this format. Leave out --engine native.")
        if damage := [
            one for one in self.problems if one.kind is ProblemKind.MALFORMED or not _OP_NAME.fullmatch(one.op)
        ]:
            raise InputError(
                f"these nodes do not fit their ops:\n{describe_problems(damage)}\n"
                "Is the file damaged? Fetch it again. If it is sound, try --engine tf2onnx."
            )
        if missing := [package for package in ("tensorflow", "tf2onnx") if not is_installed(package)]:
            raise self._refusal(f"The fallback, tf2onnx, needs {listed(missing)}: {INSTALL}.")
        with step("Running tf2onnx"), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "tf2onnx.onnx")
            signature = self._translate(path)
            try:  # tf2onnx leaves an op that it does not know in the file as it is; the reader refuses that
                model = read_onnx(Source("onnx", (File(path, "onnx"),)), ReadOptions())
            except (InputError, UnsupportedError) as error:
                raise self._failure(f"in its result, {str(error).removeprefix(f'{path}: ')}") from error
        self._adopt(model, signature)
        return model

    def _translate(self, path: Path) -> Signature:
        answer = path.with_suffix(".answer")
        # -P keeps the working folder, which may be a download, off the module path.
        command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
        request = pickle.dumps((self.source, self.options, self.signature, path, answer))
        done = subprocess.run(command, input=request, capture_output=True, check=False)
        if not answer.exists():
            last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise self._failure(f"it ended with status {done.returncode}. {last_words}")
        result: Signature | InputError | InternalError | str = pickle.loads(answer.read_bytes())
        if isinstance(result, Signature):
            return result
        raise self._failure(result) if isinstance(result, str) else result

    def _adopt(self, model: Model, signature: Signature) -> None:
        """Makes it a model of the source. Inner tensors get no origin: tf2onnx may transpose one and keep its name."""
        for values, prefix in ((model.inputs, INPUT), (model.outputs, OUTPUT)):
            for name, value in values.items():
                value.name = name.removeprefix(prefix)
        inputs = [spec for spec in signature.inputs if spec.name in model.inputs]
        outputs = [
            replace(spec, dtype=dtype(model.outputs[spec.name]), dims=known_dims(model.outputs[spec.name]))
            for spec in signature.outputs
        ]
        counts = signature.op_counts or model.signature.op_counts
        model.signature = Signature(inputs, outputs, signature.fixed_inputs, counts)
        model.origins = {model.inputs[spec.name]: Origin(spec.tensor, spec.name, "Input") for spec in inputs}
        model.usual_layout = "NHWC"
        model.facts["engine"] = "tf2onnx"
        model.unverified_notes.append(
            "tf2onnx gets some graphs wrong without saying so. Check this one with `modelport verify`."
        )
        if self.problems:
            model.facts["forced_by"] = sorted({problem.op for problem in self.problems})

    def _failure(self, reason: str) -> UnsupportedError:
        return self._refusal(f"The fallback, tf2onnx, failed: {reason.rstrip('. ')}.")

    def _refusal(self, why: str) -> UnsupportedError:
        native = f"cannot be converted:\n{describe_problems(self.problems)}\n" if self.problems else ""
        return UnsupportedError(native + why, self.problems, self.signature)


def resolved(result: Model | Fallback) -> Model:
    """Returns the model that a reader made, or else the one that tf2onnx makes."""
    from ...onnx.reader import read

    return result if isinstance(result, Model) else result.run(mapping_copies()(read))
