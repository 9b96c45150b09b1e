"""Facts about the frameworks, as TOML tables. A table holds no conditions: anything with an "if" is Python."""
