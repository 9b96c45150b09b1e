"""`Network`: layers on top of the readers' builder."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from ..commands.convert import convert
from ..core.errors import InputError, ModelportError, suggestion
from ..core.options import PathLike, WriteOptions, takes_options
from ..core.options.keywords import ConvertKeywords
from ..core.signature import Dims
from ..core.staging import scratch_folder
from ..core.tables import table
from ..formats.access import write_graph
from ..graph import Builder, Model, Value, dims, dtype, rank, static_dim, static_shape
from ..reporting import Report
from ..weights import Weight
from ..weights.layouts import usual_layout
from .parameters import Parameter, arranged, as_weight
from .recurrent import Cell, CellFormat, recurrent
from .windows import Padding, Sizes, per_axis, window_of


class Network:
    """A graph under construction. Each call checks its shapes at once, and raises InputError if they do not fit.

    Images are channels-first and sequences batch-first, whatever framework the weights are from. `framework` tells the
    layout of the tensors that do not know their own; a layer's `layout` overrides both.
    """

    def __init__(self, framework: str | None = None) -> None:
        if framework is not None and framework not in table("layouts"):
            raise InputError(f"No framework is named {framework!r}.{suggestion(framework, table('layouts'))}")
        self.framework = framework
        self.op = Builder(Model())
        """Any ONNX operator, as in `net.op.LeakyRelu(x, alpha=0.1)`."""

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = "float32") -> Value:
        """Adds an input. A size that is a name, such as "batch", is dynamic. Equal names mean equal sizes."""
        if name in self.op.model.inputs:
            raise InputError(f"Two inputs are named {name!r}.")
        if not all(size if isinstance(size, str) else isinstance(size, int) and size > 0 for size in shape):
            raise InputError(f"{list(shape)} is no shape: write positive sizes, and a name for each dynamic one.")
        return self.op.input(name, dtype, tuple(shape))

    def output(self, **values: Value) -> None:
        """Marks values as outputs, each under its keyword."""
        for name, value in values.items():
            if name in self.op.model.inputs:
                raise InputError(f"{name!r} names an input already.")
            self.op.output(name, value)

    @takes_options("convert")
    def save(self, path: PathLike, **keywords: Unpack[ConvertKeywords]) -> Report:
        """Converts the graph as it stands, and verifies the file against it. The options are those of `convert`."""
        if not self.op.model.outputs:
            raise InputError("The network has no output. Mark one, as in net.output(prob=y).")
        with scratch_folder() as folder:
            write_graph(self.op.model, built := folder / "network.onnx", WriteOptions())
            try:
                return replace(convert(built, path, **keywords), source=["the network"], format="Network")
            except ModelportError as error:
                error.args = (str(error).replace(str(built), "the network"),)
                raise

    def shape(self, x: Value) -> Dims:
        """Returns the shape of a value, with a name for each dynamic size."""
        return dims(x)

    def conv(
        self,
        x: Value,
        kernel: Parameter,
        bias: Parameter | None = None,
        *,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
    ) -> Value:
        """Adds a convolution over any number of spatial axes."""
        w = self._weight(kernel, "conv", layout, x)
        window = window_of(x, static_shape(w)[2:], stride, padding, dilation)
        return self.op.Conv(x, w, self._vector(bias, x), group=groups, **window.attributes())

    def depthwise_conv(
        self, x: Value, kernel: Parameter, bias: Parameter | None = None, *, layout: str | None = None, **window: Any
    ) -> Value:
        """Adds a convolution of each channel on its own. It takes the stride, padding and dilation of `conv`."""
        w = Weight(arranged(kernel, "depthwise", layout, self.framework))
        return self.conv(x, w, bias, groups=static_dim(x, 1), layout=usual_layout("onnx", "conv", rank(x)), **window)

    def deconv(
        self,
        x: Value,
        kernel: Parameter,
        bias: Parameter | None = None,
        *,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        layout: str | None = None,
    ) -> Value:
        """Adds a transposed convolution.

        `padding` comes off the result. With "same", the result is `stride` times the input, as in TensorFlow.
        """
        w, extra = self._weight(kernel, "deconv", layout, x), per_axis(x, output_padding)
        if padding == "same":
            spare = np.subtract(static_shape(w)[2:], per_axis(x, stride)).tolist()
            padding = [(max(cells, 0) // 2, (max(cells, 0) + 1) // 2) for cells in spare]
            extra = [max(-cells, 0) for cells in spare]
        window = window_of(x, static_shape(w)[2:], stride, padding).attributes()
        return self.op.ConvTranspose(x, w, self._vector(bias, x), group=groups, output_padding=extra, **window)

    def max_pool(
        self, x: Value, size: Sizes, *, stride: Sizes | None = None, padding: Padding = 0, ceil: bool = False
    ) -> Value:
        """Adds a max pooling.

        The stride is the size unless given. `ceil` adds a last window where one would start inside the input.
        """
        window = window_of(x, size, stride or size, padding)
        if ceil and padding != "same":
            window = window.rounded_up()
        return self.op.MaxPool(x, **window.attributes())

    def average_pool(
        self, x: Value, size: Sizes, *, stride: Sizes | None = None, padding: Padding = 0, count_padding: bool = False
    ) -> Value:
        """Adds an average pooling. The stride is the size unless given."""
        window = window_of(x, size, stride or size, padding)
        return self.op.AveragePool(x, count_include_pad=int(count_padding), **window.attributes())

    def flatten(self, x: Value, order: str | None = None) -> Value:
        """Joins all the axes after the batch into one.

        `order` is CHW or HWC: the one that the dense layer after it was trained on. CHW leaves the axes as they are.

        The framework tells the order, except of three axes from TensorFlow: those may be a sequence or a 1-D image.
        """
        if rank(x) > 2 and dims(x)[1] != 1 and set(dims(x)[2:]) != {1}:
            usual = table("layouts").get(self.framework or "", {}).get("features")
            order = order or (usual if rank(x) > 3 or usual == "CHW" else None)
            if order not in ("CHW", "HWC"):
                raise InputError("State order='CHW' or order='HWC': the order in which the next layer reads this.")
            x = self.op.Transpose(x, perm=(0, *range(2, rank(x)), 1)) if order == "HWC" else x
        return self.op.Flatten(x)

    def dense(self, x: Value, matrix: Parameter, bias: Parameter | None = None, *, layout: str | None = None) -> Value:
        """Adds a fully connected layer, which acts on the last axis."""
        w, b = self._weight(matrix, "dense", layout, x), self._vector(bias, x)
        if b is not None and dims(b) != dims(w)[:1]:
            raise InputError(f"There are {dims(b)[0]} biases for {dims(w)[0]} outputs.")
        if rank(x) == 2:
            return self.op.Gemm(x, w, b, transB=1)
        product = self.op.MatMul(x, self.op.Transpose(w))
        return product if b is None else self.op.Add(product, b)

    def batch_norm(
        self,
        x: Value,
        *,
        mean: Parameter,
        variance: Parameter,
        epsilon: float,
        gamma: Parameter | None = None,
        beta: Parameter | None = None,
    ) -> Value:
        """Adds a batch normalization by stored statistics.

        No checkpoint stores `epsilon`, and frameworks differ in it, so it has no default.
        """
        ones = np.ones(static_dim(x, 1))
        vectors = (ones if gamma is None else gamma, 0 * ones if beta is None else beta, mean, variance)
        return self.op.BatchNormalization(x, *(self._vector(vector, x) for vector in vectors), epsilon=epsilon)

    def embedding(self, indices: Value, rows: Parameter) -> Value:
        """Looks up a row for each index."""
        weight = as_weight(rows)
        stored = self.op.constant(weight.tensor, np.float32 if weight.dtype == np.float64 else None)
        return self.op.Gather(stored, indices)

    def lstm(
        self,
        x: Value,
        forward: Cell,
        backward: Cell | None = None,
        *,
        lengths: Value | None = None,
        h: Value | None = None,
        c: Value | None = None,
        layout: str | None = None,
        gates: str | None = None,
        **attributes: Any,
    ) -> tuple[Value, ...]:
        """Adds an LSTM of one or two directions.

        Gives the sequence (batch, steps, directions * units), and the last h and c (directions, batch, units).
        """
        cells, form = [forward, *([backward] if backward else [])], CellFormat("lstm", layout, gates, self.framework)
        return recurrent(self.op, x, cells, form, lengths, (h, c), **attributes)

    def gru(
        self,
        x: Value,
        forward: Cell,
        backward: Cell | None = None,
        *,
        reset_after: bool,
        lengths: Value | None = None,
        h: Value | None = None,
        layout: str | None = None,
        gates: str | None = None,
        **attributes: Any,
    ) -> tuple[Value, ...]:
        """Adds a GRU of one or two directions.

        Gives the sequence and the last h. With `reset_after`, the reset gate acts after the recurrent matrix.
        """
        cells, form = [forward, *([backward] if backward else [])], CellFormat("gru", layout, gates, self.framework)
        return recurrent(self.op, x, cells, form, lengths, (h,), linear_before_reset=int(reset_after), **attributes)

    def relu(self, x: Value) -> Value:
        """Returns max(x, 0)."""
        return self.op.Relu(x)

    def softmax(self, x: Value, axis: int = -1, *, lengths: Value | None = None) -> Value:
        """Adds a softmax along one axis.

        With `lengths`, one for each example, only the places before the length share the probability.
        """
        if lengths is not None:
            along, op = axis % rank(x), self.op
            places = op.Range(0, op.Gather(op.Shape(x), along), 1)
            places = op.Reshape(places, [-1, *[1] * (rank(x) - along - 1)])
            limits = op.Unsqueeze(op.cast(lengths, np.int64), range(1, rank(x)))
            x = op.Where(op.Less(places, limits), x, np.finfo(dtype(x)).min)
        return self.op.Softmax(x, axis=axis)

    def matmul(self, a: Value | Parameter, b: Value | Parameter) -> Value:
        """Multiplies two tensors as `np.matmul` does."""
        return self.op.MatMul(*(np.array(x) if isinstance(x, np.ndarray) else x for x in (a, b)))

    def reduce(self, x: Value, how: str, axes: Sizes, *, keepdims: bool = False) -> Value:
        """Reduces `x` along `axes`. `how` is sum, mean, max, min, prod, l1 or l2."""
        return self.op.apply(f"Reduce{how.capitalize()}", x, np.atleast_1d(axes), keepdims=int(keepdims))

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        """Joins tensors along an axis."""
        return self.op.Concat(*parts, axis=axis)

    def reshape(self, x: Value, shape: Sequence[int | str]) -> Value:
        """Reshapes `x`. `shape` holds sizes, the names of dynamic sizes of `x`, and at most one -1."""
        if unknown := [size for size in shape if isinstance(size, str) and size not in dims(x)]:
            raise InputError(f"The shape {list(dims(x))} has no size named {unknown[0]!r}.")
        (count, names), (new_count, new_names) = _elements(dims(x)), _elements(shape)
        if names == new_names and new_count and (count % new_count if -1 in shape else count != new_count):
            raise InputError(f"The shape {list(dims(x))} cannot become {list(shape)}.")
        return self.op.reshape(x, shape)

    def top_k(self, x: Value, k: int, axis: int = -1) -> Sequence[Value]:
        """Returns the `k` largest values in descending order, and their indices."""
        return self.op.several("TopK", 2, x, [k], axis=axis)

    def _weight(self, parameter: Parameter, role: str, layout: str | None, like: Value) -> Value:
        tensor = arranged(parameter, role, layout, self.framework)
        if isinstance(parameter, Weight) and parameter.may_be_flipped and math.prod(tensor.shape[2:]) > 1:
            raise InputError(
                "This kernel is from Keras 1 or from Theano, and Theano's convolutions flip their kernels. Pass "
                "np.flip(kernel.numpy(), spatial_axes) if it was trained on Theano, and kernel.numpy() if not."
            )
        return self.op.constant(tensor, dtype(like))

    def _vector(self, parameter: Parameter | None, like: Value) -> Value | None:
        if parameter is None:
            return None
        return self.op.Reshape(self.op.constant(as_weight(parameter).tensor, dtype(like)), [-1])


def _elements(shape: Sequence[int | str]) -> tuple[int, list[str]]:
    """The product of the fixed sizes, and the names of the dynamic ones."""
    names = sorted(size for size in shape if isinstance(size, str))
    return math.prod(size for size in shape if not isinstance(size, str)), names
