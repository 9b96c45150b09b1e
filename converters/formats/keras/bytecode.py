"""Tells whether the bytecode of a Python lambda is this interpreter's. A Keras file does not say whose it is.

Python checks nothing when it loads bytecode. It takes that of a neighbouring release, and then skips instructions or
crashes. But each release numbers its instructions anew, or changes how many empty cache entries follow each.
What passes from another release uses only instructions that mean the same in both.
"""

import base64
import dis
import marshal
import opcode
import struct
from types import CodeType

_HEADER = struct.Struct("<B5iBi")  # a code object's type and five counts, then the type and length of its bytecode
_BEFORE_RESUME = {"COPY_FREE_VARS", "MAKE_CELL", "RETURN_GENERATOR", "POP_TOP", "EXTENDED_ARG"}
_LAST = {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
_ALWAYS_JUMP = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_NAMES = {number: name for name, number in opcode.opmap.items() if not name.startswith(("CACHE", "INSTRUMENTED"))}


def is_native(dump: str) -> bool:
    """True if a function, as Keras dumps it, is laid out as this interpreter's compiler does it."""
    try:  # even loading foreign bytecode can write out of bounds
        return looks_native(dump) and _is_sound(marshal.loads(data := base64.b64decode(dump)), data)
    except (ValueError, EOFError, TypeError, SystemError, LookupError):
        return False


def looks_native(dump: str) -> bool:
    """The part of `is_native` that loads nothing, and so is safe on any file."""
    try:
        data = base64.b64decode(dump)
        code_type, *_, bytes_type, length = _HEADER.unpack_from(data)
    except (ValueError, struct.error):
        return False
    return (code_type & 0x7F, bytes_type & 0x7F) == tuple(b"cs") and _is_well_formed(data[_HEADER.size :][:length])


def _is_well_formed(bytecode: bytes) -> bool:
    """True if it starts with RESUME, and each instruction is known and has exactly its cache entries."""
    names, offset = [], 0
    while offset < len(bytecode):
        name = _NAMES.get(bytecode[offset])
        if name is None:
            return False
        cache = bytes(2 * _cache_entries(name))
        if not bytecode.startswith(cache, offset + 2):
            return False
        names.append(name)
        offset += 2 + len(cache)
    return next((name for name in names if name not in _BEFORE_RESUME), None) == "RESUME"


def _cache_entries(name: str) -> int:
    entries = opcode._inline_cache_entries  # type: ignore[attr-defined]
    return int(entries.get(name, 0) if isinstance(entries, dict) else entries[opcode.opmap[name]])


def _is_sound(code: CodeType, data: bytes) -> bool:
    """True if the function, and each one inside it, came through loading as stored and keeps its stack in balance."""
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    is_intact = code.co_code in data and _is_well_formed(code.co_code)  # loading blanks what it takes for caches
    return is_intact and _is_balanced(code) and all(_is_sound(one, data) for one in inner)


def _is_balanced(code: CodeType) -> bool:
    """True if all paths agree on the stack's depth, and return its one value. A stray jump raises LookupError."""
    instructions = list(dis.get_instructions(code))
    index_at = {one.offset: index for index, one in enumerate(instructions)}
    pending = [([one.opname for one in instructions].index("RESUME"), 0)]
    depths: dict[int, int] = {}
    while pending:
        index, depth = pending.pop()
        one, is_new = instructions[index], index not in depths
        if depths.setdefault(index, depth) != depth or (one.opname == "RETURN_VALUE" and depth != 1):
            return False
        if is_new and one.opcode in dis.hasjrel:
            pending.append((index_at[one.argval], depth + dis.stack_effect(one.opcode, one.arg, jump=True)))
        if is_new and one.opname not in _LAST | _ALWAYS_JUMP:
            pending.append((index + 1, depth + dis.stack_effect(one.opcode, one.arg, jump=False)))
    return True
