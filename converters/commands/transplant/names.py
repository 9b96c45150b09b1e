"""Pairs the layers of two models by name: exactly, then ever more loosely, and never where two would fit."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import product, starmap
from typing import TypeAlias

from ...core.tables import table

Names: TypeAlias = Mapping[str, Sequence[str]]
"""Each layer, with the names that it goes by."""
Words: TypeAlias = tuple[str, ...]
Key: TypeAlias = Callable[[str], str]
Split: TypeAlias = Callable[[str], Words]

_LONGEST_AFFIX = 8
_OP_NAMES = frozenset(table("parameters")["op_names"])


def pair_names(sources: Names, targets: Names, known: Mapping[str, str]) -> dict[str, str]:
    """Returns the source layer of each target layer that has one, the `known` pairs included."""
    pairs = dict(known)

    def still_open() -> tuple[Names, Names]:
        taken = set(pairs.values())
        return (
            {layer: names for layer, names in sources.items() if layer not in taken},
            {layer: names for layer, names in targets.items() if layer not in pairs},
        )

    keys: list[Key] = [str, lambda name: _joined(_words(name)), lambda name: _joined(_core(name))]
    for key in keys:
        pairs |= _one_to_one(*(_unique(layers, key) for layers in still_open()))
    # What counts as a common prefix is decided by all the layers, not just by those that are left.
    for split in (_core, _words):  # the last part of `model/conv` may be the layer's own name
        spellings = [
            [_unique(layers, key) for key in _without_affixes(every, split)]
            for layers, every in zip(still_open(), (sources, targets), strict=True)
        ]
        attempts = list(starmap(_one_to_one, product(*spellings)))
        best = max(attempts, key=len)
        if all(attempt == best for attempt in attempts if len(attempt) == len(best)):
            pairs |= best
        else:
            break
    return pairs


def _one_to_one(sources: Mapping[str, str], targets: Mapping[str, str]) -> dict[str, str]:
    """Pairs the layers that share a spelling, unless one of them finds several partners."""
    found = {(layer, sources[spelling]): None for spelling, layer in targets.items() if spelling in sources}
    per_target, per_source = Counter(target for target, _ in found), Counter(source for _, source in found)
    return {target: source for target, source in found if per_target[target] == per_source[source] == 1}


def _unique(layers: Names, key: Key) -> dict[str, str]:
    owners: dict[str, set[str]] = {}
    for layer, names in layers.items():
        for name in names:
            owners.setdefault(key(name), set()).add(layer)
    return {spelling: next(iter(found)) for spelling, found in owners.items() if spelling and len(found) == 1}


@lru_cache(maxsize=1 << 16)
def _words(name: str) -> Words:
    """Splits a name into words, without case, punctuation, a `cond/` scope or an op's version."""
    name = re.sub(r"(^|/)cond(_\d+)?/(?:(\w+?)_\d+$)?", r"\1\3", name)  # a cond numbers the twin in its second branch
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-zD])V\d$", "", name).casefold()))


def _core(name: str) -> Words:
    """Returns `_words` without a last part that only names the op, as in `conv1/Conv2D`."""
    words, (scope, _, last) = _words(name), name.rpartition("/")
    return words[:-1] if scope and _words(last)[:1] == words[-1:] and "".join(words[-1:]) in _OP_NAMES else words


def _joined(words: Words) -> str:
    """Joins words, but keeps numbers apart: `conv1_1` is not `conv11`."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))


def _without_affixes(layers: Names, split: Split) -> Iterator[Key]:
    """A key for each way to strip what most of the layers' first names, or their last, begin or end with."""
    affixes: dict[tuple[Words, Words], None] = {}
    for position in (0, -1):
        names = [split(names[position]) for names in layers.values()]
        ends = [start[::-1] for start in _common_starts([words[::-1] for words in names])]
        affixes |= dict.fromkeys(product(_common_starts(names), ends))
    return (partial(_stripped, split, prefix, suffix) for prefix, suffix in affixes)


def _common_starts(names: Sequence[Words]) -> Iterator[Words]:
    yield ()
    for length in range(1, _LONGEST_AFFIX + 1):
        starts = Counter(words[:length] for words in names if len(words) > length)
        yield from (start for start, count in starts.items() if 2 * count > len(names))


def _stripped(split: Split, prefix: Words, suffix: Words, name: str) -> str:
    words = split(name)
    words = words[len(prefix) :] if words[: len(prefix)] == prefix else words
    return _joined(words[: -len(suffix)] if suffix and words[-len(suffix) :] == suffix else words)
