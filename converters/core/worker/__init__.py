"""Runs a real framework in another interpreter, where modelport is not installed."""
