"""Parses a pickle into inert records. It imports nothing and calls nothing, whatever the pickle names.

Python's own unpickler would also copy every array, and lets a few bytes ask for gigabytes of memo.
"""

import codecs
import io
import pickletools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ...core.arrays import LazyArray
from ...core.errors import InputError
from ...core.files import MappedFile

T = TypeVar("T")

_OPCODES = {ord(opcode.code): opcode for opcode in pickletools.opcodes}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_NUMBERS = {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"}
_LENGTH_WIDTHS = {
    **dict.fromkeys(("SHORT_BINSTRING", "SHORT_BINBYTES", "SHORT_BINUNICODE"), 1),
    **dict.fromkeys(("BINSTRING", "BINBYTES", "BINUNICODE"), 4),
    **dict.fromkeys(("BINBYTES8", "BINUNICODE8", "BYTEARRAY8"), 8),
}
_LARGE = 4096
_UNDERFLOW = "the pickle takes more values than it has given"
_ACTING_BUILTINS = {"__import__", "apply", "compile", "eval", "exec", "execfile", "file", "open", "print"}
_SYSTEM_MODULES = {
    *("os", "posix", "nt", "sys", "subprocess", "commands", "pty", "shutil", "socket", "urllib", "webbrowser"),
    *("importlib", "runpy", "ctypes", "pickle", "marshal"),
}


@dataclass(frozen=True)
class Global:
    """A class or function, by its full name."""

    name: str


@dataclass(eq=False)
class Record:
    """What calling `maker` would give. A plain list, set or dict has no maker."""

    maker: Any = None
    arguments: tuple[Any, ...] = ()
    items: list[Any] = field(default_factory=list)
    pairs: list[tuple[Any, Any]] = field(default_factory=list)
    state: Any = None

    @property
    def maker_name(self) -> str:
        return self.maker.name if isinstance(self.maker, Global) else ""


@dataclass(frozen=True)
class Payload:
    """A long string, left in the file."""

    data: LazyArray
    is_text: bool


def expect(value: object, expected: type[T]) -> T:
    """Returns the value, if it is of that type. A pickle can put any object anywhere."""
    if not isinstance(value, expected):
        raise ValueError(f"the pickle holds a {type(value).__name__} where a {expected.__name__} belongs")
    return value


def integers(values: object) -> tuple[int, ...]:
    """Returns the value, if it is a tuple of integers."""
    return tuple(expect(value, int) for value in expect(values, tuple))


def load_pickle(
    source: MappedFile | bytes, start: int = 0, persistent: Callable[[Any], Any] | None = None
) -> tuple[Any, int]:
    """Returns the object at `start`, and the position after it. `persistent` resolves references to data outside."""
    machine = _Machine(source, persistent)
    return machine.run(start), machine.stream.tell()


class _Machine:
    def __init__(self, source: MappedFile | bytes, persistent: Callable[[Any], Any] | None) -> None:
        self.source, self.persistent = source, persistent
        self.stream: Any = source.data if isinstance(source, MappedFile) else io.BytesIO(source)
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def run(self, start: int) -> Any:
        self.stream.seek(start)
        while code := self.stream.read(1):
            if (opcode := _OPCODES.get(code[0])) is None:
                raise ValueError(f"byte {self.stream.tell() - 1:,} is no pickle opcode")
            if opcode.name == "STOP":
                return self._pop(1)[0]
            if opcode.name in _LENGTH_WIDTHS:
                self.stack.append(self._string(opcode.name))
            elif opcode.name == "STRING":  # pickletools would insist on ASCII
                self.stack.append(codecs.escape_decode(self.stream.readline().rstrip()[1:-1])[0])
            else:
                self._step(opcode.name, opcode.arg and opcode.arg.reader(self.stream))
        raise ValueError("the pickle ends early")

    def _string(self, opcode: str) -> str | bytes | Payload:
        """A Python 2 string may be text or data, and stays bytes."""
        size = int.from_bytes(self.stream.read(_LENGTH_WIDTHS[opcode]), "little")
        is_text = "UNICODE" in opcode
        if size >= _LARGE and isinstance(self.source, MappedFile):
            data = self.source.array(self.stream.tell(), size, np.uint8)
            self.source.release(self.stream.tell(), size)  # the pages that were read ahead
            self.stream.seek(size, io.SEEK_CUR)
            return Payload(data, is_text)
        content: bytes = self.stream.read(size)
        return content.decode(errors="surrogatepass") if is_text else content

    def _step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self.memo[argument] = self._top()
            case "MEMOIZE":
                self.memo[len(self.memo)] = self._top()
            case "MARK":
                self.marks.append(len(stack))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._pop(1 if opcode == "APPEND" else None)
                expect(self._top(), Record).items += items
            case "SETITEM" | "SETITEMS":
                pairs = _paired(self._pop(2 if opcode == "SETITEM" else None))
                expect(self._top(), Record).pairs += pairs
            case "BUILD":
                (state,) = self._pop(1)
                expect(self._top(), Record).state = state
            case "POP" | "POP_MARK":
                self._pop(None if opcode == "POP_MARK" or self.marks[-1:] == [len(stack)] else 1)
            case "PROTO" | "FRAME" | "READONLY_BUFFER":
                pass
            case _:
                stack.append(self._value(opcode, argument))

    def _value(self, opcode: str, argument: Any) -> Any:
        if opcode in _NUMBERS or opcode == "UNICODE":
            return argument
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]
        match opcode:
            case "GET" | "BINGET" | "LONG_BINGET":
                if argument not in self.memo:
                    raise ValueError("the pickle refers to an object that it has not given")
                return self.memo[argument]
            case "DUP":
                return self._top()
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._pop(None if opcode == "TUPLE" else int(opcode[-1])))
            case "EMPTY_LIST" | "EMPTY_DICT" | "EMPTY_SET":
                return Record()
            case "LIST" | "FROZENSET":
                return Record(items=self._pop(None))
            case "DICT":
                return Record(pairs=_paired(self._pop(None)))
            case "GLOBAL":
                return Global(argument.replace(" ", "."))
            case "STACK_GLOBAL":
                return Global(".".join(expect(part, str) for part in self._pop(2)))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                maker, arguments, *keywords = self._pop(3 if opcode == "NEWOBJ_EX" else 2)
                return self._call(maker, [*expect(arguments, tuple), *keywords])
            case "INST":
                return self._call(Global(argument.replace(" ", ".")), self._pop(None))
            case "OBJ":
                maker, *arguments = self._pop(None)
                return self._call(maker, arguments)
            case "PERSID" | "BINPERSID" if self.persistent is not None:
                return self.persistent(argument if opcode == "PERSID" else self._pop(1)[0])
        raise ValueError(f"the pickle refers to data outside itself ({opcode})")

    def _call(self, maker: Any, arguments: list[Any]) -> Record:
        if not isinstance(maker, Global | Record):
            raise ValueError("the pickle calls something that is no class or function")
        if isinstance(maker, Global) and _is_code(maker.name):
            raise InputError(
                f"this pickle would run code when loaded: it calls {maker.name}. modelport ran nothing. "
                "Do not load it elsewhere; ask for the weights as a state dict or as .safetensors."
            )
        return Record(maker, tuple(arguments))

    def _top(self) -> Any:
        if not self.stack:
            raise ValueError(_UNDERFLOW)
        return self.stack[-1]

    def _pop(self, count: int | None) -> list[Any]:
        """The top `count` values, or those above the last mark."""
        start = len(self.stack) - count if count is not None else self.marks.pop() if self.marks else -1
        if start < 0:
            raise ValueError(_UNDERFLOW)
        values, self.stack[start:] = self.stack[start:], []
        return values


def _is_code(name: str) -> bool:
    """Safety does not rest on this, since nothing is ever called. It keeps an attack from passing as metadata."""
    module, _, attribute = name.partition(".")
    return attribute in _ACTING_BUILTINS if module in ("builtins", "__builtin__") else module in _SYSTEM_MODULES


def _paired(values: list[Any]) -> list[tuple[Any, Any]]:
    return list(zip(values[::2], values[1::2], strict=True))
