"""Runs the source and the target under shared tensor ids, and knows their graphs."""
