"""The registry of TensorFlow's ops. Attributes that only restate types never reach it: see `schema.Attributes`."""

from ...graph.registry import Registry
from ...tables import table

lowers = Registry()
lowers.one_to_one(table("tensorflow")["one_to_one"])
