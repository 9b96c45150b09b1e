"""Loads the tables of `modelport.mappings`."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    """Returns the content of `mappings/<name>.toml`. It is shared, so do not change it."""
    return tomllib.loads(resources.files("modelport.mappings").joinpath(f"{name}.toml").read_text(encoding="utf-8"))
