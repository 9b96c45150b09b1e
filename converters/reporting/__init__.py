"""A report, for each kind of reader. Names from a model stay text in all of them."""
