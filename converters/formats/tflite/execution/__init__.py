"""Runs a .tflite file in its interpreter. This also runs under --reference-python, without modelport."""
