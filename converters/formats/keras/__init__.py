"""Keras files: screened, loaded by Keras itself, traced, and lowered like any TensorFlow graph."""
