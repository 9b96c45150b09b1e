"""What Caffe2's files hold, with no opinion on what an operator computes: all that the interpreter shares with us."""

from .messages import element_type
from .program import Program, load_program

__all__ = ["Program", "element_type", "load_program"]
