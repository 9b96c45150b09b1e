"""Puts weights into an architecture, and accounts for every tensor on both sides."""
