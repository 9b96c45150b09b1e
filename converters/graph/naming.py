"""Unique names for a written file, as close to the source's as they can be."""

from collections.abc import Iterable


class Names:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._counts = dict.fromkeys(reserved, 0)

    def __contains__(self, name: str) -> bool:
        return name in self._counts

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._counts[name] = 0
        return name
