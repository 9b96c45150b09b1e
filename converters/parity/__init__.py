"""Runs a source and a written file on the same inputs, and judges whether they agree."""
