"""The `Format` protocol, the registry, and one folder for each format."""
