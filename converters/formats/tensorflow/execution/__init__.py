"""Runs a user's graph in TensorFlow itself, for parity and for the fallback.

It shares nothing with modelport's own reader, which it is there to judge. It also runs in the interpreter that
`--reference-python` names, so it imports only NumPy and TensorFlow, 1.15 or later, and keeps to Python 3.7.

It goes through the Python package once that is imported, and until then through the C library, which `importing.py`
loads. What the library alone cannot do raises CannotRun.
"""
