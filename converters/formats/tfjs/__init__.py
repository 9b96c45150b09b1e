"""TensorFlow.js: a layers model is read as Keras, and a graph model as TensorFlow."""
