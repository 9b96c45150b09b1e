"""Finds the tensors in a parsed pickle. Only the makers that `ndarrays` and `storages` list ever yield one."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, TypeAlias

from ...core.arrays import LazyArray
from ...core.errors import InputError, UnsupportedError, listed
from ...core.limits import MAX_NESTING, MAX_NODES
from ...weights.collection import Weights
from ...weights.naming import classified, framework_by_names
from .ndarrays import as_text, is_ndarray, rebuild_ndarray
from .pickles import Record, expect
from .storages import Storage, is_tensor, rebuild_tensor

Found: TypeAlias = list[tuple[str, LazyArray]]
"""Tensors by their path from some object. The object's own path is empty."""

_MAPPINGS = {"collections.OrderedDict", "collections.defaultdict"}
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")
_MOST_NAME_BYTES = 32 * MAX_NODES


class TensorCollector:
    """Collects the tensors of one file, each named by its path through the containers."""

    def __init__(self) -> None:
        self.tensors: dict[str, LazyArray] = {}
        self._skipped: dict[str, None] = {}
        self._found: dict[int, tuple[Any, Found]] = {}
        """A pickle may refer to one object many times. Holding the object keeps its id from being reused."""
        self._open: list[Any] = []
        self._name_bytes = 0

    def add(self, name: str, tensor: LazyArray) -> None:
        """Adds one tensor, and refuses a name that is taken."""
        if name in self.tensors:
            raise InputError(f"two different weights are both named {name!r}. Rename one, and save the file again.")
        self.tensors[name] = tensor

    def gather(self, root: Any, name: str = "") -> None:
        """Adds every tensor inside a parsed object."""
        for path, tensor in self._walk(root):
            self.add("/".join(filter(None, [name, path])) or "tensor", tensor)

    def weights(self, framework: str | None = None) -> Weights:
        """Returns the tensors, with the roles that their names tell."""
        notes = [f"Skipped metadata of the types {listed(self._skipped)}."] if self._skipped else []
        return classified(self.tensors, framework or framework_by_names(self.tensors), notes)

    def _walk(self, value: Any) -> Found:
        if isinstance(value, LazyArray):
            return [("", value)]
        if isinstance(value, Storage):
            return [("", value.view(0, (value.raw().size // value.dtype.itemsize,), (1,)))]
        if not isinstance(value, Record | tuple):
            return []
        if id(value) not in self._found:
            if self._closes_loop(value):
                return []
            self._open.append(value)
            self._found[id(value)] = value, self._inside(value)
            self._open.pop()
        return self._found[id(value)][1]

    def _closes_loop(self, value: Any) -> bool:
        """An object may well point back to its parent. A plain container that holds itself has endless names."""
        if len(self._open) > 2 * MAX_NESTING:
            raise InputError("its containers nest deeper than those of any real model. The file is damaged or hostile.")
        start = next((index for index, other in enumerate(self._open) if other is value), None)
        if start is not None and all(map(_is_container, self._open[start:])):
            raise InputError("a list or dict in it holds itself. The file is damaged or hostile.")
        return start is not None

    def _inside(self, value: Record | tuple[Any, ...]) -> Found:
        if isinstance(value, tuple):
            return self._children(enumerate(value))
        if is_ndarray(value) or is_tensor(value):
            return self._walk(rebuild_ndarray(value) if is_ndarray(value) else rebuild_tensor(value))
        entries = self._children(chain(enumerate(value.items), _pairs(value)))
        if _is_container(value):
            return entries
        if value.maker_name.startswith("torch.jit._pickle.") and value.arguments:  # a list or a dict with its type
            return self._walk(value.arguments[0])
        if value.maker_name.startswith("__torch__.") and isinstance(value.state, Record):  # a TorchScript module
            return self._children((pair for pair in value.state.pairs if _key(pair[0]) != "_flat_weights"), ".")
        if self._walk(value.arguments):
            raise UnsupportedError(
                f"it holds tensors inside {value.maker_name or 'an unknown object'}, which is not on the list of what "
                "modelport rebuilds. Save a state dict of plain, dense tensors."
            )
        found = entries or self._attributes(value.state)
        if (
            not found
            and value.maker_name
            and not value.maker_name.startswith(("torch.", "builtins.", "__builtin__.", "_codecs."))
        ):
            self._skipped[value.maker_name] = None
        return found

    def _attributes(self, state: Any) -> Found:
        """A whole `torch.nn.Module` gives the names of its state dict."""
        parts = {_key(key): item for key, item in state.pairs} if isinstance(state, Record) else {}
        if not all(isinstance(parts.get(part), Record) for part in _MODULE_PARTS):
            return self._walk(state)
        return self._children((pair for part in _MODULE_PARTS for pair in _pairs(parts[part])), ".")

    def _children(self, children: Iterable[tuple[Any, Any]], separator: str = "/") -> Found:
        found = []
        for position, (key, child) in enumerate(children):
            for path, tensor in self._walk(child):
                part = _key(key) or str(position)  # an optimizer's state is keyed by the parameters themselves
                found.append((f"{part}{separator}{path}" if path else part, tensor))
                self._name_bytes += len(found[-1][0]) + 32
            if self._name_bytes > _MOST_NAME_BYTES:
                raise InputError("its containers repeat into millions of names. The file is damaged or hostile.")
        return found


def _is_container(value: Record | tuple[Any, ...]) -> bool:
    return isinstance(value, tuple) or value.maker is None or value.maker_name in _MAPPINGS


def _pairs(record: Record) -> list[Any]:
    """Python 2 pickled an OrderedDict's entries as its argument."""
    has_entries = record.maker_name == "collections.OrderedDict" and record.arguments
    entries = expect(record.arguments[0], Record).items if has_entries else []
    return [*(pair if isinstance(pair, tuple) else expect(pair, Record).items for pair in entries), *record.pairs]


def _key(key: Any) -> str | None:
    return as_text(key) if isinstance(key, str | bytes) else str(key) if isinstance(key, int | float) else None
