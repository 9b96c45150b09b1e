"""TensorFlow models. Nothing here imports TensorFlow, except to load a Keras file."""
