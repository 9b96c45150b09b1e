"""What the commands and `Predictor` share: checking options and paths, and preparing the graph."""
