"""What `--assume KEY=VALUE` settles: places where two frameworks or forks read the same bytes differently."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .errors import InputError, listed, suggestion


class Ambiguity(NamedTuple):
    """One key of `--assume`, with what each of its values means."""

    key: str
    readings: Mapping[str, str]

    def explain(self) -> str:
        """Returns each reading beside the option that chooses it, for a refusal."""
        choices = "".join(f"\n    --assume {self.key}={value}: {meaning}" for value, meaning in self.readings.items())
        return f"the files do not tell which is meant. Choose one:{choices}"


def check_assumptions(assumed: Mapping[str, str], ambiguities: Iterable[Ambiguity], title: str) -> None:
    """Refuses a key or a value that a format does not have."""
    known = {ambiguity.key: ambiguity.readings for ambiguity in ambiguities}
    for key, value in assumed.items():
        if key not in known:
            raise InputError(f"--assume {key} does not apply to a {title} source.{suggestion(key, known)}")
        if value not in known[key]:
            raise InputError(f"Bad value for --assume {key}: choose one of {listed(known[key])}.")
