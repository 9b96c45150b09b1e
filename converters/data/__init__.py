"""The user's own inputs: arrays, image files and labels."""
