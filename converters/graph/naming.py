"""Unique names for a written file, as close to the source's as they can be."""

from collections.abc import Iterable


class Names:
    """The names that are taken in one namespace."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._counts = dict.fromkeys(reserved, 0)

    def __contains__(self, name: str) -> bool:
        return name in self._counts

    def unique(self, preferred: str) -> str:
        """Takes and returns `preferred`, with a number appended if it is taken already."""
        name = preferred
        while name in self._counts:
            self._counts[preferred] += 1
            name = f"{preferred}_{self._counts[preferred]}"
        self._counts[name] = 0
        return name
