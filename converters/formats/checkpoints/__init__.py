"""Files that hold weights and no graph. None needs its framework, and none can run code."""
