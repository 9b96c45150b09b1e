"""What `--assume KEY=VALUE` settles: places where two frameworks or forks read the same bytes differently."""

from collections.abc import Mapping
from typing import NamedTuple


class Ambiguity(NamedTuple):
    """One key of `--assume`, with what each of its values means."""

    key: str
    readings: Mapping[str, str]
    layers: tuple[str, ...] = ()
    """The layer types that it is about, if it is not about the whole model."""

    def explain(self) -> str:
        """Returns each reading beside the option that chooses it, for a refusal."""
        choices = "".join(f"\n    --assume {self.key}={value}: {meaning}" for value, meaning in self.readings.items())
        return f"the files do not tell which is meant. Choose one:{choices}"
