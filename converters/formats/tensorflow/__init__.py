"""TensorFlow models, read without TensorFlow. Only parity and the fallback import it.

Keras and TensorFlow Lite build on `reader.lower_graph`, `runner.open_runner`, `fallback` and `execution`.
"""
