"""Gives the keys of a section their types and defaults."""

import re
from typing import Any

from ....core.errors import InputError, UnsupportedError, suggestion
from ....core.tables import table
from .cfg import Entry, Section

Settings = dict[str, Any]

_INTEGER = r"[+-]?[0-9]{1,9}(\.0*)?"
_FLOAT = r"[+-]?([0-9]{1,20}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?0?[0-9])?"
_WITHOUT_DEFAULT = ("int", "ints", "floats")
_SIGNED = ("from", "layers", "share_index", "scale", "scale_x_y", "anchors", "stride_x", "stride_y")
_POSITIVE = (
    *("filters", "output", "size", "stride", "dilation", "groups", "num", "side", "temperature"),
    *("crop_height", "crop_width", "out_channels"),
)


def settings_of(section: Section) -> Settings:
    """Returns each key that inference reads, with None for one that has no default.

    Raises UnsupportedError for a section, key or value whose effect cannot be converted.
    """
    facts = table("darknet")
    if (keys := facts["keys"].get(section.type)) is None:
        raise UnsupportedError("not supported")
    _check_other_keys(section, keys)
    settings = {key: None if default in _WITHOUT_DEFAULT else default for key, default in keys.items()}
    for key, entry in section.entries.items():
        if key in keys:
            settings[key] = _value(section.type, key, entry, keys[key])
    return settings


def _check_other_keys(section: Section, keys: Settings) -> None:
    facts = table("darknet")
    group = "head" if section.type in facts["heads"] else section.type
    fixed = facts["fixed"]["any"] | facts["fixed"].get(section.type, {})
    known = [*keys, *fixed, *facts["ignored"]["any"], *facts["ignored"].get(group, ())]
    reasons = []
    for key, (text, line, _) in section.entries.items():
        if key not in known:
            reasons.append(f"unknown key {key!r} on line {line}")
        elif key in fixed and re.sub(r"\.0*$", "", text) != fixed[key]:
            reasons.append(f"{key}={text} is not supported")
    if reasons:
        raise UnsupportedError("; ".join(reasons[:8]))


def _value(section: str, key: str, entry: Entry, default: Any) -> Any:
    if isinstance(default, str) and default not in _WITHOUT_DEFAULT:
        return _word(section, key, entry.text)
    is_list, is_float = default in ("ints", "floats"), default == "floats" or isinstance(default, float)
    # A comma after the last anchor is harmless. After an index, Darknet reads one more, which is 0.
    parts = (entry.text.removesuffix(",") if is_float else entry.text).split(",") if is_list else [entry.text]
    where = f"line {entry.line}: {key}={entry.text[:60]}"
    if not all(re.fullmatch(_FLOAT if is_float else _INTEGER, part) for part in parts):
        what = "number" if is_float else "whole number"
        raise InputError(f"{where} must be {f'{what}s with commas between them' if is_list else f'a {what}'}.")
    numbers = tuple(float(part) if is_float else int(float(part)) for part in parts)
    is_signed = key in _SIGNED or (section, key) == ("upsample", "stride")
    if (min(numbers) < 0 and not is_signed) or (0 in numbers and key in _POSITIVE):
        raise InputError(f"{where} must be {'positive' if key in _POSITIVE else 'at least 0'}.")
    return numbers if is_list else numbers[0]


def _word(section: str, key: str, word: str) -> str:
    facts = table("darknet")
    choices = [*facts["choices"][key], *(facts["more_activations"].get(section, ()) if key == "activation" else ())]
    if word not in choices:
        raise UnsupportedError(f"{key}={word} is not supported in this section.{suggestion(word, choices)}")
    return word
