"""Runs case after case, and decides whether the target passes."""
