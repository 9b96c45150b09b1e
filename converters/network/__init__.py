"""Building a network in Python, around weights that came without one."""

from .network import Network

__all__ = ["Network"]
