"""Loads and traces a Keras file. This also runs under --reference-python, so it needs only Python 3.7."""
